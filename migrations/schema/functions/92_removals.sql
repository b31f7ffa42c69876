-- Recording deletions and redactions, so that an import can recognise removed text without a copy of it.

CREATE FUNCTION list_phrases(document jsonb) RETURNS SETOF text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT concat_ws(' ', word, lead(word) OVER scalar_words, lead(word, 2) OVER scalar_words)
    FROM jsonb_path_query(document, 'strict $.** ? (@.type() == "string" || @.type() == "number")')
        WITH ORDINALITY AS scalars (scalar, scalar_index),
        string_to_table(translate(scalar #>> '{}', E'\n\r\t.,;', '      '), ' ') WITH ORDINALITY AS words (word, word_index)
    WHERE word <> ''
    WINDOW scalar_words AS (PARTITION BY scalar_index ORDER BY word_index);
END;
COMMENT ON FUNCTION list_phrases IS 'Each word of the strings and numbers in document, with up to two words that follow it.';

CREATE FUNCTION list_added_phrases(old_fields jsonb, new_fields jsonb) RETURNS TABLE (field text, phrase text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT key, added.phrase
    FROM jsonb_each(new_fields), LATERAL (SELECT list_phrases(value) EXCEPT SELECT list_phrases(old_fields -> key)) AS added (phrase)
    WHERE value <> 'null' AND value IS DISTINCT FROM old_fields -> key;
END;
COMMENT ON FUNCTION list_added_phrases IS 'For each key of new_fields, the phrases that the same key of old_fields lacks.';

-- With 20 bits, one in a million guesses matches, so the checksum does not determine a password.
CREATE FUNCTION compute_phrase_checksum(phrase text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hashtext(phrase) & 0xFFFFF;
COMMENT ON FUNCTION compute_phrase_checksum IS 'A 20-bit hash.';

-- Only the longest removed phrase of a field is recorded: the checksums of several overlapping phrases would
-- together determine the text.
CREATE FUNCTION record_removal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET jit = off AS $$
DECLARE
    target_ticket_id CONSTANT text := coalesce(NEW.id, OLD.id);
    old_created_at CONSTANT timestamptz := OLD.created_at;
    new_checksums integer[];
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF TG_OP = 'DELETE' THEN
        INSERT INTO removals (ticket_id, deleted_at, created_at) VALUES (target_ticket_id, now(), old_created_at)
        ON CONFLICT (ticket_id) DO UPDATE SET deleted_at = excluded.deleted_at, created_at = excluded.created_at, phrase_checksums = '{}';
        RETURN NULL;
    END IF;
    new_checksums := ARRAY(
        SELECT DISTINCT ON (part, field) compute_phrase_checksum(phrase)
        FROM (VALUES
            (1, NEW.attributes, OLD.attributes),
            (2, jsonb_build_object('title', NEW.title, 'description', NEW.description, 'resolution', NEW.resolution),
                jsonb_build_object('title', OLD.title, 'description', OLD.description, 'resolution', OLD.resolution))
        ) AS parts (part, new_fields, old_fields), list_added_phrases(new_fields, old_fields)
        ORDER BY part, field, length(phrase) DESC, phrase
    );
    IF new_checksums <> '{}' THEN
        INSERT INTO removals AS r (ticket_id, phrase_checksums) VALUES (target_ticket_id, new_checksums)
        ON CONFLICT (ticket_id) DO UPDATE SET phrase_checksums = r.phrase_checksums || excluded.phrase_checksums
        WHERE NOT r.phrase_checksums @> excluded.phrase_checksums;
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION record_removal FROM PUBLIC;
COMMENT ON FUNCTION record_removal IS 'The trigger function that records a deletion, or the text that an update removed.';

-- An import is exempt, because its changes are those of the ticketing system.
CREATE TRIGGER "Record removal" AFTER UPDATE OR DELETE ON tickets FOR EACH ROW
WHEN (current_setting('ticketsearch.importing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION record_removal();

-- A deleted ticket has no row for a policy to test, so under one only roles that can import see these ids.
CREATE POLICY importer_visibility ON removals
USING (NOT has_active_policy('tickets') OR has_table_privilege('tickets'::regclass, 'INSERT'));
