ALTER TABLE queries ADD stored_at timestamptz NOT NULL DEFAULT now(), ADD text_hash text COLLATE "C", ADD terms integer[], ADD weights sparsevec;
CREATE INDEX queries_text_hash ON queries (text_hash);
CREATE INDEX queries_terms ON queries USING gin (terms) WITH (fastupdate = off);

UPDATE labels SET judge = '' WHERE judge IS NULL;
ALTER TABLE labels DROP CONSTRAINT labels_pkey;
ALTER TABLE labels ALTER judge SET DEFAULT '', ALTER judge SET NOT NULL,
    ADD pooled boolean NOT NULL DEFAULT false, ADD leased_by text, ADD leased_until timestamptz;
ALTER TABLE labels ADD CONSTRAINT labels_pkey PRIMARY KEY (ticket_id, query_id, judge);

CREATE TABLE query_embeddings (
    query_id text COLLATE "C" NOT NULL,
    model_id integer NOT NULL,
    embedding vector NOT NULL,
    signature bit varying NOT NULL GENERATED ALWAYS AS (binary_quantize(embedding)) STORED,
    PRIMARY KEY (query_id, model_id)
);
CREATE INDEX query_embeddings_signatures ON query_embeddings (model_id) INCLUDE (query_id, signature);
ALTER TABLE query_embeddings ENABLE ROW LEVEL SECURITY;
DO $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        IF EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = 'tickets'::regclass) THEN
            PERFORM pg_catalog.create_reference_table('query_embeddings');
            RETURN;  -- with a foreign key, Citus refuses to insert a query in a transaction that has searched
        END IF;
    END IF;
    ALTER TABLE query_embeddings ADD FOREIGN KEY (query_id) REFERENCES queries ON DELETE CASCADE;
END $$;
