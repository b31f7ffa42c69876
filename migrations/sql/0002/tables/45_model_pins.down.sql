ALTER TABLE models DROP COLUMN revision, DROP COLUMN endpoint, DROP COLUMN probe;
