DROP INDEX embeddings_waiting;
CREATE INDEX embeddings_waiting ON embeddings (model_id, due_at) WHERE embedding IS NULL;
