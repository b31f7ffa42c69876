CREATE TABLE queries (
    id text COLLATE "C" PRIMARY KEY,
    text text NOT NULL,
    created_at timestamptz,
    ticket_id text COLLATE "C",
    stored_at timestamptz NOT NULL DEFAULT now(),
    text_hash text COLLATE "C",
    terms integer[],
    weights sparsevec
);
CREATE INDEX queries_ticket ON queries (ticket_id);
CREATE INDEX queries_text_hash ON queries (text_hash);
CREATE INDEX queries_terms ON queries USING gin (terms) WITH (fastupdate = off);
ALTER TABLE queries ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE queries IS 'Queries that have labels. A query is deleted with its last label, and with the ticket of its ticket_id.';
COMMENT ON COLUMN queries.text_hash IS 'hash_query_text(text). Null, like terms and weights, until index_query() has run.';

CREATE TABLE query_embeddings (
    query_id text COLLATE "C" NOT NULL REFERENCES queries ON DELETE CASCADE,
    model_id integer NOT NULL,
    embedding vector NOT NULL,
    signature bit varying NOT NULL GENERATED ALWAYS AS (binary_quantize(embedding)) STORED,
    PRIMARY KEY (query_id, model_id)
);
CREATE INDEX query_embeddings_signatures ON query_embeddings (model_id) INCLUDE (query_id, signature);
ALTER TABLE query_embeddings ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE query_embeddings IS 'The unit vector of a stored query under each model. Workers add the missing ones.';
COMMENT ON COLUMN query_embeddings.signature IS 'The vector''s sign bits, whose Hamming distance approximates the angle.';

CREATE TABLE labels (
    ticket_id text COLLATE "C" NOT NULL REFERENCES tickets ON DELETE CASCADE,
    query_id text COLLATE "C" NOT NULL REFERENCES queries ON DELETE CASCADE,
    relevance smallint CONSTRAINT labels_not_negative CHECK (relevance >= 0),
    judge text NOT NULL DEFAULT '',
    judged_at timestamptz,
    pooled boolean NOT NULL DEFAULT false,
    leased_by text,
    leased_until timestamptz,
    PRIMARY KEY (ticket_id, query_id, judge)
);
CREATE INDEX labels_query ON labels (query_id);
ALTER TABLE labels ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE labels IS 'Each judge''s vote on whether a ticket helps with a query. A null relevance is pending judgement.';
COMMENT ON COLUMN labels.pooled IS 'Whether the pair was listed for labelling. It is pending again when its last vote is withdrawn.';
COMMENT ON COLUMN labels.leased_by IS 'The labeller who is shown this pending pair. Others skip it until leased_until.';
