UPDATE embeddings SET queued_at = NULL, due_at = NULL, attempts = NULL, error = NULL WHERE embedding IS NOT NULL AND queued_at IS NOT NULL;
CREATE OR REPLACE VIEW queue WITH (security_invoker) AS
SELECT e.ticket_id, m.name AS model, e.queued_at, e.due_at, coalesce(e.attempts, 0) AS attempts, e.error,
    e.due_at IS NULL AS set_aside
FROM embeddings AS e JOIN models AS m ON m.id = e.model_id
WHERE e.embedding IS NULL;
ALTER TYPE hit DROP ATTRIBUTE has_fix;
ALTER TYPE hit DROP ATTRIBUTE same_fix_ids;
ALTER TYPE hit DROP ATTRIBUTE fix_penalty;
ALTER TYPE hit DROP ATTRIBUTE duplicate_bonus;
ALTER TABLE collection DROP COLUMN boilerplate_checksum, DROP COLUMN reindex_after, DROP COLUMN sample_checksum, DROP COLUMN unlearned_count;
ALTER TABLE keywords DROP COLUMN problem_digest, DROP COLUMN fix_stems, DROP COLUMN fix_reference;
ALTER TABLE embeddings DROP COLUMN is_supplied;
DROP TABLE boilerplate, boilerplate_patterns;
