-- Indexing and deleting the queries that have labels.

CREATE FUNCTION hash_query_text(query text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'q-' || left(encode(sha256(convert_to(
    -- lower() leaves non-ASCII letters unchanged in the C locale.
    lower(translate(
        rtrim(ltrim(regexp_replace(query COLLATE "C", '[\s\u00a0]+', ' ', 'g')), ' .,:;!?…'), 'ÁÉÍÓÖŐÚÜŰI', 'áéíóöőúüűi'
    ) COLLATE "default"),
    'UTF8'
)), 'hex'), 16);
COMMENT ON FUNCTION hash_query_text IS 'The id that Query.of() gives a text: a hash that ignores case, spacing and final punctuation.';

CREATE FUNCTION compute_query_keywords(query text, collection_size bigint, OUT terms integer[], OUT weights sparsevec)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_weights CONSTANT integer := 100;
    max_index_keys CONSTANT integer := 8;
BEGIN
    SELECT (array_agg(term ORDER BY weight DESC, term))[:max_index_keys],
        '{' || string_agg(term || ':' || weight::real, ',') || '}/' || get_term_space_size()
    INTO terms, weights
    FROM (SELECT term, weight FROM compute_query_terms(query, collection_size, false) WHERE weight > 0 ORDER BY weight DESC, term LIMIT max_weights) AS best;
END $$;
COMMENT ON FUNCTION compute_query_keywords IS 'A query''s term weights, and its heaviest terms as index keys. Null if it has no terms.';

CREATE FUNCTION normalize_query_vector(embedding vector, dimensions integer) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN vector_norm(embedding) > 0 AND vector_dims(embedding) = dimensions THEN l2_normalize(embedding) END;
COMMENT ON FUNCTION normalize_query_vector IS 'The unit vector of embedding; null if it is zero or has other dimensions.';

-- SECURITY DEFINER, so that labelling needs no privilege to update queries or to write query_embeddings.
CREATE FUNCTION index_query(target_query_id text, target_model_id integer DEFAULT NULL, embedding vector DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    stored record;
    keywords record;
    new_text_hash text;
BEGIN
    PERFORM check_privilege('labels', 'INSERT');
    -- The lock keeps delete_unlabelled_query from deleting the query before its new label is committed.
    SELECT q.text, q.text_hash INTO stored FROM queries AS q WHERE q.id = target_query_id FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF stored.text_hash IS NULL THEN
        keywords := compute_query_keywords(ltrim(prepare_query(stored.text), E' \t\r\n'), (SELECT ticket_count FROM collection));
        new_text_hash := hash_query_text(stored.text);
        UPDATE queries SET text_hash = new_text_hash, terms = keywords.terms, weights = keywords.weights WHERE id = target_query_id;
    END IF;
    embedding := normalize_query_vector(embedding, (SELECT dimensions FROM models WHERE id = target_model_id));
    IF embedding IS NOT NULL THEN
        INSERT INTO query_embeddings VALUES (target_query_id, target_model_id, embedding) ON CONFLICT DO NOTHING;
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION index_query IS
    'Stores a query''s keywords, and its vector for one model, where they are missing. Returns whether the query exists.';

CREATE FUNCTION delete_query_if_unlabelled(target_query_id text) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    -- The first lock waits for other deletions of labels, and the second for insertions. Taking the second
    -- while labels remain would deadlock two judges who each replace a pending label.
    PERFORM 1 FROM queries WHERE id = target_query_id FOR NO KEY UPDATE;
    IF EXISTS (SELECT 1 FROM labels WHERE query_id = target_query_id) THEN
        RETURN;
    END IF;
    PERFORM 1 FROM queries WHERE id = target_query_id FOR UPDATE;
    IF NOT EXISTS (SELECT 1 FROM labels WHERE query_id = target_query_id) THEN
        DELETE FROM query_embeddings WHERE query_id = target_query_id;  -- on Citus there is no foreign key to cascade
        DELETE FROM queries WHERE id = target_query_id;
    END IF;
END $$;
COMMENT ON FUNCTION delete_query_if_unlabelled IS 'Deletes a query if it has no label. The caller must see every label.';

-- SECURITY DEFINER, because the deletion cascades, and must not remove labels that the caller cannot see.
CREATE FUNCTION delete_unlabelled_query(target_query_id text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('labels', 'DELETE');
    PERFORM delete_query_if_unlabelled(target_query_id);
END $$;
COMMENT ON FUNCTION delete_unlabelled_query IS 'Deletes a query if it has no label.';

CREATE FUNCTION delete_orphaned_queries() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF TG_TABLE_NAME <> 'labels' THEN
        RETURN NULL;  -- a Citus shard, which cannot see the other shards; the repositories and the worker delete the query
    ELSIF TG_OP = 'TRUNCATE' THEN
        DELETE FROM queries;
    ELSE
        PERFORM delete_query_if_unlabelled(OLD.query_id);
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION delete_orphaned_queries FROM PUBLIC;
COMMENT ON FUNCTION delete_orphaned_queries IS 'The trigger function that deletes a query with its last label.';

CREATE TRIGGER delete_orphaned_query AFTER DELETE ON labels
FOR EACH ROW EXECUTE FUNCTION delete_orphaned_queries();
CREATE TRIGGER delete_all_queries AFTER TRUNCATE ON labels
FOR EACH STATEMENT EXECUTE FUNCTION delete_orphaned_queries();

CREATE FUNCTION delete_labels_of(ticket_ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    own_query_ids CONSTANT text[] := ARRAY(SELECT id FROM queries WHERE ticket_id = ANY (ticket_ids));
    query_ids CONSTANT text[] := own_query_ids || ARRAY(SELECT DISTINCT query_id FROM labels WHERE ticket_id = ANY (ticket_ids));
    target_query_id text;
BEGIN
    IF query_ids <> '{}' THEN
        DELETE FROM labels WHERE ticket_id = ANY (ticket_ids) OR query_id = ANY (own_query_ids);
        FOREACH target_query_id IN ARRAY query_ids LOOP
            PERFORM delete_unlabelled_query(target_query_id);
        END LOOP;
    END IF;
END $$;
COMMENT ON FUNCTION delete_labels_of IS 'Deletes the labels of these tickets and of their queries, and the queries left without one. Needed on Citus only.';

CREATE FUNCTION is_query_visible(query_id text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT 1 FROM queries WHERE id = query_id);
END $$;
COMMENT ON FUNCTION is_query_visible IS 'Whether the current role can read the query.';
