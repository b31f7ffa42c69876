-- Learning from use. A label is a vote on a ticket for one query, and counts for every similar query.

CREATE FUNCTION find_nearest_queries(context search_context, predicate text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    max_results CONSTANT integer := 300;
    -- With fewer bits, too many signatures are equal.
    min_signature_bits CONSTANT integer := 128;
    ids text[];
BEGIN
    -- The signatures are read from the index alone, which is a tenth of the size of the vectors.
    EXECUTE format(
        'SELECT array_agg(query_id) FROM (
            SELECT query_id FROM query_embeddings AS e WHERE model_id = %s AND %s ORDER BY %s LIMIT %s
        ) AS nearest',
        context.model_id,
        coalesce('EXISTS (SELECT 1 FROM queries AS q WHERE q.id = e.query_id AND ' || predicate || ')', 'true'),
        CASE WHEN vector_dims(context.embedding) < min_signature_bits THEN 'embedding <=> $1' ELSE 'signature <~> $2' END,
        max_results
    ) INTO ids USING context.embedding, binary_quantize(context.embedding);
    RETURN ids;
END $$;
COMMENT ON FUNCTION find_nearest_queries IS 'The ids of the stored queries that meet predicate and whose vectors are nearest.';

CREATE FUNCTION find_queries_by_terms(terms integer[], weights sparsevec, predicate text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    max_results CONSTANT integer := 100;
    max_rows_per_term CONSTANT integer := 250;
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(id) FROM (%s ORDER BY distance, id LIMIT %s) AS best',
        (
            SELECT string_agg(format(
                '(SELECT id, weights <=> $1 AS distance FROM queries AS q WHERE %s AND %s LIMIT %s)',
                build_overlap_predicate(ARRAY[term]), coalesce(predicate, 'true'), max_rows_per_term
            ), ' UNION ') || ' UNION SELECT NULL, NULL WHERE false'
            FROM unnest(terms) AS term
        ),
        max_results
    ) INTO ids USING weights;
    RETURN ids;
END $$;
COMMENT ON FUNCTION find_queries_by_terms IS 'The ids of the stored queries that meet predicate and share the most weight with terms.';

-- The cosine counts twice over: from the mean cosine of unrelated tickets, and around their centroid. Long texts
-- overstate the former and short ones the latter, so the lesser is taken.
CREATE FUNCTION compute_query_weights(context search_context, query_weights sparsevec, query_hash text, query_ids text[])
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    min_similarity CONSTANT double precision := 0.15;
    full_similarity CONSTANT double precision := 0.6;
    -- Without vectors, the keywords also stand in for the cosine.
    keyword_only_factor CONSTANT double precision := 2;
    -- Until a model is calibrated, the default model's value applies.
    mean_cosine CONSTANT double precision := least(coalesce(context.mean_cosine, 0.8), 0.99);
    centroid CONSTANT vector := (SELECT m.centroid FROM models AS m WHERE m.id = context.model_id);
    query_vector CONSTANT vector := CASE context.mode WHEN 'hybrid' THEN context.embedding END;
    centred_vector CONSTANT vector := query_vector - centroid;
BEGIN
    RETURN (
        SELECT jsonb_object_agg(id, least((similarity - min_similarity) / (full_similarity - min_similarity), 1) ^ 2)
        FROM (
            SELECT id, CASE WHEN text_hash = query_hash THEN 1
                ELSE coalesce(vector_similarity + keyword_similarity, keyword_only_factor * keyword_similarity)
            END AS similarity
            FROM (
                SELECT q.id, q.text_hash, coalesce(1 - (q.weights <=> query_weights), 0) AS keyword_similarity, least(
                    (1 - (e.embedding <=> query_vector) - mean_cosine) / (1 - mean_cosine), 1 - ((e.embedding - centroid) <=> centred_vector)
                ) AS vector_similarity
                FROM queries AS q LEFT JOIN query_embeddings AS e ON e.query_id = q.id AND e.model_id = context.model_id
                WHERE q.id = ANY (query_ids) OFFSET 0
            ) AS measured
        ) AS combined
        WHERE similarity > min_similarity
    );
END $$;
COMMENT ON FUNCTION compute_query_weights IS 'The weight of each stored query''s votes, from 0 to 1 by its similarity, as {query id: weight}.';

CREATE FUNCTION sum_votes(query_weights jsonb, judged_before timestamptz, reference_time timestamptz, scale double precision) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- One vote adds max_bonus / (1 + prior_weight), and only many that agree approach max_bonus.
    max_bonus CONSTANT double precision := 0.25;
    prior_weight CONSTANT double precision := 1.5;
    -- A wrong penalty can hide the answer, whereas a wrong bonus moves it down one rank at most.
    penalty_prior_weight CONSTANT double precision := 5;
    half_weight_days CONSTANT double precision := 120;
    query_ids CONSTANT text[] := ARRAY(SELECT jsonb_object_keys(query_weights));
BEGIN
    RETURN (
        SELECT jsonb_object_agg(ticket_id, scale * max_bonus * net / (total + CASE WHEN net < 0 THEN penalty_prior_weight ELSE prior_weight END))
        FROM (
            SELECT ticket_id, sum(direction * weight) AS net, sum(weight) AS total
            FROM (
                SELECT l.ticket_id, CASE WHEN l.relevance > 0 THEN 1 ELSE -1 END AS direction, (query_weights -> q.id)::float8 / (
                    1 + greatest(date_part('epoch', reference_time - coalesce(q.created_at, l.judged_at)), 0) / 86400 / half_weight_days
                ) AS weight
                FROM labels AS l JOIN queries AS q ON q.id = l.query_id
                WHERE l.query_id = ANY (query_ids) AND l.relevance IS NOT NULL
                    AND (judged_before IS NULL OR coalesce(q.created_at, l.judged_at) < judged_before)
            ) AS votes
            GROUP BY ticket_id
        ) AS totals
    );
END $$;
COMMENT ON FUNCTION sum_votes IS 'Sums the votes by query weight and age, and returns {ticket id: bonus}. A vote dates from its query, if that is dated.';

CREATE FUNCTION compute_vote_bonuses(context search_context, filter search_filter, query text, own_query_id text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    same_text_hash text;
    own_ids text[];
    judged_before timestamptz;
    predicate text;
    keywords record;
    query_ids text[];
BEGIN
    IF context.mode = 'semantic' OR NOT EXISTS (SELECT 1 FROM queries) THEN
        RETURN NULL;
    END IF;
    same_text_hash := hash_query_text(query);
    predicate := '(q.created_at IS NULL OR q.created_at < ' || quote_literal(to_json(filter.before) #>> '{}') || ')';
    IF own_query_id IS NULL THEN
        query_ids := ARRAY(
            SELECT id FROM queries WHERE text_hash = same_text_hash AND coalesce(created_at < filter.before, true)
        );
    ELSE
        own_ids := ARRAY(SELECT id FROM queries WHERE id = own_query_id OR text_hash = same_text_hash OR ticket_id = ANY (filter.excluded_ids));
        judged_before := least(filter.before, (SELECT min(judged_at) FROM labels WHERE query_id = ANY (own_ids)));
        predicate := concat_ws(' AND ', predicate, format('q.id <> ALL (%L)', own_ids));
    END IF;
    keywords := compute_query_keywords(context.query, context.collection_size);
    IF keywords.terms IS NOT NULL THEN
        query_ids := query_ids || find_queries_by_terms(keywords.terms, keywords.weights, predicate);
    END IF;
    IF context.mode = 'hybrid' THEN
        query_ids := query_ids || find_nearest_queries(context, predicate);
    END IF;
    RETURN sum_votes(
        compute_query_weights(context, keywords.weights, same_text_hash, query_ids), judged_before, least(filter.before, now()),
        CASE context.mode WHEN 'hybrid' THEN (SELECT cosine_stddev FROM models WHERE id = context.model_id) / get_reference_stddev() ELSE 1 END
    );
END $$;
COMMENT ON FUNCTION compute_vote_bonuses IS 'The value of hit.vote_bonus as {ticket id: bonus}; null if no vote applies. '
    'With own_query_id, that query''s labels and later ones are ignored.';

CREATE FUNCTION find_vote_candidates(vote_bonuses jsonb, filter search_filter) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_results CONSTANT integer := 50;
    min_bonus CONSTANT double precision := 0.01;
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (
            SELECT ticket_id FROM keywords AS c WHERE ticket_id = ANY ($2) AND %s ORDER BY $1 -> ticket_id DESC, ticket_id LIMIT %s
        ) AS best', add_category_predicate(build_filter_predicate(filter), filter), max_results
    ) INTO ids USING vote_bonuses, ARRAY(SELECT key FROM jsonb_each(vote_bonuses) WHERE value::float8 >= min_bonus);
    RETURN ids;
END $$;
COMMENT ON FUNCTION find_vote_candidates IS 'The ids of the tickets with the greatest vote bonuses that pass the filter.';
