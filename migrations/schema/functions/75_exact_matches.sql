-- Tickets that have exactly what the query names: an id, an identifier, a phrase or all of a few rare words.
-- BM25 alone ranks these low in a long ticket, and the model reads neither the end of a log nor the comments.

CREATE TYPE exact_match AS (
    ticket_id text,
    match_boost double precision,  -- the fraction of the distance from keyword_match to 1 that is added to it
    rank_bonus double precision  -- added to the score; 1 exceeds the differences between other scores
);
COMMENT ON TYPE exact_match IS 'What an exact match adds to the score of a ticket.';

CREATE TYPE exact_matches AS (
    ids text[],
    adjustments jsonb,  -- match_boost and rank_bonus, by ticket id
    is_exclusive boolean  -- no other ticket may be returned
);
COMMENT ON TYPE exact_matches IS 'The exact matches of a query.';

CREATE FUNCTION boost_keyword_match(bm25_match double precision, adjustment jsonb) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1 - (1 - least(bm25_match, 1)) * (1 - coalesce((adjustment ->> 'match_boost')::float8, 0));
COMMENT ON FUNCTION boost_keyword_match IS 'A ticket''s keyword match, given its entry in exact_matches.adjustments, if any.';

CREATE FUNCTION get_suffix_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '-(?:[aeo]?[knst]|[aeo]s[aeo][nt]|b[ae]n?|r[ae]|[brt]ol|n[ae][kl]|h[eo]z|[a-z][ae]l|ig|j[ae])';
COMMENT ON FUNCTION get_suffix_pattern IS 'Matches the folded Hungarian suffixes that a hyphen attaches to a code.';

CREATE FUNCTION get_id_bonus() RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 20;
COMMENT ON FUNCTION get_id_bonus IS 'The least rank_bonus of a ticket that the query names by its id; more than any other bonuses add up to.';

CREATE FUNCTION find_id_matches(query text, filter search_filter, weights sparsevec, includes_bare_number boolean)
RETURNS SETOF exact_match LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_results CONSTANT integer := 100;
    -- Among other words, A4, #2 and 500 are not ids, but HD-4, INC500 and #500 are.
    id_pattern CONSTANT text := '#[0-9]{3,}|(?:[a-z][0-9a-z]*-)*[a-z][0-9a-z]*(?:[-_][0-9]+|[0-9]{3})(?:-[0-9]+)*';
    typed_ids CONSTANT text[] := btrim(query) || ARRAY(SELECT (regexp_matches(fold_case(query) COLLATE "C", id_pattern, 'g'))[1]);
    forms CONSTANT text[] := ARRAY(
        SELECT unnest(ARRAY[normalize_ticket_id(typed_id), ltrim(normalize_ticket_id(typed_id), '0')]) FROM unnest(typed_ids) AS typed_id
    );
BEGIN
    filter.statuses := NULL;
    RETURN QUERY
    SELECT id, 1::float8, get_id_bonus() + 2 * ((id = ANY (typed_ids))::int + (normalize_ticket_id(id) = ANY (forms))::int)
    FROM unnest(probe_keyword_index(
        weights, add_category_predicate(build_filter_predicate(filter), filter), max_results, build_any_term_predicate(hash_id_forms(forms)), NULL, 0
    )) AS id
    WHERE normalize_ticket_id(id) = ANY (forms)
        OR (generate_id_forms(id) && forms AND (includes_bare_number OR btrim(query) COLLATE "C" !~ '^[0-9]+$'));
END $$;
COMMENT ON FUNCTION find_id_matches IS 'The tickets of any status whose id a short query names. With includes_bare_number, 12 names HD-12.';

CREATE FUNCTION extract_identifiers(query text, is_typed boolean) RETURNS TABLE (identifier text, is_distinctive boolean, is_whole_query boolean)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 2 SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_length CONSTANT integer := 200;
    token_pattern CONSTANT text := '[0-9A-Za-z]+(?:[' || get_joiner_characters() || ']+[0-9A-Za-z]+)*';
    -- These could also be ordinary words: srv01, 1603, iPhone, out-of-office, EACCES.
    identifier_pattern CONSTANT text := '[A-Za-z][0-9]{2}|[0-9]{3}|[a-z][A-Z]|[0-9]\.[0-9]|-.*-|^(?:E|SIG)[A-Z]{4,}$';
    distinctive_pattern CONSTANT text := '[0-9]{5}|^0[xX]|[A-Za-z][0-9]{3}|[A-Za-z]-[0-9]{2}|[_@\\]|::|/.*/|\..*\.|[A-Za-z]{2}\.[A-Za-z]{2}'
        '|[a-z][A-Z].*[a-z][A-Z]';
    -- Pasted text also names versions, files and sites that are incidental. These are codes, symbols, addresses and hosts.
    pasted_pattern CONSTANT text := '^0[xX]|^[A-Za-z]*-?[0-9]{5,}$|^[A-Z]+-?[0-9]{4}|^[A-Z][0-9A-Z]*(?:_[0-9A-Z]+)+$|^[0-9]+(?:\.[0-9]+){3}$'
        '|^[A-Za-z]+(?:-[A-Za-z]+)+-?[0-9]+$';
    -- In a sentence, a version, a well-known site or a name from program code is usually not the subject.
    incidental_pattern CONSTANT text := '^[vV]?[0-9]+(?:\.[0-9]+){1,2}[a-z]*$|^[vV][0-9]+$|^[A-Za-z.]+\.(?:com|net|org|hu)$'
        '|^[A-Za-z]+$|^[a-z]+(?:_[a-z]+)+$|^[A-Z][A-Za-z]*(?:\.[A-Z][A-Za-z]*)+$';
    min_sentence_words CONSTANT integer := 4;
    timestamp_pattern CONSTANT text := '^(?:(?:19|20)[0-9]{2}[-./][0-9]{2}[-./][0-9]{2}|[0-9]{1,2}[-./][0-9]{1,2}[-./](?:19|20)[0-9]{2}$|[0-9]{1,2}:[0-9]{2})';
    -- In pasted text, a phone number identifies the sender, not the problem.
    phone_pattern CONSTANT text := '(?:\+|\m0)[0-9][-0-9 ()/]{7,}';
    content CONSTANT text COLLATE "C" := remove_accents(query);
BEGIN
    RETURN QUERY
    SELECT token COLLATE "default",
        is_sole OR NOT is_typed
            OR (token ~ distinctive_pattern AND (token !~ incidental_pattern OR regexp_count(content, '\S+') < min_sentence_words)),
        is_sole
    FROM (
        SELECT DISTINCT regexp_replace(match[1], get_suffix_pattern() || '$', ''), is_typed AND btrim(content) !~ '\s'
        FROM regexp_matches(CASE WHEN is_typed THEN content ELSE regexp_replace(content, phone_pattern, ' ', 'g') END, token_pattern, 'g') AS match
        WHERE length(match[1]) BETWEEN 3 AND max_length
    ) AS tokens (token, is_sole)
    WHERE CASE
        WHEN is_sole THEN token !~ '^(?:[A-Za-z][a-z]*|[A-Z]{1,5}|[A-Za-z]{1,4}-[A-Za-z]+)$'
        WHEN is_typed THEN (token ~ distinctive_pattern OR token ~ identifier_pattern) AND token !~ timestamp_pattern
        ELSE token ~ pasted_pattern
    END;
END $$;
COMMENT ON FUNCTION extract_identifiers IS 'The codes, addresses, paths, versions and symbols in a query.';

CREATE FUNCTION build_identifier_predicate(identifier text, OUT predicate text, OUT max_ticket_count integer)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    folded CONSTANT text := fold_text(identifier);
    stem_term CONSTANT integer := hash_term(extract_code_stem(folded));
    terms integer[] := ARRAY(SELECT hash_part_pair(part, next_part) FROM split_identifiers(folded) WHERE next_part IS NOT NULL);
BEGIN
    IF terms = '{}' THEN
        terms := ARRAY(SELECT term FROM count_terms(identifier, NULL, NULL) WHERE is_whole_word);
    END IF;
    SELECT string_agg(build_any_term_predicate(ARRAY[term, hash_variant(term), stem_term]), ' AND '), min(f.ticket_count)
    INTO predicate, max_ticket_count
    FROM unnest(terms) AS term, get_term_frequency(term, 0) AS f;
END $$;
COMMENT ON FUNCTION build_identifier_predicate IS 'The SQL predicate for the tickets that may have an identifier, and their estimated maximum.';

CREATE FUNCTION build_identifier_patterns(identifier text, OUT whole_pattern text, OUT partial_pattern text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    folded CONSTANT text COLLATE "C" := fold_text(identifier);
    literal CONSTANT text := regexp_replace(folded, '[.\\]', '\\\&', 'g');
    -- A joiner that the identifier uses continues it, so db-01 is only a part of old-db-01, but whole in db-01.example.com.
    joiners CONSTANT text := CASE WHEN folded ~ '@' THEN '-._' ELSE concat(
        substring(folded FROM '-'), substring(folded FROM '\.'), substring(folded FROM '_'), substring(folded FROM '/')
    ) END;
    continuation CONSTANT text := '[' || coalesce(nullif(joiners, ''), '\u0002') || ']';  -- U+0002 is in no text
BEGIN
    whole_pattern := format(
        '(?:^|[^0-9a-z])(?<![0-9a-z]%1$s)%2$s(?:%3$s)?(?![0-9a-z]|%1$s[0-9a-z])',
        continuation,
        CASE
            WHEN folded ~ '^v?[0-9]+\.' THEN 'v?' || ltrim(literal, 'v')
            WHEN folded ~ '^[0-9]+$' THEN '(?:0x|[a-z]{0,5})' || literal || '[a-z]{0,4}'
            WHEN folded ~ '^[a-z]+[0-9]+$' THEN '(?:0x)?' || regexp_replace(literal, '[0-9]+', '[- ]?\&') || '[a-z]{0,4}'
            WHEN folded ~ '^(?:0x)?[0-9a-f]+$' THEN '(?:0x)?' || regexp_replace(literal, '^0x', '')
            ELSE literal
        END,
        get_suffix_pattern()
    );
    partial_pattern := CASE
        WHEN folded ~ '@' OR joiners = '' THEN NULL
        WHEN folded ~ '^[0-9.]+$' THEN '(?:^|[^0-9a-z])(?<![0-9]\.)' || literal || '(?![0-9]|\.[0-9])'
        ELSE '(?:^|[^0-9a-z])' || literal || CASE WHEN folded ~ '[0-9]$' THEN '[a-z]{0,4}' ELSE '' END || '(?![0-9a-z])'
    END;
END $$;
COMMENT ON FUNCTION build_identifier_patterns IS 'Regular expressions for an identifier on its own (a code may have an affix), and within a longer one.';

CREATE FUNCTION find_identifier_matches(query text, is_typed boolean, predicate text, weights sparsevec)
RETURNS SETOF exact_match LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- With more it is a log, in which no single identifier is the subject.
    max_identifiers CONSTANT integer := 6;
    -- A more frequent identifier counts only by BM25, unless it is the whole query.
    max_rare_count CONSTANT integer := 30;
    max_results CONSTANT integer := 100;
    max_candidates CONSTANT integer := 4000;
    max_boost CONSTANT double precision := 0.8;
    token record;
    lookup record;
    patterns record;
    ids text[];
    whole_ids text[];
BEGIN
    FOR token IN SELECT *, count(*) OVER () AS total_count FROM extract_identifiers(query, is_typed) LOOP
        EXIT WHEN token.total_count > max_identifiers;
        lookup := build_identifier_predicate(token.identifier);
        CONTINUE WHEN lookup.max_ticket_count > CASE WHEN is_typed THEN 10 ELSE 1 END * max_rare_count AND NOT token.is_whole_query;
        ids := probe_keyword_index(
            weights, predicate, max_results, 'false', lookup.predicate, CASE WHEN token.is_whole_query THEN max_candidates ELSE max_rare_count + 1 END
        );
        CONTINUE WHEN ids = '{}' OR (cardinality(ids) > max_rare_count AND NOT token.is_whole_query);
        patterns := build_identifier_patterns(token.identifier);
        whole_ids := filter_by_text(ids, patterns.whole_pattern);
        RETURN QUERY
        SELECT id, max_boost * CASE WHEN token.is_distinctive THEN 1 ELSE 0.4 END / token.total_count,
            CASE WHEN is_typed AND token.is_distinctive THEN bonus ELSE 0 END::float8
        FROM (
            SELECT unnest(whole_ids), 2
            UNION ALL
            SELECT unnest(filter_by_text(ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(whole_ids)), patterns.partial_pattern)), 1
        ) AS matches (id, bonus);
    END LOOP;
END $$;
COMMENT ON FUNCTION find_identifier_matches IS 'The tickets with each rare identifier of a query, once for each.';

CREATE FUNCTION find_rare_word_matches(context search_context, predicate text, weights sparsevec)
RETURNS SETOF exact_match LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_word_count CONSTANT integer := 4;
    max_rare_count CONSTANT integer := least(greatest(context.collection_size / 100, 3), 30);
    -- If one of the tickets has this keyword match, the words are its subject, and BM25 suffices.
    prominent_match CONSTANT double precision := 0.6;
    boost CONSTANT double precision := 0.8;
    phrase_bonus CONSTANT double precision := 0.25;
    words CONSTANT text[] := array_remove(split_words(remove_accents(context.query)), '');
    query_weights CONSTANT sparsevec := weights;
    ids text[];
    phrase_ids text[];
BEGIN
    IF cardinality(words) NOT BETWEEN 1 AND max_word_count THEN
        RETURN;
    ELSIF (SELECT min(f.ticket_count) FROM unnest(words) AS word, get_term_frequency((hash_word(word))[1], 0) AS f) > max_rare_count THEN
        RETURN;
    END IF;
    ids := probe_keyword_index(weights, predicate, max_rare_count, 'false', build_all_words_predicate(context.query), max_rare_count);
    IF ids <> '{}' AND (SELECT max(-(k.weights <#> query_weights)) FROM keywords AS k WHERE k.ticket_id = ANY (ids)) < prominent_match THEN
        phrase_ids := filter_by_text(ids, build_phrase_pattern(context.query));
        RETURN QUERY SELECT id, boost, CASE WHEN id = ANY (phrase_ids) THEN phrase_bonus ELSE 0 END FROM unnest(ids) AS id;
    END IF;
END $$;
COMMENT ON FUNCTION find_rare_word_matches IS 'The tickets with all the words of a very short query, if one is rare and no ticket has them prominently.';

CREATE FUNCTION find_phrase_matches(query text, context search_context, predicate text, weights sparsevec) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    batch_size CONSTANT integer := 25;
    -- Each candidate's text is read, and common words can occur together in most tickets without being adjacent.
    max_candidates CONSTANT integer := CASE WHEN context.exact THEN 2147483647 ELSE greatest(context.k, 10000) END;
    phrases CONSTANT text[] := ARRAY(SELECT phrase FROM parse_operators(query) WHERE NOT is_excluded);
    phrase text;
    candidate_ids text[];
    batch text[];
    ids text[] := '{}';
BEGIN
    IF phrases = '{}' THEN
        RETURN NULL;
    END IF;
    candidate_ids := probe_keyword_index(weights, predicate, max_candidates, build_all_words_predicate(array_to_string(phrases, ' ')), NULL, 0);
    FOR batch IN
        SELECT array_agg(id) FROM unnest(candidate_ids) WITH ORDINALITY AS c (id, id_index)
        GROUP BY (id_index - 1) / batch_size ORDER BY (id_index - 1) / batch_size
    LOOP
        FOREACH phrase IN ARRAY phrases LOOP
            batch := filter_by_text(batch, build_phrase_pattern(phrase));
        END LOOP;
        ids := ids || batch;
        EXIT WHEN NOT context.exact AND cardinality(ids) >= context.k;
    END LOOP;
    RETURN ids;
END $$;
COMMENT ON FUNCTION find_phrase_matches IS 'The ids of the best keyword matches that have every quoted phrase. Null if there is no phrase.';

CREATE FUNCTION find_exact_matches(typed_query text, context search_context, filter search_filter, weights sparsevec)
RETURNS exact_matches LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    phrase_boost CONSTANT double precision := 0.5;
    predicate CONSTANT text := add_category_predicate(build_filter_predicate(filter), filter);
    found_matches exact_match[] := ARRAY(
        SELECT find_identifier_matches(coalesce(remove_exclusions(typed_query), context.query), typed_query IS NOT NULL, predicate, weights)
    );
    phrase_ids text[];
    result exact_matches;
BEGIN
    IF typed_query IS NOT NULL THEN
        IF found_matches = '{}' THEN
            found_matches := ARRAY(SELECT find_rare_word_matches(context, predicate, weights));
        END IF;
        IF typed_query COLLATE "C" ~ '[0-9#]|^\S+$' THEN
            found_matches := found_matches || ARRAY(SELECT find_id_matches(remove_exclusions(typed_query), filter, weights, found_matches = '{}'));
        END IF;
        IF has_operators(typed_query) THEN
            phrase_ids := find_phrase_matches(typed_query, context, predicate, weights);
        END IF;
    END IF;
    result.is_exclusive := phrase_ids IS NOT NULL;
    IF result.is_exclusive OR found_matches <> '{}' THEN
        SELECT array_agg(ticket_id), jsonb_object_agg(ticket_id, jsonb_build_object('match_boost', match_boost, 'rank_bonus', rank_bonus))
        INTO result.ids, result.adjustments
        FROM (
            SELECT ticket_id, least(sum(match_boost), 1), sum(rank_bonus)
            FROM (SELECT * FROM unnest(found_matches) UNION ALL SELECT unnest(phrase_ids), phrase_boost, 0) AS m
            WHERE NOT result.is_exclusive OR ticket_id = ANY (phrase_ids) OR match_boost = 1  -- an id may be quoted
            GROUP BY ticket_id
        ) AS totals (ticket_id, match_boost, rank_bonus);
    END IF;
    RETURN result;
END $$;
COMMENT ON FUNCTION find_exact_matches IS 'The exact matches of a query. typed_query is the query as given if it is short, else null.';
