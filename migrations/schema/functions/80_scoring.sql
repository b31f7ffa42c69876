-- From candidates to scores.

CREATE TYPE ranked_ticket AS (
    ticket_id text,
    score double precision,
    cosine double precision,
    keyword_match double precision,
    keyword_bonus double precision,
    age_penalty double precision,
    language_bonus double precision,
    vote_bonus double precision,
    rank_bonus double precision,  -- the part of keyword_bonus for an exact match
    strength double precision,  -- from compute_strength()
    strong boolean,
    fix_stems integer[],
    fix_reference text,
    fix_penalty double precision,
    duplicate_bonus double precision,
    original_id text,  -- the ticket that has this duplicate's fix
    same_fix_ids text[]
);
COMMENT ON TYPE ranked_ticket IS 'A candidate of a search with the components of its score. Arrays of them are ordered, best first.';

-- The cosine is rescaled so that 1 is an identical text, and 0 an unrelated ticket.
CREATE FUNCTION compute_strength(context search_context, cosine double precision, keyword_match double precision)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(
    (cosine - (context.mean_cosine + context.query_baseline) / 2) / nullif(greatest(1 - context.mean_cosine - 1e-6, 0), 0) + keyword_match,
    -- Without a vector, or with too few vectors to calibrate.
    greatest(1.65 * keyword_match, 5 * (cosine - 0.85))
);
COMMENT ON FUNCTION compute_strength IS 'The evidence that a ticket is about the query''s subject, comparable between queries.';

-- It rises with collection_size, as the cosine of the nearest unrelated ticket does.
CREATE FUNCTION get_strength_threshold(collection_size bigint) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 0.24 + ln(greatest(collection_size, 100)::float8) / 60;
COMMENT ON FUNCTION get_strength_threshold IS 'The compute_strength() from which a hit is strong.';

-- A problem often recurs within weeks of its cause, so the first months count more than the logarithm gives them.
CREATE FUNCTION scale_age(days double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ln(1 + days) + 2 * (1 - exp(-least(days / 60, 100)));
COMMENT ON FUNCTION scale_age IS 'The age penalty for an age_weight of 1.';

CREATE FUNCTION score_by_cosine(context search_context, candidate_ids text[]) RETURNS ranked_ticket[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    strength_threshold CONSTANT double precision := get_strength_threshold(context.collection_size);
BEGIN
    RETURN ARRAY(
        SELECT ROW(
            ticket_id, cosine, cosine, 0, 0, 0, 0, 0, 0, strength, strength >= strength_threshold, fix_stems, fix_reference, 0, 0, NULL, '{}'
        )::ranked_ticket
        FROM (
            SELECT w.ticket_id, w.fix_stems, w.fix_reference, 1 - (e.embedding <=> context.embedding) AS cosine
            FROM keywords AS w JOIN embeddings AS e ON e.ticket_id = w.ticket_id AND e.model_id = context.model_id
            WHERE w.ticket_id = ANY (candidate_ids) OFFSET 0  -- computes each cosine once
        ) AS measured, LATERAL (SELECT compute_strength(context, cosine, 0)) AS scaled (strength)
        ORDER BY cosine DESC, ticket_id
    );
END $$;
COMMENT ON FUNCTION score_by_cosine IS 'Scores the candidates of a semantic search.';

CREATE FUNCTION score_candidates(
    context search_context, query_weights sparsevec, candidate_ids text[], required_ids text[], adjustments jsonb,
    vote_bonuses jsonb, reference_time timestamptz
) RETURNS ranked_ticket[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    is_hybrid CONSTANT boolean := context.mode = 'hybrid';
    -- With this keyword_weight, the language bonus exactly cancels a difference of language.
    reference_keyword_weight CONSTANT double precision := 0.25 * context.cosine_stddev / get_reference_stddev();
    query_projection CONSTANT double precision := CASE WHEN is_hybrid AND context.query IS NOT NULL
        THEN project_on_language_axis(context, context.embedding) * context.keyword_weight / reference_keyword_weight END;
    -- One vote makes a related ticket strong; an unrelated one takes several.
    vote_strength CONSTANT double precision := 1.5;
    strength_threshold CONSTANT double precision := get_strength_threshold(context.collection_size);
    all_ids CONSTANT text[] := candidate_ids || required_ids;
    ranked ranked_ticket[];
BEGIN
    WITH measured AS (
        SELECT w.ticket_id, w.fix_stems, w.fix_reference, 1 - (e.embedding <=> context.embedding) AS cosine,
            boost_keyword_match(coalesce(0 - (w.weights <#> query_weights), 0), adjustments -> w.ticket_id) AS keyword_match,
            greatest(-query_projection * project_on_language_axis(context, e.embedding), 0) AS language_bonus,
            coalesce((adjustments -> w.ticket_id ->> 'rank_bonus')::float8, 0) AS rank_bonus,
            coalesce((vote_bonuses ->> w.ticket_id)::float8, 0) AS vote_bonus,
            CASE WHEN w.created_at IS NOT NULL
                THEN scale_age(greatest(date_part('epoch', reference_time - w.created_at), 0) / 86400) END AS scaled_age
        FROM keywords AS w LEFT JOIN embeddings AS e ON e.ticket_id = w.ticket_id AND e.model_id = context.model_id
        WHERE w.ticket_id = ANY (all_ids)
    ), components AS (
        SELECT m.*, compute_strength(context, cosine, keyword_match) AS strength,
            CASE context.mode WHEN 'keyword' THEN keyword_match
                -- A missing cosine is interpolated by keyword_match between the candidates' mean and their best.
                ELSE coalesce(cosine, mean_cosine + (best_cosine - mean_cosine) * keyword_match / nullif(best_keyword_match, 0), keyword_match)
            END AS similarity,
            CASE WHEN is_hybrid THEN context.keyword_weight * keyword_match ELSE 0 END + rank_bonus AS keyword_bonus,
            CASE WHEN is_hybrid THEN context.age_weight * coalesce(scaled_age, mean_scaled_age) ELSE 0 END AS age_penalty
        FROM measured AS m, (
            SELECT avg(cosine), max(cosine), max(keyword_match), coalesce(avg(scaled_age), 0) FROM measured
        ) AS pool (mean_cosine, best_cosine, best_keyword_match, mean_scaled_age)
        WHERE cosine IS NOT NULL OR keyword_match > 0 OR vote_bonus > 0 OR ticket_id = ANY (required_ids)
    )
    SELECT array_agg(
        ROW(
            ticket_id, score, cosine, keyword_match, keyword_bonus, age_penalty, language_bonus, vote_bonus, rank_bonus, strength,
            rank_bonus > 0 OR strength + vote_strength * greatest(vote_bonus, 0) >= strength_threshold, fix_stems, fix_reference, 0, 0, NULL, '{}'
        )::ranked_ticket ORDER BY score DESC, ticket_id
    ) INTO ranked
    FROM (SELECT *, similarity + keyword_bonus + language_bonus + vote_bonus - age_penalty AS score FROM components) AS scored;
    RETURN coalesce(ranked, '{}');
END $$;
COMMENT ON FUNCTION score_candidates IS
    'Scores the candidates that match at all, and those of required_ids in any case. Age is counted from reference_time.';
