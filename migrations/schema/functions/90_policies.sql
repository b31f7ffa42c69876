-- A DBA's row-level security policy on tickets extends to every table that refers to a ticket.

-- IMMUTABLE, so that the planner removes the check where no policy applies; with any check left, readers
-- could not use the keyword index. PostgreSQL also decides at plan time whether a policy applies, and
-- invalidates the plan when the role or the table changes.
CREATE FUNCTION has_active_policy(table_name regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN pg_catalog.row_security_active(table_name::pg_catalog.oid);
END $$;
COMMENT ON FUNCTION has_active_policy IS 'row_security_active(), evaluated at plan time.';

CREATE FUNCTION is_ticket_visible(ticket_id text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN ticket_id IS NULL OR EXISTS (SELECT 1 FROM tickets WHERE id = ticket_id);
END $$;
COMMENT ON FUNCTION is_ticket_visible IS 'Whether the current role can read the ticket. True for a null ticket_id.';

CREATE POLICY ticket_visibility ON embeddings USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));
CREATE POLICY ticket_visibility ON lsh_hashes USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));
CREATE POLICY ticket_visibility ON keywords USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));
CREATE POLICY ticket_visibility ON labels USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));
CREATE POLICY ticket_visibility ON queries USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));
CREATE POLICY ticket_visibility ON query_embeddings USING (NOT has_active_policy('tickets') OR is_query_visible(query_id));
