-- The tickets nearest to the query's vector.

-- Only a SET statement is propagated to Citus shards, and a STABLE function cannot run one itself.
CREATE FUNCTION set_local(name text, value text) RETURNS text
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    previous_value text := current_setting(name);
BEGIN
    EXECUTE format('SET LOCAL %s = %L', name, value);
    RETURN previous_value;
END $$;
COMMENT ON FUNCTION set_local IS 'Runs SET LOCAL, and returns the previous value.';

CREATE FUNCTION find_nearest_tickets(
    probe vector, model_id integer, filter search_filter, max_results integer, ef_search integer
) RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
-- The planner costs a cosine as one addition, and would parallelise only far larger scans.
SET parallel_setup_cost = 400 SET parallel_tuple_cost = 0.01 AS $$
DECLARE
    -- Under a filter, the first few rows of an index scan may not be the nearest.
    min_index_results CONSTANT integer := 20;
    max_ef_search CONSTANT integer := 1000;
    template CONSTANT text := 'SELECT array_agg(ticket_id) FROM (SELECT ticket_id FROM embeddings AS c
        WHERE model_id = %s AND embedding IS NOT NULL AND %s ORDER BY %s LIMIT %s) AS nearest';
    predicate CONSTANT text := build_filter_predicate(filter);
    ids text[];
    previous_ef_search text;
    previous_iterative_scan text;
BEGIN
    IF ef_search IS NOT NULL THEN
        max_results := greatest(max_results, min_index_results);
        previous_ef_search := set_local('hnsw.ef_search', least(max_ef_search, greatest(ef_search, max_results))::text);
        previous_iterative_scan := set_local('hnsw.iterative_scan', 'relaxed_order');
        BEGIN
            EXECUTE format(
                template,
                model_id,
                CASE WHEN filter.category IS NOT NULL AND has_hnsw_index(model_id, filter.category)
                    -- No B-tree supports IS NOT DISTINCT FROM, so the planner takes the partial HNSW index.
                    THEN format('%s AND %s AND category IS NOT DISTINCT FROM %L', predicate, build_category_predicate(filter.category), filter.category)
                    ELSE add_category_predicate(predicate, filter)
                END,
                build_index_expression('embedding', vector_dims(probe)) || ' <#> ' || build_index_expression('$1', vector_dims(probe)),
                max_results
            ) INTO ids USING probe;
        EXCEPTION WHEN internal_error THEN
            -- A scan can reach an element that vacuum has just deleted: before pgvector 1.0.0, and on a standby before 1.0.1.
            RAISE LOG 'HNSW scan failed, scanning exactly: %', SQLERRM;
        END;
        previous_ef_search := set_local('hnsw.ef_search', previous_ef_search);
        previous_iterative_scan := set_local('hnsw.iterative_scan', previous_iterative_scan);
        -- An index scan ends early on selective filters, dead rows and many equal vectors.
        IF cardinality(ids) = max_results THEN
            RETURN ids;
        END IF;
    END IF;
    EXECUTE format(template, model_id, add_category_predicate(predicate, filter), 'embedding <=> $1, ticket_id', max_results)
    INTO ids USING probe;
    RETURN coalesce(ids, '{}');
END $$;
COMMENT ON FUNCTION find_nearest_tickets IS 'The ids of the tickets nearest to probe: by HNSW, or exactly if ef_search is null.';

-- A cosine can rank far down and still win after the bonuses and penalties.
CREATE FUNCTION get_vector_candidate_count(context search_context) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE context.mode WHEN 'hybrid' THEN greatest(context.k, 100) ELSE context.k END;
COMMENT ON FUNCTION get_vector_candidate_count IS 'The number of nearest tickets that a search scores.';

-- The planner cannot make this choice, since it underestimates the cost of a filtered HNSW scan.
CREATE FUNCTION get_exact_scan_threshold(context search_context) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN 4 * sqrt(greatest(get_vector_candidate_count(context), 20) * context.collection_size::float8);
COMMENT ON FUNCTION get_exact_scan_threshold IS 'The number of matching tickets below which an exact scan is faster than filtered HNSW.';

CREATE FUNCTION find_vector_candidates(context search_context, filter search_filter, matching_count bigint) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Models embed a text nearer to its own language. A probe a little beyond the midpoint finds both languages.
    language_shift CONSTANT double precision := 1.5;
    -- With fewer dimensions, the shift would distort the query's meaning.
    min_shift_dimensions CONSTANT integer := 64;
    -- Under a date or status filter, the nearest matches lie farther from where the scan converges.
    filter_factor CONSTANT integer := CASE WHEN has_range_filter(filter) THEN 2 ELSE 1 END;
    probe vector := context.embedding;
BEGIN
    IF context.mode = 'hybrid' AND context.language_axis IS NOT NULL AND context.query IS NOT NULL
        AND vector_dims(probe) >= min_shift_dimensions THEN
        probe := probe + scale_vector(context.language_axis, -language_shift * project_on_language_axis(context, probe));
    END IF;
    IF context.uses_lsh AND context.ef_search IS NOT NULL AND matching_count >= get_exact_scan_threshold(context) THEN
        RETURN find_nearest_by_lsh(probe, context, filter, get_vector_candidate_count(context));
    END IF;
    RETURN find_nearest_tickets(
        probe, context.model_id, filter, get_vector_candidate_count(context),
        -- The last results of an index scan are the least accurate, and matter only if they are the hits themselves.
        CASE WHEN context.ef_search IS NOT NULL AND matching_count >= get_exact_scan_threshold(context)
            THEN greatest(filter_factor * context.ef_search, CASE context.mode WHEN 'semantic' THEN context.k + context.k / 2 END) END
    );
END $$;
COMMENT ON FUNCTION find_vector_candidates IS 'The ids of the tickets that a search scores for their cosine.';
