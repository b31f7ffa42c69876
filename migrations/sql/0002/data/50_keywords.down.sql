-- Rebuilds every ticket's keywords with the functions of revision 0001.
DO $$
DECLARE
    ticket record;
    target_ticket_id text;
    new_terms integer[];
    new_weights keywords.weights%TYPE;
    new_hungarian boolean;
BEGIN
    FOR ticket IN SELECT * FROM tickets LOOP
        target_ticket_id := ticket.id;
        SELECT * INTO new_terms, new_weights, new_hungarian FROM ticket_terms(ticket.title, ticket.description, ticket.resolution);
        new_terms := array_remove(new_terms || category_term(ticket.category), NULL);
        UPDATE keywords SET terms = new_terms, weights = new_weights, hungarian = new_hungarian WHERE ticket_id = target_ticket_id;
    END LOOP;
    PERFORM refresh_statistics(true);
END $$;
