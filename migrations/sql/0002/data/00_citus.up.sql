DO $$
BEGIN
    IF is_distributed() THEN
        PERFORM create_distributed_table('removals', 'ticket_id', colocate_with => 'tickets');
        PERFORM create_reference_table('boilerplate'), create_reference_table('boilerplate_patterns');
    END IF;
END $$;
SELECT configure_citus();
SELECT configure_triggers();
