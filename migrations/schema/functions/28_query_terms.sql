-- From a query to its weighted terms.

CREATE FUNCTION expand_compound_word(word text) RETURNS TABLE (term integer, factor double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 5
BEGIN ATOMIC
    -- An infix has five letters, so a shorter word is also tried with the first letter of each suffix.
    SELECT hash_infix(word || unnest('{"",a,b,e,h,j,k,n,o,r,t,u}'::text[])), 0.75 WHERE length(word) = 4
    UNION ALL
    SELECT hash_infix(word), CASE WHEN length(word) < 7 THEN 1.5 ELSE 0.75 END WHERE length(word) >= 5
    UNION ALL
    SELECT hash_infix(substr(word, 3)), 0.75 WHERE length(word) >= 7
    UNION ALL
    SELECT hash_compound_prefix(word), 0.5 WHERE length(word) BETWEEN 5 AND 7
    UNION ALL
    -- The word may be a compound itself, whose last constituent the tickets have alone.
    SELECT hash_term(substr(word, generate_series(4, length(word) - 4), 8)), 0.75;
END;
COMMENT ON FUNCTION expand_compound_word IS 'The terms by which a word matches Hungarian compounds, and a compound its constituent.';

CREATE FUNCTION expand_query(query text) RETURNS TABLE (term integer, source_term integer, factor double precision, is_alternative boolean)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 30 SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_length CONSTANT integer := 200;
    folded CONSTANT text := fold_text(left(query, max_length));
    words CONSTANT text[] := array_remove(split_words(folded), '');
    may_be_hungarian CONSTANT boolean := is_hungarian(left(query, max_length) || ' ') IS NOT FALSE;
BEGIN
    RETURN QUERY
    SELECT v.term, (hash_lowercase_word(word))[1], v.factor, true
    FROM (SELECT unnest(words), unnest(words[2:])) AS w (word, next_word), LATERAL (
        SELECT hash_variant(unnest(hash_lowercase_word(word))), 1::float8 WHERE length(word) >= 3
        UNION ALL
        SELECT hash_term(extract_code_stem(word)), 1 WHERE word COLLATE "C" ~ '[0-9]'
        UNION ALL
        SELECT (hash_lowercase_word(word || next_word))[1], 1.5 WHERE length(word) <= 5 AND length(next_word) > 1
        UNION ALL
        SELECT * FROM expand_compound_word(word) WHERE may_be_hungarian AND word COLLATE "C" !~ '[0-9]'
    ) AS v (term, factor)
    WHERE v.term IS NOT NULL
    UNION ALL
    SELECT hash_part_pair(part, next_part), (hash_lowercase_word(next_part))[1], 0.5, false
    FROM split_identifiers(folded) WHERE next_part IS NOT NULL;
END $$;
COMMENT ON FUNCTION expand_query IS
    'The terms of alternative spellings and of part pairs at the start of a query. Each counts factor times its source_term.';

CREATE FUNCTION get_term_frequency(target_term integer, collection_size bigint)
RETURNS TABLE (ticket_count integer, high_weight_count integer, idf double precision)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT *, ln((greatest(collection_size, f.ticket_count) + 1) / (f.ticket_count + 0.5::float8))
    FROM (
        SELECT greatest(max(s.ticket_count), 1), greatest(max(s.high_weight_count), 1) FROM term_statistics AS s WHERE s.term = target_term
    ) AS f (ticket_count, high_weight_count);
END;
COMMENT ON FUNCTION get_term_frequency IS 'A term''s document frequencies and IDF. An unknown term counts as the rarest.';

CREATE FUNCTION translate_query(query text, collection_size bigint)
RETURNS TABLE (term integer, source_term integer, factor double precision, is_alternative boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_length CONSTANT integer := 200;
    -- The translated words stand in for the whole query, but each counts at most max_factor times. A longer query
    -- rarely matches in full, so together they count more, but for a word or two less than the words themselves.
    max_factor CONSTANT double precision := 2.5;
    max_total_factor CONSTANT double precision := 1.3;
    synonym_factor CONSTANT double precision := 0.7;
    -- Tickets in any language have English terms. Hungarian is present if this fraction have one of its commonest words.
    min_language_fraction CONSTANT double precision := 0.005;
    min_ticket_count CONSTANT integer := collection_size * min_language_fraction;
    has_hungarian CONSTANT boolean := EXISTS (
        SELECT FROM term_statistics AS s WHERE s.term IN (hash_term('nem'), hash_term('az')) AND ticket_count > min_ticket_count
    );
    is_hungarian_query CONSTANT boolean := is_hungarian(left(query, max_length) || ' ');
    may_be_hungarian CONSTANT boolean := is_hungarian_query IS NOT FALSE;
BEGIN
    IF has_hungarian OR is_hungarian_query THEN
        RETURN QUERY
        SELECT abs(unnest(hash_lowercase_word(equivalent))), (hash_lowercase_word(word))[1], e.factor, true
        FROM (
            SELECT *, count(*) FILTER (WHERE length(word) > 3) OVER () AS word_count,
                count(coalesce(hungarian, english)) FILTER (WHERE length(word) > 3) OVER () AS translated_count
            FROM unnest(split_words(fold_text(left(query, max_length)))) AS word,
                look_up_word(word, build_glossary(false, true)) AS hungarian, look_up_word(word, build_glossary(true, false)) AS english
        ) AS words, LATERAL (
            SELECT unnest(CASE WHEN has_hungarian THEN hungarian END || CASE WHEN may_be_hungarian THEN english END),
                least(least(0.5 + 0.2 * word_count, max_total_factor) * greatest(word_count, 1) / greatest(translated_count, 1), max_factor)
            UNION ALL
            SELECT unnest(look_up_word(word, build_glossary(true, true))), synonym_factor
            WHERE has_hungarian AND may_be_hungarian AND english IS NOT NULL
        ) AS e (equivalent, factor)
        WHERE NOT starts_with(word, equivalent);
    END IF;
END $$;
COMMENT ON FUNCTION translate_query IS 'As expand_query(), for the translations and Hungarian synonyms of the words at the start of a query.';

-- The first line of a query counts as a title, and frequencies saturate with k3 = 8. Without alternative spellings
-- the weights sum to 1, so the keyword match is low when the tickets are in another language.
CREATE FUNCTION compute_query_terms(query text, collection_size bigint, includes_translations boolean)
RETURNS TABLE (term integer, weight double precision, ticket_count integer, high_weight_count integer, is_whole_word boolean)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 30
BEGIN ATOMIC
    WITH own AS (
        SELECT c.term, c.frequency / (c.frequency + 8) AS saturation, c.is_whole_word, f.*
        FROM count_terms(split_part(query, E'\n', 1), substr(query, length(split_part(query, E'\n', 1)) + 2), NULL) AS c,
            get_term_frequency(c.term, collection_size) AS f
    )
    SELECT term, weight / sum(weight) FILTER (WHERE NOT is_alternative) OVER (), ticket_count, high_weight_count, is_whole_word
    FROM (
        SELECT term, saturation * idf AS weight, ticket_count, high_weight_count, is_whole_word, false AS is_alternative FROM own
        UNION ALL
        SELECT e.term, max(e.factor * own.saturation * least(own.idf, f.idf)), f.ticket_count, f.high_weight_count, false, bool_and(e.is_alternative)
        FROM (
            SELECT * FROM expand_query(query) UNION ALL SELECT * FROM translate_query(query, collection_size) WHERE includes_translations
        ) AS e JOIN own ON own.term = e.source_term, get_term_frequency(e.term, collection_size) AS f
        WHERE e.term NOT IN (SELECT term FROM own)
        GROUP BY e.term, f.ticket_count, f.high_weight_count
    ) AS weighted;
END;
COMMENT ON FUNCTION compute_query_terms IS 'A query''s terms and their variants, with BM25 weights and document frequencies.';
