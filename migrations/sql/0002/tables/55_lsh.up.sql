ALTER TABLE models ADD COLUMN lsh_center vector, ADD COLUMN is_lsh_ready boolean NOT NULL DEFAULT false;

CREATE TABLE lsh_hashes (
    model_id integer NOT NULL,
    hash bit varying NOT NULL,
    ticket_id text COLLATE "C" NOT NULL,
    status text NOT NULL,
    category text,
    created_at timestamptz,
    PRIMARY KEY (ticket_id, model_id)
);
ALTER TABLE lsh_hashes ALTER hash SET STORAGE PLAIN, ALTER hash SET STATISTICS 0;
ALTER TABLE lsh_hashes ENABLE ROW LEVEL SECURITY;
DO $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        IF EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = 'tickets'::regclass) THEN
            PERFORM pg_catalog.create_distributed_table('lsh_hashes', 'ticket_id', colocate_with => 'tickets');
        END IF;
    END IF;
END $$;
ALTER TABLE lsh_hashes ADD CONSTRAINT lsh_hashes_ticket_id_model_id_fkey
    FOREIGN KEY (ticket_id, model_id) REFERENCES embeddings ON DELETE CASCADE;
