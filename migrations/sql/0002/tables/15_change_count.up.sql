ALTER TABLE collection ADD COLUMN change_count bigint NOT NULL DEFAULT 0;
