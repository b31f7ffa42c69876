DROP INDEX embeddings_waiting;
CREATE INDEX embeddings_waiting ON embeddings (model_id, (status = 'solved') DESC, created_at DESC NULLS LAST)
    WHERE queued_at IS NOT NULL;
