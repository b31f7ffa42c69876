DROP TABLE lsh_hashes;
ALTER TABLE models DROP COLUMN lsh_center, DROP COLUMN is_lsh_ready;
