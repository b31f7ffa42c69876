-- The entry points of ranking, for psql, Python, the command and HTTP alike.

CREATE FUNCTION count_matching_tickets(context search_context, filter search_filter) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_count CONSTANT bigint := greatest(get_exact_scan_threshold(context), 2 * get_keyword_candidate_budget(context));
    -- Stands for max_count or more, so that later rounds, whose thresholds are higher, also use the indexes.
    unbounded_count CONSTANT bigint := 9223372036854775807;
    matching_count bigint := max_count;
BEGIN
    -- The indexes for the filters exist only together with HNSW or LSH.
    IF context.ef_search IS NOT NULL AND (
        has_range_filter(filter) OR (filter.category IS NOT NULL AND NOT has_hnsw_index(context.model_id, filter.category))
    ) THEN
        EXECUTE format(
            'SELECT count(*) FROM (SELECT 1 FROM embeddings AS c WHERE model_id = %s AND %s LIMIT %s) AS matching',
            context.model_id, add_category_predicate(build_range_predicate(filter), filter), max_count
        ) INTO matching_count;
    END IF;
    RETURN CASE WHEN matching_count < max_count THEN matching_count ELSE unbounded_count END;
END $$;
COMMENT ON FUNCTION count_matching_tickets IS 'Counts the tickets that pass a selective filter, as far as the choice of plan needs.';

CREATE FUNCTION get_id_lookup_threshold(context search_context) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(1000, 25 * sqrt(context.collection_size::float8));
COMMENT ON FUNCTION get_id_lookup_threshold IS 'The number of ids below which scoring each of them is faster than filtering a scan.';

CREATE FUNCTION build_search_request(context search_context, filter search_filter, query text) RETURNS search_request
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    request search_request;
BEGIN
    IF context.mode <> 'semantic' THEN
        request.typed_query := extract_typed_query(query);
        filter.exclusion_predicate := build_exclusion_predicate(request.typed_query);
    END IF;
    request.filter := filter;
    request.matching_count := count_matching_tickets(context, filter);
    RETURN request;
END $$;
COMMENT ON FUNCTION build_search_request IS 'The part of a search_request that selects candidates.';

CREATE FUNCTION prefetch_candidates(
    query text, keyword_text text, status text, model text, categories text[] DEFAULT NULL, before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL, attributes jsonb DEFAULT NULL, exclude_ids text[] DEFAULT NULL, exact boolean DEFAULT false
) RETURNS text LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET jit = off SET random_page_cost = 1.1 SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    filter CONSTANT search_filter := build_search_filter(status, NULL, categories, before, after, attributes, exclude_ids);
    context search_context;
BEGIN
    IF NOT has_model(model, NULL) THEN
        RETURN NULL;
    END IF;
    context := load_search_context(keyword_text, NULL, get_first_depth(), 'hybrid', exact, model, NULL, NULL);
    context.mode := 'hybrid';
    RETURN find_text_candidates(context, build_search_request(context, filter, query), 0);
END $$;
COMMENT ON FUNCTION prefetch_candidates IS
    'Does the keyword work of a hybrid search while a client embeds the query. Pass the result to search() as prefetched.';

CREATE FUNCTION search(
    query text DEFAULT NULL,
    embedding vector DEFAULT NULL,
    k integer DEFAULT 10,
    mode text DEFAULT 'hybrid',
    status text DEFAULT 'solved',
    category text DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL,
    attributes jsonb DEFAULT NULL,
    exclude text DEFAULT NULL,
    exact boolean DEFAULT false,
    model text DEFAULT NULL,
    keyword_weight double precision DEFAULT NULL,
    age_weight double precision DEFAULT NULL,
    categories text[] DEFAULT NULL,
    exclude_ids text[] DEFAULT NULL,
    ids text[] DEFAULT NULL,
    "offset" integer DEFAULT 0,
    distinct_fixes boolean DEFAULT false,
    votes boolean DEFAULT true,
    query_id text DEFAULT NULL,
    keyword_text text DEFAULT NULL,
    prefetched text DEFAULT NULL
) RETURNS SETOF hit LANGUAGE plpgsql STABLE ROWS 10
SET search_path FROM CURRENT SET jit = off SET random_page_cost = 1.1 SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- More than any collection has, and low enough that small multiples fit an integer.
    max_depth CONSTANT integer := 100000000;
    filter search_filter := build_search_filter(status, category, categories, before, after, attributes, exclude_ids || exclude);
    context search_context;
    request search_request;
    ranked ranked_ticket[];
    ranked_ids text[];
BEGIN
    PERFORM validate_search_arguments(query, embedding, k, "offset", mode, filter.statuses);
    IF mode = 'hybrid' AND embedding IS NULL THEN
        RAISE NOTICE 'There is no embedding for the query, so hits are ranked by keywords alone'
            USING HINT = 'Call ticketsearch.request_embedding(query), then pass embedding => ticketsearch.await_embedding(query).';
    END IF;
    IF mode <> 'semantic' THEN
        keyword_text := coalesce(keyword_text, (analyze_query(query)).keyword_text);
    END IF;
    context := load_search_context(
        keyword_text, embedding, least(k::bigint + coalesce("offset", 0), max_depth)::integer, mode, exact, model, keyword_weight, age_weight
    );
    IF ids IS NOT NULL THEN
        IF cardinality(ids) < get_id_lookup_threshold(context) THEN
            context.exact := true;
            context.ef_search := NULL;
        END IF;
        filter.id_predicate := build_id_predicate(ids, cardinality(ids) < get_id_lookup_threshold(context));
    END IF;
    request := build_search_request(context, filter, query);
    request.prefetched := prefetched;
    IF votes IS NOT false THEN
        request.vote_bonuses := compute_vote_bonuses(context, filter, query, query_id);
    END IF;
    request.prefers_fixes := mode = 'hybrid' AND coalesce(filter.statuses = '{solved}', false);
    request.distinct_fixes := coalesce(distinct_fixes, false);
    ranked := (rank_tickets(context, request))[least(coalesce("offset", 0), max_depth) + 1:];
    ranked_ids := ARRAY(SELECT ticket_id FROM unnest(ranked));
    RETURN QUERY
    SELECT t.id COLLATE "default", t.title, t.description, t.resolution, t.status, t.category, t.created_at, t.resolved_at,
        t.attributes, r.score, r.cosine, r.keyword_match, r.keyword_bonus, r.age_penalty, r.strong, r.language_bonus,
        r.fix_stems IS NOT NULL, r.same_fix_ids, r.fix_penalty, r.duplicate_bonus, r.vote_bonus
    FROM unnest(ranked) WITH ORDINALITY AS r JOIN tickets AS t ON t.id = r.ticket_id
    WHERE t.id = ANY (ranked_ids)
    ORDER BY r.ordinality;
END $$;
COMMENT ON FUNCTION search IS 'The k tickets that match a query best, best first. Text alone ranks by keywords; '
    'with the embedding from `ticketsearch embed`, by cosine, keywords and age. '
    'mode: hybrid, semantic or keyword. status: solved, open, rejected, several with commas, or any. '
    'before, after: bounds on created_at. attributes: JSON that the ticket''s must contain, or an array of alternatives. '
    'categories, ids: only these. exclude, exclude_ids: not these. offset: the number of hits to skip. exact: ignore indexes. '
    'distinct_fixes: one hit for each fix. votes: let the labels of similar queries count. '
    'query_id: evaluate as this labelled query, without its own labels or later ones. '
    'keyword_text, prefetched: the results of analyze_query() and prefetch_candidates(), if the caller has them already.';

CREATE FUNCTION "similar"(
    ticket_id text,
    k integer DEFAULT 10,
    mode text DEFAULT 'hybrid',
    status text DEFAULT 'solved',
    category text DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL,
    attributes jsonb DEFAULT NULL,
    exact boolean DEFAULT false,
    model text DEFAULT NULL,
    keyword_weight double precision DEFAULT NULL,
    age_weight double precision DEFAULT NULL,
    categories text[] DEFAULT NULL,
    exclude_ids text[] DEFAULT NULL,
    ids text[] DEFAULT NULL,
    "offset" integer DEFAULT 0,
    distinct_fixes boolean DEFAULT false,
    votes boolean DEFAULT true
) RETURNS SETOF hit LANGUAGE plpgsql STABLE ROWS 10 SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    model_id integer := (SELECT m.id FROM models AS m WHERE coalesce(m.name = model, m.active));
    query text;
    embedding vector;
BEGIN
    SELECT build_embedding_text(t.title, t.description), e.embedding INTO query, embedding
    FROM tickets AS t LEFT JOIN embeddings AS e ON e.ticket_id = t.id AND e.model_id = model_id
    WHERE t.id = ticket_id;
    IF NOT FOUND THEN
        RAISE 'There is no ticket %', ticket_id USING ERRCODE = 'TS001';
    ELSIF embedding IS NULL AND mode = 'semantic' THEN
        RAISE 'Ticket % has no vector yet', ticket_id USING ERRCODE = 'TS001';
    END IF;
    RETURN QUERY SELECT * FROM search(
        mark_as_pasted(query), embedding, k, mode, status, category, before, after, attributes, ticket_id, exact, model,
        keyword_weight, age_weight, categories, exclude_ids, ids, "offset", distinct_fixes, votes, keyword_text => query
    );
END $$;
COMMENT ON FUNCTION "similar" IS 'The k other tickets most similar to a stored one. The options are those of search().';
