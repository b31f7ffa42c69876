-- Searching the optional LSH index. Two vectors at an angle a differ in each sign bit with a probability of about
-- a / pi, so the angles of the nearest tickets found first bound the Hamming distance of any nearer ticket. The
-- number of tickets to rescore thus follows the query, the filter, the model and the collection's size.

CREATE FUNCTION rescore_lsh_candidates(probe vector, target_model_id integer, ids text[], max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ARRAY(
        SELECT ticket_id FROM embeddings WHERE ticket_id = ANY (ids) AND model_id = target_model_id
        ORDER BY embedding <=> probe, ticket_id LIMIT max_results
    );
END $$;
COMMENT ON FUNCTION rescore_lsh_candidates IS 'The max_results of ids that are nearest to probe by their exact cosine, nearest first.';

CREATE FUNCTION estimate_hamming_radius(probe vector, center vector, target_model_id integer, ids text[]) RETURNS double precision
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- In standard deviations of the binomial distribution. Of the nearest n tickets it covers 98%, and 99.5% of the nearest n / 2.
    margin CONSTANT double precision := 2.5;
    bit_count CONSTANT integer := vector_dims(probe);
    centered_probe CONSTANT vector := probe - center;
    flip_probability double precision;
BEGIN
    -- The cosine distance to a zero vector is NaN, which least() turns into a right angle.
    SELECT avg(acos(1 - least((embedding - center) <=> centered_probe, 1))) / pi() INTO flip_probability
    FROM embeddings WHERE ticket_id = ANY (ids) AND model_id = target_model_id;
    RETURN bit_count * flip_probability + margin * sqrt(bit_count * flip_probability * (1 - flip_probability));
END $$;
COMMENT ON FUNCTION estimate_hamming_radius IS 'The Hamming distance within which nearly all tickets lie that are as near to probe as those of ids.';

CREATE FUNCTION find_nearest_by_lsh(probe vector, context search_context, filter search_filter, max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET parallel_setup_cost = 400 SET parallel_tuple_cost = 0.01 AS $$
DECLARE
    target_model_id CONSTANT integer := context.model_id;
    -- scale_vector() detoasts it once, instead of for each row.
    center CONSTANT vector := (SELECT scale_vector(lsh_center, 1) FROM models WHERE id = target_model_id AND lsh_center IS NOT NULL);
    -- Hybrid search scores more candidates than it returns, and its hits are among the nearest or match by keywords.
    required_count CONSTANT integer := CASE context.mode WHEN 'hybrid' THEN max_results / 4 ELSE max_results END;
    initial_count CONSTANT integer := greatest(4 * required_count::bigint, 2 * max_results::bigint);
    scan_limit CONSTANT bigint := 4 * initial_count::bigint + 2 * sqrt(context.collection_size::float8 * required_count);
    -- Unrelated vectors differ in about half of the bits. This spares four in five rows the sort and the costlier filters.
    max_distance CONSTANT integer := 0.46 * vector_dims(probe);
    ids text[];
    distances double precision[];
    nearest_ids text[];
    radius double precision;
    rescored_count integer;
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id ORDER BY distance, ticket_id), array_agg(distance ORDER BY distance) FROM (
            SELECT ticket_id, hash <~> $1 AS distance FROM lsh_hashes AS c WHERE model_id = %s AND hash <~> $1 <= %s AND %s
            ORDER BY distance, ticket_id LIMIT %s
        ) AS nearest', target_model_id, max_distance, add_category_predicate(build_filter_predicate(filter), filter), scan_limit
    ) INTO ids, distances USING compute_lsh_hash(probe, center);
    IF cardinality(ids) >= max_results THEN
        nearest_ids := rescore_lsh_candidates(probe, target_model_id, ids[:initial_count], max_results);
        radius := estimate_hamming_radius(probe, center, target_model_id, nearest_ids[:required_count]);
        rescored_count := width_bucket(radius, distances);
    END IF;
    IF radius IS NULL OR radius > max_distance OR rescored_count = scan_limit THEN
        -- Few tickets match, or the hashes do not separate the nearest from the others.
        RETURN find_nearest_tickets(probe, target_model_id, filter, max_results, NULL);
    ELSIF rescored_count > initial_count THEN
        RETURN rescore_lsh_candidates(probe, target_model_id, nearest_ids || ids[initial_count + 1:rescored_count], max_results);
    END IF;
    RETURN nearest_ids;
END $$;
COMMENT ON FUNCTION find_nearest_by_lsh IS 'The ids of the tickets nearest to probe, by scanning the hashes and rescoring the nearest exactly.';
