CREATE TYPE hit AS (
    id text,
    title text,
    description text,
    resolution text,
    status text,
    category text,
    created_at timestamptz,
    resolved_at timestamptz,
    attributes jsonb,
    score double precision,
    cosine double precision,
    keyword_match double precision,
    keyword_bonus double precision,
    age_penalty double precision,
    strong boolean,
    language_bonus double precision,
    has_fix boolean,
    same_fix_ids text[],
    fix_penalty double precision,
    duplicate_bonus double precision,
    vote_bonus double precision
);
COMMENT ON TYPE hit IS 'A ticket that search() or similar() found, with the components of its score.';
COMMENT ON COLUMN hit.score IS 'The sort key; not a probability. Hybrid: cosine + bonuses - penalties.';
COMMENT ON COLUMN hit.cosine IS 'Exact. Null when the query or the ticket has no vector.';
COMMENT ON COLUMN hit.keyword_match IS 'BM25 as a fraction of the query''s maximum, from 0 to 1.';
COMMENT ON COLUMN hit.keyword_bonus IS 'The contribution of keyword_match to a hybrid score.';
COMMENT ON COLUMN hit.age_penalty IS 'The deduction from a hybrid score for the ticket''s age.';
COMMENT ON COLUMN hit.strong IS 'Whether the ticket is significantly closer to the query than unrelated tickets are.';
COMMENT ON COLUMN hit.language_bonus IS 'Compensation for the keywords that a ticket in the other language cannot match.';
COMMENT ON COLUMN hit.has_fix IS 'Whether the resolution says what was done.';
COMMENT ON COLUMN hit.same_fix_ids IS 'With distinct_fixes, the other matching tickets with this fix; otherwise empty.';
COMMENT ON COLUMN hit.fix_penalty IS 'The deduction that puts a ticket without a fix below the relevant ones that have one.';
COMMENT ON COLUMN hit.duplicate_bonus IS 'What raises a ticket to the score of a match that was closed as its duplicate.';
COMMENT ON COLUMN hit.vote_bonus IS 'The contribution of the votes on this ticket for similar queries; negative if they are against it.';
