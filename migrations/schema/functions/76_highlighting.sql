CREATE FUNCTION find_matching_words(query text, passages text[]) RETURNS TABLE (passage_index integer, word text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    collection_size CONSTANT bigint := (SELECT ticket_count FROM collection);
    -- More frequent terms are treated as stop words.
    max_ticket_count CONSTANT bigint := greatest(collection_size / 3, 5);
    query_terms CONSTANT integer[] := ARRAY(
        SELECT term FROM compute_query_terms((analyze_query(query)).keyword_text, collection_size, true) WHERE ticket_count <= max_ticket_count
    );
    has_compounds CONSTANT boolean := is_hungarian(left(query, 200) || ' ') IS NOT FALSE;
BEGIN
    RETURN QUERY
    SELECT d.ordinal::int, d.token COLLATE "default"
    FROM (
        SELECT p.ordinal, w.token, min(w.word_index) AS first_index
        FROM unnest(passages) WITH ORDINALITY AS p (content, ordinal),
            unnest(split_words(left(p.content, 20000))) WITH ORDINALITY AS w (token, word_index)
        WHERE length(w.token) > 2 OR w.token ~ '[0-9A-Z]{2}'
        GROUP BY 1, 2
    ) AS d,
    remove_accents(d.token) AS unaccented
    WHERE EXISTS (SELECT FROM unnest(hash_word(unaccented)) AS term WHERE abs(term) = ANY (query_terms))
        OR hash_variant(hash_term(extract_code_stem(fold_text(unaccented)))) = ANY (query_terms)
        OR (has_compounds AND length(unaccented) >= 7 AND hash_compound_variants(fold_text(unaccented)) && query_terms)
    ORDER BY d.ordinal, d.first_index;
END $$;
COMMENT ON FUNCTION find_matching_words IS 'The words of each passage (numbered from 1) that share a term with the query.';
