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
