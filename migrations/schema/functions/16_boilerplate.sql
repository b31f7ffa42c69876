-- The problem that a ticket or a query states: its text without markup, the DBA's patterns, mail wrapping and
-- learned boilerplate. 52_boilerplate_learning.sql fills the table boilerplate.

CREATE FUNCTION to_plain_text(content text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN mask_secrets(strip_markup(content));
COMMENT ON FUNCTION to_plain_text IS 'Stored text without markup and secrets.';

CREATE FUNCTION has_word(content text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ascii(content) BETWEEN ascii('A') AND ascii('Z') OR content COLLATE "C" ~ '[A-Za-z0-9\u00c0-\u1fff\u3040-\ud7ff]';
COMMENT ON FUNCTION has_word IS 'Whether content has a letter or a digit.';

CREATE FUNCTION get_cleaning_limit() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 6000;
COMMENT ON FUNCTION get_cleaning_limit IS 'The number of leading characters of a text that are searched for boilerplate.';

CREATE FUNCTION get_lead_in(sentence text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(left(sentence, coalesce(
    nullif(strpos(left(sentence, 80), ': '), 0) + 1,
    nullif(strpos(left(sentence, 120), ' hogy '), 0) + 5,
    nullif(strpos(left(sentence, 120), ' that '), 0) + 5,
    nullif(strpos(left(sentence, 80), ', '), 0) + 1,
    0
)), '');
COMMENT ON FUNCTION get_lead_in IS 'The form label or the opening clause of a sentence, with its delimiter; null if there is none.';

CREATE FUNCTION is_field_label(lead_in text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN right(lead_in, 2) = ': ' AND lower(lead_in COLLATE "C") !~ 'err|hib|code|k\S{1,2}d\M|exception|probl|message|zenet';
COMMENT ON FUNCTION is_field_label IS 'Whether a lead-in is a form label whose values may be boilerplate, which an error''s never are.';

-- The digits of a form's value are ignored, so that all serial numbers are one segment. Elsewhere they may be an error code.
CREATE FUNCTION hash_segment(segment text, ignore_digits boolean DEFAULT false) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hashtextextended(btrim(fold_text(
    CASE WHEN ignore_digits THEN translate(segment, '0123456789', '') ELSE segment END
), E' \t\r.,!?*#-') COLLATE "C", 0);
COMMENT ON FUNCTION hash_segment IS 'The key of a sentence or a lead-in in the table boilerplate; ignores case, accents and outer punctuation.';

CREATE FUNCTION split_segments(content text)
RETURNS TABLE (line_index bigint, sentence_index bigint, sentence text, lead_in text, sentence_hash bigint, lead_in_hash bigint)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 20
BEGIN ATOMIC
    SELECT line_index, sentence_index, sentence, lead_in,
        hash_segment(sentence, lead_in IS NOT NULL AND is_field_label(lead_in)), hash_segment(lead_in)
    FROM (
        SELECT line_index, sentence_index, sentence, get_lead_in(sentence) AS lead_in
        FROM string_to_table(content, E'\n') WITH ORDINALITY AS lines (line, line_index),
            unnest(split_sentences(line)) WITH ORDINALITY AS sentences (sentence, sentence_index)
        WHERE has_word(sentence)
        OFFSET 0  -- computes each lead-in once
    ) AS sentences;
END;
COMMENT ON FUNCTION split_segments IS 'The sentences of a text that have a letter or digit, with their lead-ins and the hashes of both.';

CREATE FUNCTION remove_learned_boilerplate(content text, may_be_form boolean) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- A longer value is kept, even in a field that usually has short ones.
    max_value_length CONSTANT integer := 30;
    segment record;
    dropped_line_index bigint;
    previous_line_index bigint;
    result text := '';
    is_changed boolean := false;
BEGIN
    FOR segment IN
        SELECT s.*, EXISTS (SELECT 1 FROM boilerplate AS b WHERE b.hash = s.sentence_hash AND b.kind = 'sentence') AS is_boilerplate,
            -- 'field' sorts before 'lead-in'.
            (SELECT min(b.kind) FROM boilerplate AS b WHERE b.hash = s.lead_in_hash AND b.kind IN ('field', 'lead-in')
                AND (may_be_form OR right(s.lead_in, 2) <> ': ')) AS lead_in_kind
        FROM split_segments(content) AS s
    LOOP
        is_changed := is_changed OR segment.is_boilerplate OR segment.lead_in_kind IS NOT NULL;
        IF segment.lead_in_kind = 'field' AND segment.sentence_index = 1
            AND length(segment.sentence) - length(segment.lead_in) <= max_value_length THEN
            dropped_line_index := segment.line_index;
        END IF;
        CONTINUE WHEN segment.is_boilerplate OR (
            segment.line_index = dropped_line_index AND (segment.sentence_index = 1 OR length(segment.sentence) <= max_value_length)
        );
        result := CASE WHEN segment.line_index > previous_line_index THEN rtrim(result) || E'\n' ELSE result END
            || CASE WHEN segment.lead_in_kind IS NULL THEN segment.sentence ELSE substr(segment.sentence, length(segment.lead_in) + 1) END;
        previous_line_index := segment.line_index;
    END LOOP;
    RETURN CASE WHEN is_changed THEN btrim(result, E' \n') ELSE content END;
END $$;
COMMENT ON FUNCTION remove_learned_boilerplate IS 'Removes the sentences, lead-ins and form fields that the table boilerplate lists.';

CREATE FUNCTION remove_wrapping(content text) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    expression text;
BEGIN
    FOR expression IN SELECT pattern FROM ticketsearch.boilerplate_patterns ORDER BY pattern LOOP
        content := regexp_replace(content, expression, '', 'gin');
    END LOOP;
    RETURN ticketsearch.apply_mail_rules(content);
END $$;
COMMENT ON FUNCTION remove_wrapping IS 'Removes what the table boilerplate_patterns and the mail rules match.';

CREATE FUNCTION clean_problem(plain_title text, plain_description text, OUT title text, OUT description text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_title_length CONSTANT integer := 200;
    unwrapped_title CONSTANT text := remove_wrapping(left(coalesce(plain_title, ''), get_cleaning_limit()));
    unwrapped_description CONSTANT text := remove_wrapping(left(coalesce(plain_description, ''), get_cleaning_limit()));
    first_line text;
BEGIN
    -- In a single line, "Printer: ..." is a topic and no form label.
    title := remove_learned_boilerplate(unwrapped_title, false);
    description := remove_learned_boilerplate(unwrapped_description, coalesce(strpos(plain_description, E'\n') > 0, false));
    -- If a step would leave no text, its input stands.
    IF NOT has_word(title || description) THEN
        title := unwrapped_title;
        description := unwrapped_description;
    END IF;
    IF NOT has_word(title || description) THEN
        title := coalesce(plain_title, '');
        description := coalesce(plain_description, '');
        RETURN;
    END IF;
    title := concat(title, substr(plain_title, get_cleaning_limit() + 1));
    description := concat(description, substr(plain_description, get_cleaning_limit() + 1));
    first_line := split_part(left(description, max_title_length + 1), E'\n', 1);
    -- A first line replaces a generic title, and a copy of the title adds nothing. The sentence that is left of
    -- a mail gets the form of a title, since a model finds texts more alike if both end with a full stop.
    IF length(first_line) BETWEEN 1 AND max_title_length AND (CASE
        WHEN title = '' THEN plain_title <> '' OR description <> plain_description
        ELSE hash_segment(left(title, max_title_length)) = hash_segment(first_line)
    END) THEN
        title := upper(left(first_line, 1) COLLATE "default") || rtrim(substr(first_line, 2), '. ');
        description := substr(description, length(first_line) + 2);
    END IF;
END $$;
COMMENT ON FUNCTION clean_problem IS 'The outputs of to_plain_text() for a title and a description, without boilerplate.';

CREATE FUNCTION extract_problem(raw_title text, raw_description text, OUT title text, OUT description text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    SELECT * INTO title, description FROM clean_problem(to_plain_text(raw_title), to_plain_text(raw_description));
END $$;
COMMENT ON FUNCTION extract_problem IS 'A ticket''s title and description as they are searched. They are not both empty.';

CREATE FUNCTION join_problem(title text, description text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN left(array_to_string(ARRAY[nullif(title, ''), nullif(description, '')], E'\n'), 20000);
COMMENT ON FUNCTION join_problem IS 'The output of extract_problem() as one text.';
