ALTER TABLE models ADD COLUMN revision text, ADD COLUMN endpoint text, ADD COLUMN probe bytea;
