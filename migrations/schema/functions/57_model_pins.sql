-- A locked row is skipped, so that no writer waits for another. The next save or worker batch tries again.
CREATE FUNCTION pin_model(model_name text, model_revision text, model_endpoint text, model_probe bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('embeddings', 'UPDATE');
    PERFORM FROM models WHERE name = model_name AND probe IS NULL FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE models SET revision = model_revision, endpoint = model_endpoint, probe = model_probe WHERE name = model_name;
    END IF;
END $$;
COMMENT ON FUNCTION pin_model IS 'Records a model''s revision, endpoint and probe, unless it already has a probe.';
