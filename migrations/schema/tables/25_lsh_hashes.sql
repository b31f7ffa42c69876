-- A narrow copy of embeddings, so that a scan reads about a sixteenth of the pages. The foreign key refers to
-- the row that the writer has locked already.
CREATE TABLE lsh_hashes (
    model_id integer NOT NULL,
    hash bit varying NOT NULL,
    ticket_id text COLLATE "C" NOT NULL,
    status text NOT NULL,
    category text,
    created_at timestamptz,
    PRIMARY KEY (ticket_id, model_id),
    FOREIGN KEY (ticket_id, model_id) REFERENCES embeddings ON DELETE CASCADE
);
ALTER TABLE lsh_hashes ALTER hash SET STORAGE PLAIN, ALTER hash SET STATISTICS 0;
ALTER TABLE lsh_hashes ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE lsh_hashes IS 'The optional LSH index: one row for each vector of a model that has an lsh_center.';
COMMENT ON COLUMN lsh_hashes.hash IS 'compute_lsh_hash() of the vector.';
