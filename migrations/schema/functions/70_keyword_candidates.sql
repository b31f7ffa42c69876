-- The tickets that match the query's terms best. keywords.terms has a term as it is where its weight is high,
-- and negated elsewhere, so a lookup can be limited to the high-weight occurrences.

CREATE TYPE term_selection AS (
    weights sparsevec,
    selective_terms integer[],  -- every ticket with one of these keys is scored
    common_terms integer[],  -- tickets with several of these are scored
    common_term_counts integer[],
    fallback_terms integer[],  -- for too few results
    all_terms integer[],  -- for too few results after that; null if selective_terms has them all
    posting_budget double precision
);
COMMENT ON TYPE term_selection IS 'A query''s weights, and its index keys grouped by how they are looked up.';

CREATE FUNCTION select_query_terms(context search_context, category_size double precision, candidate_budget integer)
RETURNS term_selection LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    collection_size CONSTANT bigint := context.collection_size;
    min_common_terms CONSTANT integer := 3;
    fallback_factor CONSTANT integer := 10;
    -- Reading more index entries than this costs more than scoring the candidates. Keyword mode has no others to rely on.
    max_postings CONSTANT double precision := CASE context.mode WHEN 'hybrid' THEN 0.8 ELSE 2.4 END * sqrt(collection_size::float8 * candidate_budget);
    posting_budget CONSTANT double precision := least(candidate_budget::float8 * collection_size / greatest(category_size, 1), max_postings);
    selection term_selection;
BEGIN
    -- In order of postings per unit of weight, terms are looked up at any weight, then at high weight only.
    -- Of the remaining whole words, those with the greatest weights are looked up in combination.
    SELECT concat('{', string_agg(term || ':' || weight::real, ','), '}/', get_term_space_size()),
        array_agg(term) FILTER (WHERE high_weight_postings <= posting_budget)
            || array_agg(-term) FILTER (WHERE postings <= posting_budget / 2),
        array_agg(term) FILTER (WHERE is_common AND (weight_rank <= min_common_terms OR common_postings <= max_postings)),
        array_agg(high_weight_count) FILTER (WHERE is_common AND (weight_rank <= min_common_terms OR common_postings <= max_postings)),
        array_agg(term) FILTER (WHERE postings <= posting_budget * fallback_factor)
            || array_agg(-term) FILTER (WHERE postings <= posting_budget * fallback_factor),
        CASE WHEN max(postings) > posting_budget / 2 THEN array_agg(term) || array_agg(-term) END,
        posting_budget
    INTO selection
    FROM (
        SELECT *, row_number() OVER by_weight AS weight_rank, sum(high_weight_count) OVER by_weight AS common_postings
        FROM (
            SELECT *, sum(ticket_count) OVER by_cost AS postings, sum(high_weight_count) OVER by_cost AS high_weight_postings,
                is_whole_word AND sum(high_weight_count) OVER by_cost > posting_budget AS is_common
            FROM compute_query_terms(context.query, collection_size, context.mode = 'hybrid')
            WINDOW by_cost AS (ORDER BY ticket_count / weight, term)
        ) AS costed
        WINDOW by_weight AS (PARTITION BY is_common ORDER BY weight DESC, term)
    ) AS ranked;
    RETURN selection;
END $$;
COMMENT ON FUNCTION select_query_terms IS 'Chooses the index keys that yield about candidate_budget tickets among category_size.';

-- The subquery hides the terms from the planner, which would estimate each at one ticket in 200.
CREATE FUNCTION build_overlap_predicate(terms integer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format('terms OPERATOR(pg_catalog.&&) (SELECT %L::integer[])', coalesce(terms, '{}'));
COMMENT ON FUNCTION build_overlap_predicate IS 'The SQL predicate for tickets with any of these index keys.';

CREATE FUNCTION build_conjunction_predicate(
    terms integer[], term_counts integer[], collection_size bigint, category_size double precision, candidate_budget integer
) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    predicate text;
    estimated_count double precision;
BEGIN
    FOR group_count IN 1..coalesce(cardinality(terms), 0) LOOP
        SELECT string_agg(build_overlap_predicate(group_terms), ' AND '),
            category_size * exp(sum(ln(least(ticket_count::float8 / collection_size, 1))))
        INTO predicate, estimated_count
        FROM (
            SELECT array_agg(term), sum(ticket_count)
            FROM unnest(terms, term_counts) WITH ORDINALITY AS t (term, ticket_count, term_index)
            GROUP BY term_index % group_count
        ) AS term_groups (group_terms, ticket_count);
        EXIT WHEN estimated_count <= candidate_budget;
    END LOOP;
    RETURN predicate;
END $$;
COMMENT ON FUNCTION build_conjunction_predicate IS
    'The SQL predicate for tickets with a term from each of the fewest groups estimated to leave candidate_budget tickets.';

CREATE FUNCTION scan_keyword_matches(query_weights sparsevec, predicate text, max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (
            SELECT ticket_id, weights <#> $1 AS distance FROM keywords AS c WHERE %s ORDER BY distance, ticket_id LIMIT %s
        ) AS best WHERE distance < 0', predicate, max_results
    ) INTO ids USING query_weights;
    RETURN coalesce(ids, '{}');
END $$;
COMMENT ON FUNCTION scan_keyword_matches IS 'The ids of the best keyword matches, by scoring every ticket that meets predicate.';

CREATE FUNCTION scan_last_tickets(query_weights sparsevec, predicate text, max_results integer, ticket_count integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    first_id CONSTANT text := (SELECT ticket_id FROM keywords ORDER BY ticket_id DESC OFFSET ticket_count LIMIT 1);
BEGIN
    RETURN scan_keyword_matches(query_weights, concat_ws(' AND ', predicate, 'c.ticket_id > ' || quote_literal(first_id)), max_results);
END $$;
COMMENT ON FUNCTION scan_last_tickets IS 'scan_keyword_matches() among the ticket_count tickets with the greatest ids.';

CREATE FUNCTION probe_keyword_index(
    query_weights sparsevec, predicate text, max_results integer, unlimited_predicate text, limited_predicate text, row_limit integer
) RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
-- Any plan but a bitmap scan would compare each ticket's terms with the query's.
SET enable_seqscan = off SET enable_indexscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    template CONSTANT text := '(SELECT ticket_id, weights <#> $1 AS distance FROM keywords AS c WHERE %s AND %s LIMIT %s)';
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (%s UNION %s ORDER BY distance, ticket_id LIMIT %s) AS best',
        format(template, unlimited_predicate, predicate, 'ALL'),
        format(template, coalesce(limited_predicate, 'false'), predicate, row_limit),
        max_results
    ) INTO ids USING query_weights;
    RETURN coalesce(ids, '{}');
END $$;
COMMENT ON FUNCTION probe_keyword_index IS
    'The ids of the best matches among all tickets that meet unlimited_predicate and row_limit that meet limited_predicate.';

CREATE FUNCTION find_indexed_matches(
    selection term_selection, predicate text, conjunction_predicate text, min_results integer, max_results integer,
    candidate_budget integer
) RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    weights CONSTANT sparsevec := selection.weights;
    -- Words of one query occur together more often than the estimate of their conjunction assumes.
    conjunction_limit CONSTANT integer := candidate_budget * CASE WHEN cardinality(selection.common_terms) > 1 THEN 2 ELSE 1 END;
    ids text[] := probe_keyword_index(
        weights, predicate, max_results, build_overlap_predicate(selection.selective_terms), conjunction_predicate, conjunction_limit
    );
BEGIN
    IF cardinality(ids) < max_results AND NOT selection.fallback_terms <@ coalesce(selection.selective_terms, '{}') THEN
        ids := ARRAY(SELECT unnest(ids) UNION SELECT unnest(probe_keyword_index(
            weights, predicate, max_results, 'false', build_overlap_predicate(selection.fallback_terms), candidate_budget
        )));
    END IF;
    IF cardinality(ids) < min_results AND selection.all_terms IS NOT NULL THEN
        ids := ids || probe_keyword_index(
            weights, predicate, max_results, 'false', build_overlap_predicate(selection.all_terms), greatest(candidate_budget, min_results)
        );
    END IF;
    RETURN ids;
END $$;
COMMENT ON FUNCTION find_indexed_matches IS 'Probes the keyword index with more and more terms, until there are enough results.';

CREATE FUNCTION get_keyword_candidate_budget(context search_context) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE context.mode
    WHEN 'hybrid' THEN greatest(550, sqrt(context.collection_size::float8))
    ELSE greatest(4000, 16 * sqrt(context.collection_size::float8))
END;
COMMENT ON FUNCTION get_keyword_candidate_budget IS 'Half the number of tickets whose keyword match a search computes.';

CREATE FUNCTION find_keyword_candidates(
    context search_context, filter search_filter, matching_count bigint, min_results integer, OUT weights sparsevec, OUT ids text[]
) LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Terms that together are in this many times the budget select only a sample, after reading all their postings.
    stop_word_factor CONSTANT integer := CASE context.mode WHEN 'hybrid' THEN 20 ELSE 3 END;
    max_results CONSTANT integer := CASE context.mode WHEN 'hybrid' THEN greatest(context.k, 50) ELSE context.k END;
    candidate_budget CONSTANT integer := get_keyword_candidate_budget(context);
    predicate text := add_category_predicate(build_filter_predicate(filter), filter);
    category_size double precision := context.collection_size;
    selection term_selection;
BEGIN
    IF matching_count < 2 * candidate_budget THEN  -- only embeddings has indexes for the filters
        predicate := format(
            '%s AND c.ticket_id IN (SELECT ticket_id FROM embeddings AS c WHERE model_id = %s AND %s)',
            predicate, context.model_id, add_category_predicate(build_range_predicate(filter), filter)
        );
    END IF;
    IF context.exact OR least(context.collection_size, matching_count) < 2 * candidate_budget THEN
        weights := (select_query_terms(context, category_size, NULL)).weights;
        ids := scan_keyword_matches(weights, predicate, max_results);
        RETURN;
    END IF;
    IF filter.category IS NOT NULL THEN
        category_size := coalesce((SELECT ticket_count FROM term_statistics WHERE term = hash_category(filter.category)), 1);
        predicate := predicate || ' AND ' || build_overlap_predicate(ARRAY[hash_category(filter.category)]);
    END IF;
    selection := select_query_terms(context, category_size, candidate_budget);
    weights := selection.weights;
    IF (
        SELECT exp(sum(ln(ticket_count::float8 / context.collection_size))) FROM unnest(selection.common_term_counts) AS ticket_count
    ) * context.collection_size > stop_word_factor * selection.posting_budget THEN
        selection.common_terms := NULL;
        -- A scan finds such a sample faster. It would add nothing to vector candidates.
        ids := CASE WHEN min_results > 0 THEN scan_last_tickets(weights, predicate, max_results, candidate_budget) END;
    END IF;
    ids := ids || find_indexed_matches(
        selection, predicate,
        build_conjunction_predicate(selection.common_terms, selection.common_term_counts, context.collection_size, category_size, candidate_budget),
        CASE WHEN cardinality(ids) >= min_results THEN 0 ELSE min_results END, max_results, candidate_budget
    );
END $$;
COMMENT ON FUNCTION find_keyword_candidates IS
    'The query''s term weights, and the ids of the tickets that a search scores for them: at least min_results, if that many match.';

CREATE FUNCTION apply_filter(ids text[], filter search_filter) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    matching_ids text[];
BEGIN
    IF ids <> '{}' THEN
        EXECUTE 'SELECT array_agg(ticket_id) FROM keywords AS c WHERE ticket_id = ANY ($1) AND '
            || add_category_predicate(build_filter_predicate(filter), filter) INTO matching_ids USING ids;
    END IF;
    RETURN coalesce(matching_ids, '{}');
END $$;
COMMENT ON FUNCTION apply_filter IS 'Those of ids that pass the filter, in any order.';

CREATE FUNCTION find_queued_candidates(context search_context, filter search_filter) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_results CONSTANT integer := 100;
    target_model_id CONSTANT integer := context.model_id;
    -- The order is that of the queue's index, so that a long queue costs no more than a short one.
    ids CONSTANT text[] := ARRAY(
        SELECT ticket_id FROM (
            SELECT ticket_id, embedding IS NULL AS lacks_vector FROM embeddings WHERE model_id = target_model_id AND queued_at IS NOT NULL
            ORDER BY status = 'solved' DESC, created_at DESC NULLS LAST LIMIT max_results
        ) AS queued
        WHERE lacks_vector
    );
BEGIN
    RETURN apply_filter(ids, filter);
END $$;
COMMENT ON FUNCTION find_queued_candidates IS 'The ids of the tickets that are next to get their first vector, which both indexes can miss.';
