-- Query vectors for clients that have only a connection. A worker cannot see a request before it is
-- committed, so requesting and waiting are separate statements.

CREATE FUNCTION delete_expired_requests() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    lifetime CONSTANT interval := '10 minutes';
BEGIN
    DELETE FROM embedding_requests
    WHERE id IN (SELECT id FROM embedding_requests WHERE requested_at < now() - lifetime FOR UPDATE SKIP LOCKED);
END $$;
COMMENT ON FUNCTION delete_expired_requests IS 'Deletes the embedding requests that are older than 10 minutes, with their vectors.';

CREATE FUNCTION get_requester() RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none'), session_user);
COMMENT ON FUNCTION get_requester IS 'The role that called a SECURITY DEFINER function.';

CREATE FUNCTION request_embedding(query text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    max_length CONSTANT integer := 1000000;
    max_pending CONSTANT integer := 1000;
BEGIN
    PERFORM check_privilege('embeddings', 'SELECT');
    IF coalesce(query, '') !~ '\S' OR length(query) > max_length THEN
        RAISE 'query must have 1 to % characters and must not be blank', max_length USING ERRCODE = 'TS001';
    ELSIF EXISTS (SELECT 1 FROM models WHERE active AND starts_with(name, 'external:')) THEN
        RAISE 'The active model is external, so no worker can embed a query' USING ERRCODE = 'TS002';
    END IF;
    PERFORM delete_expired_requests();
    IF (SELECT count(r.query) FROM embedding_requests AS r WHERE r.requester = get_requester()) >= max_pending THEN
        RAISE 'This role already has % pending embedding requests', max_pending USING ERRCODE = 'TS001';
    END IF;
    INSERT INTO embedding_requests (requester, digest, query) VALUES (get_requester(), sha256(convert_to(query, 'UTF8')), query);
END $$;
COMMENT ON FUNCTION request_embedding IS 'Asks a running worker to embed a query. Commit, then call await_embedding().';

CREATE FUNCTION await_embedding(query text, timeout interval DEFAULT '30 seconds') RETURNS vector
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    poll_seconds CONSTANT double precision := 0.02;
    deadline CONSTANT timestamptz := clock_timestamp() + timeout;
    query_digest CONSTANT bytea := sha256(convert_to(query, 'UTF8'));
    active_model text;
    request record;
BEGIN
    PERFORM check_privilege('embeddings', 'SELECT');
    SELECT name INTO active_model FROM models WHERE active;
    LOOP
        SELECT r.embedding, r.error, r.requested_at INTO request FROM embedding_requests AS r
        WHERE r.requester = get_requester() AND r.digest = query_digest AND coalesce(r.model_name = active_model, true)
        ORDER BY r.embedding IS NULL, r.requested_at DESC LIMIT 1;
        IF request.embedding IS NOT NULL THEN
            RETURN request.embedding;
        ELSIF NOT FOUND OR request.requested_at = now() THEN
            RAISE 'Call ticketsearch.request_embedding() with this query first, and commit' USING ERRCODE = 'TS001';
        ELSIF request.error IS NOT NULL THEN
            RAISE 'The worker could not embed the query: %', request.error USING ERRCODE = 'TS002';
        ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
            RAISE 'The embedding is not ready, and only READ COMMITTED can wait for it; try again' USING ERRCODE = 'TS002';
        ELSIF clock_timestamp() >= deadline THEN
            RAISE 'No worker embedded the query within %; is `ticketsearch worker` running?', timeout USING ERRCODE = 'TS002';
        END IF;
        PERFORM pg_sleep(poll_seconds);
    END LOOP;
END $$;
COMMENT ON FUNCTION await_embedding IS 'Waits up to timeout for the vector of a query that this role gave to request_embedding().';

CREATE FUNCTION take_embedding_requests(batch_size integer) RETURNS TABLE (request_id uuid, content text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('embeddings', 'UPDATE');
    PERFORM delete_expired_requests();
    RETURN QUERY
    WITH taken AS MATERIALIZED (
        SELECT id, query FROM embedding_requests WHERE query IS NOT NULL ORDER BY requested_at LIMIT batch_size FOR UPDATE SKIP LOCKED
    )
    UPDATE embedding_requests AS r SET query = NULL FROM taken WHERE r.id = taken.id RETURNING taken.id, taken.query;
END $$;
COMMENT ON FUNCTION take_embedding_requests IS 'Returns up to batch_size pending requests, and erases their text.';

CREATE FUNCTION complete_embedding_request(request_id uuid, encoder_name text, query_vector vector, error_message text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('embeddings', 'UPDATE');
    UPDATE embedding_requests SET model_name = encoder_name, embedding = query_vector, error = error_message WHERE id = request_id;
END $$;
COMMENT ON FUNCTION complete_embedding_request IS 'Stores the vector of a taken request, or the reason why there is none.';
