CREATE TABLE boilerplate (
    hash bigint NOT NULL,
    kind text NOT NULL,
    PRIMARY KEY (hash, kind)
);
CREATE TABLE boilerplate_patterns (
    pattern text PRIMARY KEY,
    -- The match also raises an error for an invalid expression.
    CONSTRAINT boilerplate_patterns_valid CHECK (length(pattern) <= 1000 AND '' !~* pattern)
);
ALTER TABLE embeddings ADD COLUMN is_supplied boolean;
ALTER TABLE keywords ADD COLUMN problem_digest bytea, ADD COLUMN fix_stems integer[], ADD COLUMN fix_reference text;
SET LOCAL citus.enable_ddl_propagation = off;  -- Citus cannot propagate this
ALTER TABLE keywords ALTER fix_stems SET STATISTICS 0, ALTER fix_reference SET STATISTICS 0;
SET LOCAL citus.enable_ddl_propagation = on;
CREATE INDEX keywords_with_fix ON keywords (status) WHERE fix_stems IS NOT NULL;
ALTER TABLE collection ADD COLUMN boilerplate_checksum bigint NOT NULL DEFAULT 0, ADD COLUMN reindex_after text,
    ADD COLUMN sample_checksum bigint, ADD COLUMN unlearned_count bigint NOT NULL DEFAULT 0;
ALTER TYPE hit ADD ATTRIBUTE has_fix boolean;
ALTER TYPE hit ADD ATTRIBUTE same_fix_ids text[];
ALTER TYPE hit ADD ATTRIBUTE fix_penalty double precision;
ALTER TYPE hit ADD ATTRIBUTE duplicate_bonus double precision;
CREATE OR REPLACE VIEW queue WITH (security_invoker) AS
SELECT e.ticket_id, m.name AS model, e.queued_at, e.due_at, coalesce(e.attempts, 0) AS attempts, e.error,
    e.due_at IS NULL AS set_aside
FROM embeddings AS e JOIN models AS m ON m.id = e.model_id
WHERE e.queued_at IS NOT NULL;
