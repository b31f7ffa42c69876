-- Unlogged, so that no query reaches the write-ahead log, a replica or a base backup.
CREATE UNLOGGED TABLE embedding_requests (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    requester text NOT NULL,
    digest bytea NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    query text,
    model_name text,
    embedding vector,
    error text
);
ALTER TABLE embedding_requests ALTER query SET STATISTICS 0, ALTER digest SET STATISTICS 0, ALTER embedding SET STATISTICS 0;
ALTER TABLE embedding_requests ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE embedding_requests IS 'Queries from request_embedding(). It has no policy, so only its functions can read it.';
COMMENT ON COLUMN embedding_requests.query IS 'Set to null when a worker takes the request.';
