-- From text to BM25 terms. Tickets and queries use the same functions.

CREATE FUNCTION get_term_space_size() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 536870912;
COMMENT ON FUNCTION get_term_space_size IS 'The number of possible terms, and the dimensions of keywords.weights: 2^29.';

CREATE FUNCTION hash_term(token text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashtext(token COLLATE "C") & (get_term_space_size() - 1)) + 1;
COMMENT ON FUNCTION hash_term IS 'The term of a token, from 1 to get_term_space_size().';

CREATE FUNCTION hash_category(category text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term(category) + get_term_space_size();
COMMENT ON FUNCTION hash_category IS 'The index key of a category, which is greater than every term.';

-- The four-letter prefix matches across Hungarian suffixes. A word with a digit is a code, and has no prefix.
CREATE FUNCTION hash_lowercase_word(word text) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN length(word) <= 4 OR word COLLATE "C" ~ '[0-9]' THEN ARRAY[hash_term(word)]
    ELSE ARRAY[hash_term(left(word, 8)), -hash_term(left(word, 4))]
END;
COMMENT ON FUNCTION hash_lowercase_word IS 'The term of a word''s first eight letters and, negated, of its first four.';

CREATE FUNCTION hash_complex_word(word text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    max_split_length CONSTANT integer := 200;
    part text;
    terms integer[];
BEGIN
    IF octet_length(word) > length(word) THEN
        RETURN ticketsearch.hash_lowercase_word(ticketsearch.fold_case(word));
    END IF;
    FOREACH part IN ARRAY string_to_array(
        lower(word || ' ' || regexp_replace(left(word, max_split_length) COLLATE "C", '([a-z])([A-Z])', '\1 \2', 'g')), ' '
    ) LOOP
        terms := terms || ticketsearch.hash_lowercase_word(part);
    END LOOP;
    RETURN terms;
END $$;
COMMENT ON FUNCTION hash_complex_word IS 'The terms of a non-ASCII word, or of a camelCase word and each of its parts.';

-- This runs for every word, so it is an expression that the planner inlines, with the cheapest conditions first.
CREATE FUNCTION hash_word(word text) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN word = '' THEN '{}'
    WHEN octet_length(word) > length(word) OR (word <> lower(word COLLATE "C") AND word COLLATE "C" ~ '[a-z][A-Z]')
        THEN hash_complex_word(word)
    ELSE hash_lowercase_word(lower(word COLLATE "C"))
END;
COMMENT ON FUNCTION hash_word IS 'The terms of a word without accents. Terms of four-letter prefixes are negated.';

-- A word counts 5 in the title and 0.5 in the resolution. In the description it decays from 2 to 0.5,
-- because the problem is usually stated before any log.
CREATE FUNCTION count_terms(title text, description text, resolution text)
RETURNS TABLE (term integer, frequency double precision, is_whole_word boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 100
BEGIN ATOMIC
    SELECT abs(term), sum(frequency), bool_or(term > 0)
    FROM (
        SELECT unnest(hash_word(word COLLATE "C")), sum(frequency) FROM (
            SELECT unnest(split_words(remove_accents(title))), 5::float8
            UNION ALL
            SELECT word, 0.5::float8 + 60 / (39 + word_index)::float8
            FROM unnest(split_words(remove_accents(description))) WITH ORDINALITY AS body (word, word_index)
            UNION ALL
            SELECT unnest(split_words(remove_accents(resolution))), 0.5::float8
        ) AS occurrences (word, frequency)
        GROUP BY word COLLATE "C"
    ) AS word_terms (term, frequency)
    GROUP BY 1;
END;
COMMENT ON FUNCTION count_terms IS 'Term frequencies, weighted by field and position.';
