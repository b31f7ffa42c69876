-- A word that no ticket has is corrected to one that is a single edit away. The edits are looked up by hash and
-- the word is read from a ticket that the caller can see, so no vocabulary is stored.

CREATE FUNCTION sample_ticket_ids(terms integer[], max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Scanning this many tickets takes as long as looking up one term in the index.
    tickets_per_term CONSTANT integer := 3;
    ids text[];
BEGIN
    -- Row-level security rules out the index.
    IF row_security_active('tickets') OR (SELECT ticket_count FROM collection) BETWEEN 1 AND tickets_per_term * cardinality(terms) THEN
        EXECUTE format(
            'SELECT array_agg(ticket_id) FROM (SELECT ticket_id FROM keywords AS c WHERE %s AND %s LIMIT %s) AS sample',
            build_weighted_term_predicate(terms), build_filter_predicate(NULL), max_results
        ) INTO ids;
        RETURN coalesce(ids, '{}');
    END IF;
    RETURN probe_keyword_index(
        concat('{}/', get_term_space_size())::sparsevec, 'true', max_results, 'false', build_any_term_predicate(terms), max_results
    );
END $$;
COMMENT ON FUNCTION sample_ticket_ids IS 'The ids of some visible tickets that have any of terms.';

CREATE FUNCTION generate_edits(word text) RETURNS SETOF text
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 400
BEGIN ATOMIC
    -- A term ignores the letters after the eighth.
    SELECT edit FROM generate_series(1, least(length(word) + 1, 8)) AS i, LATERAL (
        SELECT left(word, i - 1) || reverse(substr(word, i, 2)) || substr(word, i + 2)
        UNION ALL
        SELECT left(word, i - 1) || letter || substr(word, i + replaced_count)
        FROM string_to_table(',a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z', ',') AS letter, generate_series(0, 1) AS replaced_count
        -- Too many short words are one edit apart.
        WHERE length(word) + length(letter) - replaced_count >= 5
    ) AS edits (edit)
    WHERE edit <> word;
END;
COMMENT ON FUNCTION generate_edits IS 'A word with one letter inserted, deleted or replaced, or with two transposed.';

CREATE FUNCTION find_edited_word(word text, edits text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    sample_size CONSTANT integer := 5;
    ids CONSTANT text[] := sample_ticket_ids(ARRAY(SELECT hash_term(left(edit, 8)) FROM unnest(edits) AS edit), sample_size);
    content text;
    match text;
BEGIN
    FOR content IN SELECT build_searchable_text(title, description, resolution, attributes) FROM tickets WHERE id = ANY (ids) ORDER BY id LOOP
        SELECT candidate INTO match
        FROM (SELECT DISTINCT unnest(split_words(compose_characters(content)))) AS words (candidate), fold_text(candidate) AS folded
        JOIN unnest(edits) AS edit ON left(edit, 8) = left(folded, 8)
        -- The ticket may have a long word with another suffix, unless the edit is in that suffix.
        WHERE folded = edit OR (left(edit, 7) <> left(word, 7) AND length(edit) >= 8 AND starts_with(folded, left(edit, -2)))
        ORDER BY folded <> edit, length(folded), candidate LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN match;
END $$;
COMMENT ON FUNCTION find_edited_word IS 'One of the edits of word, as a visible ticket spells it, or null.';

CREATE FUNCTION correct_word(word text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    own_term CONSTANT integer := hash_term(left(word, 8));
    max_groups CONSTANT integer := 6;
    compound_sample_size CONSTANT integer := 10;
    edits text[];
    correction text;
BEGIN
    IF sample_ticket_ids(ARRAY[own_term, hash_variant(own_term)], 1) <> '{}' THEN
        RETURN NULL;
    END IF;
    -- The statistics lack the terms of single tickets and of new ones. Those edits form the last group.
    FOR edits IN
        SELECT array_agg(edit) FROM generate_edits(word) AS edit
            LEFT JOIN LATERAL (SELECT * FROM term_statistics WHERE term = hash_term(left(edit, 8)) LIMIT 1) AS s ON true
        GROUP BY s.term, s.ticket_count ORDER BY s.ticket_count DESC NULLS LAST, s.term LIMIT max_groups
    LOOP
        correction := find_edited_word(word, edits);
        EXIT WHEN correction IS NOT NULL;
    END LOOP;
    IF correction IS NOT NULL
        AND filter_by_text(sample_ticket_ids(ARRAY[hash_infix(word), hash_compound_prefix(word)], compound_sample_size), word) <> '{}' THEN
        RETURN NULL;  -- the word is part of a compound
    END IF;
    RETURN correction;
END $$;
COMMENT ON FUNCTION correct_word IS 'The most frequent word one edit away from a folded word. Null if a ticket has the word itself.';

CREATE FUNCTION is_foreign_query(query text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    sample_size CONSTANT integer := 200;
    min_other_ratio CONSTANT integer := 20;
    is_hungarian_query CONSTANT boolean := is_hungarian(' ' || query || ' ');
BEGIN
    RETURN is_hungarian_query IS NOT NULL AND (
        SELECT count(*) FILTER (WHERE is_hungarian <> is_hungarian_query) > min_other_ratio * (1 + count(*) FILTER (WHERE is_hungarian = is_hungarian_query))
        FROM (SELECT is_hungarian FROM keywords ORDER BY ticket_id LIMIT sample_size) AS sample
    );
END $$;
COMMENT ON FUNCTION is_foreign_query IS 'Whether nearly all of a sample of tickets are in the other language than the query.';

CREATE FUNCTION correct_typos(query text, OUT corrected text, OUT annotated text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_corrections CONSTANT integer := 4;
    min_foreign_words CONSTANT integer := 3;
    unknown_words CONSTANT text[] := ARRAY(
        SELECT word FROM (SELECT DISTINCT btrim(string_to_table(query, ' '), '.,;:!?()')) AS words (word), fold_text(word) AS folded
        WHERE folded COLLATE "C" ~ '^[a-z]{4,30}$' AND (SELECT ticket_count FROM term_statistics WHERE term = hash_term(left(folded, 8))) IS NULL
        ORDER BY length(word) DESC, word LIMIT max_corrections
    );
    typo text;
    typo_pattern text;
    correction text;
BEGIN
    corrected := query;
    annotated := query;
    IF cardinality(unknown_words) >= min_foreign_words AND is_foreign_query(query) THEN
        RETURN;
    END IF;
    FOREACH typo IN ARRAY unknown_words LOOP
        correction := correct_word(fold_text(typo));
        CONTINUE WHEN correction IS NULL;
        typo_pattern := '(^|[ (])' || typo || '(?=$|[ .,;:!?)])';
        corrected := regexp_replace(corrected, typo_pattern, '\1' || correction, 'g');
        annotated := regexp_replace(annotated, typo_pattern, '\& ' || correction, 'g');
    END LOOP;
END $$;
COMMENT ON FUNCTION correct_typos IS 'A short query with each typo replaced by its correction, and with each followed by it.';
