ALTER TABLE collection DROP COLUMN change_count;
