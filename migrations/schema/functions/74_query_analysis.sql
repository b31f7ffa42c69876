-- From a query as given to the texts that are searched for.

CREATE FUNCTION extract_typed_query(query text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_markup_length CONSTANT integer := 2000;
    plain_query CONSTANT text := CASE WHEN length(query) < max_markup_length THEN strip_markup(query) END;
BEGIN
    RETURN CASE WHEN is_short_query(plain_query) THEN plain_query END;
END $$;
COMMENT ON FUNCTION extract_typed_query IS 'A query without markup, if that is short enough to have been typed; else null.';

CREATE FUNCTION analyze_query(query text, OUT keyword_text text, OUT model_text text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    typed_query CONSTANT text := extract_typed_query(query);
    corrected text := query;
    annotated text := query;
    correction record;
BEGIN
    IF typed_query IS NOT NULL THEN
        correction := correct_typos(remove_exclusions(typed_query));
        corrected := correction.corrected;
        annotated := correction.annotated;
    END IF;
    keyword_text := prepare_query(corrected);
    -- The model also gets the typos, since it may know a word that the tickets lack.
    model_text := restore_accents(CASE WHEN annotated = corrected THEN keyword_text ELSE prepare_query(annotated) END);
END $$;
COMMENT ON FUNCTION analyze_query IS 'A query without boilerplate and excluded words, and with typos corrected: for the keywords, and for the model.';
