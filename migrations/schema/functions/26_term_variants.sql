-- Other spellings under which a ticket is indexed. They do not count towards its length, and their terms differ
-- from those of words, so that a ticket with the query's own spelling does not match twice.

CREATE FUNCTION hash_variant(term integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((abs(term) - 1) # 89478485) + 1;
COMMENT ON FUNCTION hash_variant IS 'The term under which a ticket is indexed if it has term only in another spelling.';

CREATE FUNCTION get_joiner_characters() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '-._:@/\\';
COMMENT ON FUNCTION get_joiner_characters IS 'The characters between the parts of an identifier, for a bracket expression.';

CREATE FUNCTION extract_code_stem(word text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(regexp_replace(
    word COLLATE "C", '^(?:0x([0-9a-f]{4,})|[a-z]{1,5}([0-9]{4,})|([a-z]+[0-9]{2,}|[0-9]{3,})[a-z]{1,4})$', '\1\2\3'
), word);
COMMENT ON FUNCTION extract_code_stem IS 'A lowercase code without its affix (0x1a2b: 1a2b, kb1234: 1234, x270s: x270), or null.';

-- Pairs of adjacent parts distinguish 10.1.2.3 from 10.3.1.2, and also match within a longer identifier.
CREATE FUNCTION hash_part_pair(part text, next_part text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term(ltrim(part, 'v') || ' ' || next_part);
COMMENT ON FUNCTION hash_part_pair IS 'The term of two adjacent parts of an identifier. A version''s leading v is ignored.';

CREATE FUNCTION split_identifiers(folded text) RETURNS TABLE (token text, part text, next_part text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 30
BEGIN ATOMIC
    SELECT left(token, 20), unnest(parts), unnest(parts[2:])
    FROM (
        SELECT token, string_to_array(translate(token, get_joiner_characters(), '        '), ' ')
        FROM (
            SELECT DISTINCT (regexp_matches(
                folded COLLATE "C",
                '[a-z0-9]*(?:[a-z0-9][' || get_joiner_characters() || '][a-z0-9]|[a-z][0-9]|[0-9][a-z])(?:['
                    || get_joiner_characters() || ']?[a-z0-9])*',
                'g'
            ))[1]
        ) AS tokens (token)
        OFFSET 0
    ) AS split (token, parts);
END;
COMMENT ON FUNCTION split_identifiers IS
    'The parts of each distinct token that has a joiner or mixes letters and digits, with the start of that token.';

CREATE FUNCTION hash_identifier_variants(folded text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_code_length CONSTANT integer := 24;
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT term FROM (
            SELECT unnest(ARRAY[
                hash_part_pair(part, next_part),
                CASE WHEN length(part) <= max_code_length AND part COLLATE "C" ~ '[0-9]'
                    THEN hash_variant(hash_term(extract_code_stem(part))) END
            ] || CASE
                -- A short first part and a hyphen: wi-fi, e-mail, log-in. The prefix of plug-in is the word plug itself.
                WHEN length(part) <= 4 AND length(next_part) > 1 AND starts_with(token, part || '-' || left(next_part, 1)) THEN ARRAY[
                    hash_variant((hash_lowercase_word(part || next_part))[1]),
                    CASE WHEN length(part) < 4 THEN hash_variant((hash_lowercase_word(part || next_part))[2]) END
                ]
            END)
            FROM split_identifiers(folded)
        ) AS variants (term)
        WHERE term IS NOT NULL
    );
END $$;
COMMENT ON FUNCTION hash_identifier_variants IS 'The terms of the part pairs, code stems and hyphenated words in a text.';

-- A Hungarian compound is indexed by the five letters at each offset where a constituent can begin.
-- This needs no vocabulary, so nothing is shared between tickets.
CREATE FUNCTION hash_infix(letters text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term('~' || left(letters, 5));
COMMENT ON FUNCTION hash_infix IS 'The term of a compound''s later constituent that begins with letters.';

CREATE FUNCTION hash_compound_prefix(letters text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term('^' || left(letters, 5));
COMMENT ON FUNCTION hash_compound_prefix IS 'The term of a compound''s first constituent that begins with letters.';

CREATE FUNCTION hash_compound_variants(folded text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_text_length CONSTANT integer := 1500;
    first_infix_start CONSTANT integer := 4;
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT CASE WHEN start >= first_infix_start THEN hash_infix(substr(word, start)) ELSE hash_compound_prefix(word) END
        FROM (
            -- One extra start yields the prefix of a word of eight or more letters.
            SELECT word, generate_series(first_infix_start - (length(word) >= 8)::int, length(word) - 3)
            FROM unnest(split_words(left(folded, max_text_length))) AS word
            WHERE length(word) BETWEEN 7 AND 40 AND word COLLATE "C" !~ '[0-9]'
        ) AS starts (word, start)
    );
END $$;
COMMENT ON FUNCTION hash_compound_variants IS 'The terms of the possible constituents of the long words at the start of a text.';

CREATE FUNCTION normalize_ticket_id(ticket_id text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN translate(fold_case(ticket_id), '#-_ ', '');
COMMENT ON FUNCTION normalize_ticket_id IS 'An id in lowercase and without separators.';

CREATE FUNCTION generate_id_forms(ticket_id text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(ARRAY[
    normalize_ticket_id(ticket_id),
    normalize_ticket_id(substr(
        ticket_id, length(rtrim(rtrim(rtrim(lower(ticket_id COLLATE "C"), '0123456789'), '-#_'), 'abcdefghijklmnopqrstuvwxyz')) + 1
    )),
    nullif(ltrim(substr(ticket_id, length(rtrim(ticket_id, '0123456789')) + 1), '0'), '')
], NULL);
COMMENT ON FUNCTION generate_id_forms IS 'The forms in which an id is typed. For jira:HD-012: jira:hd012, hd012 and 12.';

CREATE FUNCTION hash_id_forms(forms text[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    form text;
    terms integer[] := '{}';
BEGIN
    FOREACH form IN ARRAY forms LOOP
        terms := terms || ticketsearch.hash_term('#' || form);
    END LOOP;
    RETURN terms;
END $$;
COMMENT ON FUNCTION hash_id_forms IS 'The terms of forms of a ticket''s id.';
