-- The inputs of one search. Predicates are SQL text over embeddings or keywords, aliased as c, so that
-- each candidate query is planned for its own filter, model and collection size.

CREATE TYPE search_filter AS (
    statuses text[],
    category text,  -- a single category can use its own indexes
    categories text[],  -- otherwise
    before timestamptz,
    after timestamptz,
    attributes jsonb[],  -- alternatives
    excluded_ids text[],
    id_predicate text,  -- from build_id_predicate()
    exclusion_predicate text  -- from build_exclusion_predicate()
);
COMMENT ON TYPE search_filter IS 'The filter arguments of search(). A null field filters nothing.';

CREATE TYPE search_context AS (
    query text,  -- keyword_text of analyze_query(); null if blank
    embedding vector,  -- normalised
    k integer,  -- includes the offset
    mode text,
    exact boolean,
    model_id integer,
    mean_cosine double precision,  -- null if it is unknown
    cosine_stddev double precision,
    query_baseline double precision,  -- the query's mean cosine to all tickets
    language_axis vector,
    language_midpoint double precision,
    collection_size bigint,
    ef_search integer,  -- null if the search uses no index
    uses_lsh boolean,  -- that index is LSH instead of HNSW
    keyword_weight double precision,
    age_weight double precision
);
COMMENT ON TYPE search_context IS 'The other arguments of search(), with the model''s calibration and the ranking settings.';

-- The two projections have opposite signs if the languages differ, and their product is what that subtracts from the cosine.
CREATE FUNCTION project_on_language_axis(context search_context, embedding vector) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN -(embedding <#> context.language_axis) - context.language_midpoint;
COMMENT ON FUNCTION project_on_language_axis IS 'How far a vector is on the Hungarian side of the midpoint. Null unless there are two languages.';

CREATE FUNCTION validate_search_arguments(query text, embedding vector, k integer, skipped_count integer, mode text, statuses text[])
RETURNS void LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    message text := CASE
        WHEN k IS NULL OR k < 1 THEN format('k must be 1 or more; got %s', coalesce(k::text, 'NULL'))
        WHEN skipped_count < 0 THEN format('offset must be 0 or more; got %s', skipped_count)
        WHEN mode IS NULL OR mode NOT IN ('hybrid', 'semantic', 'keyword')
            THEN format('mode must be hybrid, semantic or keyword; got %L', left(mode, 60))
        WHEN NOT statuses <@ '{solved,open,rejected}' OR statuses = '{}' THEN format(
            'status must be solved, open, rejected, several of them with commas, or any; got %L', left(array_to_string(statuses, ','), 60)
        )
        WHEN coalesce(query, '') !~ '\S' AND (embedding IS NULL OR mode = 'keyword') THEN 'query is empty'
        WHEN embedding IS NULL AND mode = 'semantic' THEN 'Semantic search needs an embedding; get one from request_embedding() or `ticketsearch embed TEXT`'
        WHEN vector_norm(embedding) = 0 THEN 'embedding is all zeros'
    END;
BEGIN
    IF message IS NOT NULL THEN
        RAISE '%', message USING ERRCODE = 'TS001';
    END IF;
END $$;
COMMENT ON FUNCTION validate_search_arguments IS 'Raises SQLSTATE TS001 if an argument of search() is invalid.';

-- Lets a client check the model in the statement that searches, without an error that aborts its transaction.
CREATE FUNCTION has_model(model_name text, model_dimensions integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN EXISTS (
        SELECT 1 FROM models WHERE coalesce(name = model_name, active) AND coalesce(dimensions = model_dimensions, true)
    );
END $$;
COMMENT ON FUNCTION has_model IS 'Whether the named model, or else an active one, exists and accepts vectors of model_dimensions.';

-- Citus runs a statement that names the table on a shard, where it could not prepare a query as well.
CREATE FUNCTION list_models() RETURNS SETOF models
LANGUAGE plpgsql STABLE ROWS 2 SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT * FROM models;
END $$;
COMMENT ON FUNCTION list_models IS 'The rows of models, for a statement that must run on the Citus coordinator.';

CREATE FUNCTION load_search_context(
    query text, embedding vector, k integer, mode text, exact boolean, model_name text,
    keyword_weight double precision, age_weight double precision
) RETURNS search_context LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    min_ef_search CONSTANT integer := 40;
    stored record;
    -- In a smaller collection, document frequencies do not tell stop words from others.
    min_idf_collection_size CONSTANT integer := 20;
    -- The mean cosine of the default model stands in for this many tickets, which stabilises a small sample.
    prior_weight CONSTANT integer := 10;
    prior_mean double precision;
    sample_fraction double precision;
    context search_context;
BEGIN
    SELECT m.*, c.ticket_count, r.ef_search, r.keyword_weight, r.age_weight INTO stored
    FROM models AS m, ranking AS r, collection AS c
    WHERE coalesce(m.name = model_name, m.active);
    IF NOT FOUND THEN
        RAISE 'This database has no model %', model_name USING ERRCODE = 'TS002';
    ELSIF vector_dims(embedding) <> stored.dimensions THEN
        RAISE 'embedding has % dimensions; the model has %', vector_dims(embedding), stored.dimensions USING ERRCODE = 'TS001';
    END IF;
    context.query := CASE WHEN query ~ '\S' THEN ltrim(query, E' \t\r\n') END;
    IF stored.ticket_count < min_idf_collection_size THEN
        context.query := remove_filler_words(context.query);
    END IF;
    context.embedding := l2_normalize(embedding);
    context.k := k;
    context.mode := CASE WHEN embedding IS NULL THEN 'keyword' ELSE mode END;
    context.exact := coalesce(exact, false);
    context.model_id := stored.id;
    prior_mean := CASE
        WHEN stored.name = 'ibm-granite/granite-embedding-97m-multilingual-r2' THEN 0.76
        WHEN stored.sample_size >= prior_weight THEN stored.mean_cosine
    END;
    sample_fraction := stored.sample_size::float8 / (stored.sample_size + prior_weight);
    context.mean_cosine := prior_mean + sample_fraction * coalesce(stored.mean_cosine - prior_mean, 0);
    context.query_baseline := prior_mean + sample_fraction * coalesce(-(context.embedding <#> stored.centroid) - prior_mean, 0);
    context.cosine_stddev := stored.cosine_stddev;
    context.language_axis := l2_normalize(stored.language_axis);  -- detoasts it once, instead of for each candidate
    context.language_midpoint := stored.language_midpoint;
    context.collection_size := stored.ticket_count;
    context.uses_lsh := stored.is_lsh_ready;
    IF NOT context.exact AND (stored.is_lsh_ready OR has_hnsw_index(stored.id, NULL)) THEN
        context.ef_search := coalesce(stored.ef_search, greatest(min_ef_search, sqrt(stored.ticket_count::float8) / 5));
    END IF;
    context.keyword_weight := coalesce(keyword_weight, stored.keyword_weight) * stored.cosine_stddev / get_reference_stddev();
    context.age_weight := coalesce(age_weight, stored.age_weight) * stored.cosine_stddev / get_reference_stddev();
    RETURN context;
END $$;
COMMENT ON FUNCTION load_search_context IS 'Reads the model and the ranking settings, and scales the weights to the model''s cosine_stddev.';

CREATE FUNCTION build_search_filter(
    status text, category text, categories text[], before timestamptz, after timestamptz, attributes jsonb, excluded_ids text[]
) RETURNS search_filter LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    filter search_filter;
BEGIN
    filter.statuses := string_to_array(replace(nullif(status, 'any'), ' ', ''), ',');
    filter.category := category;
    filter.categories := categories;
    IF category IS NULL AND cardinality(categories) = 1 AND categories[1] IS NOT NULL THEN
        filter.category := categories[1];
        filter.categories := NULL;
    END IF;
    filter.before := before;
    filter.after := after;
    IF jsonb_typeof(attributes) = 'array' THEN
        filter.attributes := ARRAY(SELECT jsonb_array_elements(attributes));
    ELSIF attributes <> '{}' THEN
        filter.attributes := ARRAY[attributes];
    END IF;
    filter.excluded_ids := nullif(array_remove(excluded_ids, NULL), '{}');
    RETURN filter;
END $$;
COMMENT ON FUNCTION build_search_filter IS 'Collects the filter arguments of search(), except ids.';

-- The inner SELECT hides the array from the planner, which would estimate every element. IS TRUE prevents a
-- join, so that the plan stays that of an unfiltered search.
CREATE FUNCTION build_id_predicate(ids text[], use_lookups boolean) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN ids IS NULL THEN NULL
    WHEN use_lookups THEN format('c.ticket_id = ANY ((SELECT %L::text[])::text[])', ids)
    ELSE format('(c.ticket_id IN (SELECT unnest((SELECT %L::text[])))) IS TRUE', ids)
END;
COMMENT ON FUNCTION build_id_predicate IS 'The SQL predicate for a list of ids: one index lookup for each, or a hash table for a scan.';

CREATE FUNCTION has_range_filter(filter search_filter) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(filter.before, filter.after) IS NOT NULL OR 'solved' <> ALL (filter.statuses) OR filter.categories IS NOT NULL;
COMMENT ON FUNCTION has_range_filter IS 'True if build_range_predicate() may exclude many tickets. Most are assumed to be solved.';

CREATE FUNCTION build_range_predicate(filter search_filter) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' AND ',
    'true',
    'c.status = ANY (' || quote_literal(filter.statuses) || ')',
    'c.category = ANY (' || quote_literal(filter.categories) || ')',
    'c.created_at < ' || quote_literal(to_json(filter.before) #>> '{}'),
    'c.created_at >= ' || quote_literal(to_json(filter.after) #>> '{}')
);
COMMENT ON FUNCTION build_range_predicate IS 'The SQL predicate for the status, the dates and a list of categories.';

CREATE FUNCTION build_filter_predicate(filter search_filter) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' AND ',
    build_range_predicate(filter),
    'c.ticket_id <> ALL (' || quote_literal(filter.excluded_ids) || ')',
    filter.id_predicate,
    filter.exclusion_predicate,
    -- The policies of embeddings and keywords do not apply to their owner, even where that of tickets is forced.
    CASE WHEN filter.attributes IS NOT NULL OR row_security_active('ticketsearch.tickets') THEN format(
        'EXISTS (SELECT 1 FROM tickets AS t WHERE t.id = c.ticket_id AND t.attributes @> ANY (%L::jsonb[]))',
        coalesce(filter.attributes, ARRAY['{}'::jsonb])
    ) END
);
COMMENT ON FUNCTION build_filter_predicate IS 'The SQL predicate for every filter but a single category, whose form depends on the index.';

CREATE FUNCTION add_category_predicate(predicate text, filter search_filter) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' AND ', predicate, 'c.category = ' || quote_literal(filter.category));
COMMENT ON FUNCTION add_category_predicate IS 'Restricts an SQL predicate to the filter''s category.';
