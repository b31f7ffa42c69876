-- The distribution of a model's cosines on this collection.

CREATE FUNCTION get_reference_stddev() RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 0.04;
COMMENT ON FUNCTION get_reference_stddev IS 'The cosine_stddev that the ranking weights are stated for: the default model''s.';

CREATE FUNCTION get_max_counted_vectors() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2000;
COMMENT ON FUNCTION get_max_counted_vectors IS 'The limit of models.sample_size.';

CREATE FUNCTION scale_vector(operand vector, factor double precision) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN operand * array_fill(factor::real, ARRAY[vector_dims(operand)])::vector;
COMMENT ON FUNCTION scale_vector IS 'Multiplies a vector by a scalar.';

CREATE FUNCTION summarize_vectors(vectors vector[], languages boolean[], min_language_count integer)
RETURNS TABLE (centroid vector, pair_mean double precision, pair_stddev double precision, axis vector, midpoint double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET jit = off
BEGIN ATOMIC
    WITH pairs AS MATERIALIZED (
        SELECT i, j, 1 - (a.v <=> b.v) AS cosine FROM unnest(vectors) WITH ORDINALITY AS a (v, i), unnest(vectors) WITH ORDINALITY AS b (v, j)
    ), flagged AS MATERIALIZED (
        -- Repeats of one problem, such as alerts, are 70% of the way from the least similar pairs to 1. They share one weight.
        SELECT *, i = j OR cosine > 0.7 + 0.3 * (SELECT percentile_disc(0.1) WITHIN GROUP (ORDER BY cosine) FROM pairs WHERE i < j) AS is_repeat
        FROM pairs
    ), weights AS MATERIALIZED (
        SELECT i, 1 / count(*)::float8 AS weight FROM flagged WHERE is_repeat GROUP BY i
    )
    SELECT centroid, pair_mean, sqrt(greatest(square_mean - pair_mean ^ 2, 0 * pair_mean)), axis, -(axis <#> (hungarian_mean + english_mean)) / 2
    FROM (
        SELECT sum(weight * cosine) / sum(weight), sum(weight * cosine * cosine) / sum(weight)
        FROM (
            SELECT cosine, a.weight * b.weight AS weight
            FROM flagged AS p JOIN weights AS a ON a.i = p.i JOIN weights AS b ON b.i = p.j WHERE NOT is_repeat AND p.i < p.j
        ) AS unrelated
    ) AS moments (pair_mean, square_mean), (
        SELECT sum(scale_vector(v, weight / (SELECT sum(weight) FROM weights))),
            CASE WHEN count(*) FILTER (WHERE is_hungarian) >= min_language_count THEN avg(v) FILTER (WHERE is_hungarian) END,
            CASE WHEN count(*) FILTER (WHERE NOT is_hungarian) >= min_language_count THEN avg(v) FILTER (WHERE NOT is_hungarian) END
        FROM unnest(vectors, languages) WITH ORDINALITY AS sample (v, is_hungarian, i) JOIN weights USING (i)
    ) AS means (centroid, hungarian_mean, english_mean),
    LATERAL (SELECT l2_normalize(hungarian_mean - english_mean)) AS direction (axis);
END;
COMMENT ON FUNCTION summarize_vectors IS 'The mean of vectors, the distribution of the cosine between unrelated ones, and their language axis.';

CREATE FUNCTION calibrate_model(target_model_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_counted_vectors CONSTANT integer := get_max_counted_vectors();
    max_sample_size CONSTANT integer := 200;
    min_tickets_per_language CONSTANT integer := 3;
    -- The reference value counts as this many tickets, which stabilises a small sample.
    prior_weight CONSTANT integer := 10;
    -- Ordering by a hash gives the same sample every time, also on Citus.
    counted_ids CONSTANT text[] := ARRAY(
        SELECT ticket_id FROM embeddings WHERE model_id = target_model_id AND embedding IS NOT NULL
        ORDER BY hashtext(ticket_id), ticket_id LIMIT max_counted_vectors
    );
    sample_ids CONSTANT text[] := counted_ids[:max_sample_size];
    sample record;
    sample_mean models.centroid%TYPE;
    axis models.language_axis%TYPE;
    midpoint double precision;
    pair_mean double precision;
    pair_stddev double precision;
BEGIN
    SELECT array_agg(embedding ORDER BY ticket_id) AS vectors, array_agg(is_hungarian ORDER BY ticket_id) AS languages, count(*) AS size
    INTO sample
    FROM (
        SELECT e.ticket_id, e.embedding, w.is_hungarian FROM embeddings AS e JOIN keywords AS w ON w.ticket_id = e.ticket_id
        WHERE e.model_id = target_model_id AND e.ticket_id = ANY (sample_ids) AND e.embedding IS NOT NULL LIMIT max_sample_size
    ) AS sampled;
    SELECT * INTO sample_mean, pair_mean, pair_stddev, axis, midpoint
    FROM summarize_vectors(sample.vectors, sample.languages, min_tickets_per_language);
    pair_stddev := (sample.size * coalesce(pair_stddev, get_reference_stddev()) + prior_weight * get_reference_stddev())
        / (sample.size + prior_weight);
    UPDATE models SET sample_size = cardinality(counted_ids), centroid = sample_mean, mean_cosine = pair_mean,
        cosine_stddev = pair_stddev, language_axis = axis, language_midpoint = midpoint
    WHERE id = target_model_id;
END $$;
COMMENT ON FUNCTION calibrate_model IS 'Updates a model''s cosine statistics and language axis from a sample of its vectors.';

CREATE FUNCTION calibrate_stale_models(force boolean) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_counted_vectors CONSTANT integer := get_max_counted_vectors();
    target_model_id integer;
    previous_sample_size integer;
BEGIN
    FOR target_model_id, previous_sample_size IN SELECT id, sample_size FROM models ORDER BY id LOOP
        IF force OR abs(previous_sample_size - (
            SELECT count(*)
            FROM (SELECT 1 FROM embeddings WHERE model_id = target_model_id AND embedding IS NOT NULL LIMIT max_counted_vectors) AS sample
        )) > previous_sample_size / 10 THEN
            EXIT WHEN NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics'));
            -- A writer that has just pinned the model holds this row, and can be waiting for the caller's tickets.
            PERFORM FROM models WHERE id = target_model_id FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
            PERFORM calibrate_model(target_model_id);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION calibrate_stale_models IS 'Calibrates each model whose number of vectors changed by a tenth; with force, every model.';
