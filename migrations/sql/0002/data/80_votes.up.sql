-- Revision 0001 kept a query when its tickets were deleted, and did not record which labels came from a pool.
-- A pool had at least three tickets for each query. One row at a time, as Citus requires.
DO $$
DECLARE
    stored record;
BEGIN
    FOR stored IN
        SELECT q.id, l.query_id IS NULL AS is_orphan, l.is_pooled, l.first_judged_at
        FROM queries AS q LEFT JOIN (
            SELECT query_id, count(*) >= 3 OR count(relevance) < count(*) AS is_pooled, min(judged_at) AS first_judged_at
            FROM labels GROUP BY query_id
        ) AS l ON l.query_id = q.id
    LOOP
        IF stored.is_orphan THEN
            DELETE FROM queries WHERE id = stored.id;
            CONTINUE;
        ELSIF stored.is_pooled THEN
            UPDATE labels SET pooled = true WHERE query_id = stored.id;
        END IF;
        UPDATE queries SET stored_at = coalesce(stored.first_judged_at, stored_at) WHERE id = stored.id;
        PERFORM index_query(stored.id);
    END LOOP;
END $$;
