-- "Quoted words" and -word, which apply only to a query that was typed.

CREATE FUNCTION is_short_query(query text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN octet_length(query) <= 800 AND length(query) <= 200 AND strpos(btrim(query, E' \t\r\n'), E'\n') = 0;
COMMENT ON FUNCTION is_short_query IS 'Whether a query is one line of at most 200 characters.';

CREATE FUNCTION mark_as_pasted(query text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN query || repeat(' ', 201);
COMMENT ON FUNCTION mark_as_pasted IS 'Pads a query so that it is not short, and its quotes, dashes and ids are only text.';

CREATE FUNCTION get_operator_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:^|\s)(?:(-?)["\u201c\u201e]([^"\u201c-\u201e]+)["\u201c\u201d]|(-)([A-Za-z\u00c0-\u1fff][^\s"]+))';
COMMENT ON FUNCTION get_operator_pattern IS 'Matches an operator. The groups: a dash and quoted words, or a dash and a word.';

CREATE FUNCTION has_operators(query text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    max_word_count CONSTANT integer := 10;
    -- A time, a bracket, an assignment, a label, a long option, a prompt, a severity, or a full stop.
    pasted_pattern CONSTANT text := '[0-9]:[0-9][0-9]|[][{}=<>|]|:\s|(?:^|\s)--[A-Za-z]|^[$#] |^(?:ERROR|WARN(?:ING)?|FATAL|INFO|DEBUG) |\.\s*$';
    unquoted text COLLATE "C";
BEGIN
    IF NOT ticketsearch.is_short_query(query) OR query COLLATE "C" !~ ticketsearch.get_operator_pattern() THEN
        RETURN false;
    END IF;
    unquoted := regexp_replace(query COLLATE "C", ticketsearch.get_operator_pattern(), ' operator', 'g');
    RETURN regexp_count(unquoted, '\S+') <= max_word_count AND unquoted !~ pasted_pattern
        -- Exclusions alone would leave nothing to search for.
        AND regexp_replace(query COLLATE "C", '(?:^|\s)-(?:"[^"]*"|\S+)', '', 'g') ~ '\S';
END $$;
COMMENT ON FUNCTION has_operators IS 'Whether a query has quotes or a dash, and is typed rather than pasted.';

CREATE FUNCTION parse_operators(query text) RETURNS TABLE (source text, phrase text, is_excluded boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 2
BEGIN ATOMIC
    SELECT part[1], coalesce(part[3], part[5]), coalesce(part[2], part[4]) = '-'
    FROM regexp_matches(query COLLATE "C", '(' || get_operator_pattern() || ')', 'g') AS part
    WHERE has_operators(query) AND array_remove(split_words(remove_accents(coalesce(part[3], part[5]))), '') <> '{}';
END;
COMMENT ON FUNCTION parse_operators IS 'The phrases that a query requires or excludes, each with its source text.';

CREATE FUNCTION remove_exclusions(query text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    excluded text;
BEGIN
    IF ticketsearch.has_operators(query) THEN
        FOR excluded IN SELECT source FROM ticketsearch.parse_operators(query) WHERE is_excluded ORDER BY length(source) DESC LOOP
            query := btrim(replace(' ' || query, ' ' || ltrim(excluded), ''));
        END LOOP;
    END IF;
    RETURN (query);
END $$;
COMMENT ON FUNCTION remove_exclusions IS 'A query without the words that it excludes.';

-- The separator is a word of no language, so that no phrase spans two fields. It is ASCII, which remove_accents() skips.
CREATE FUNCTION build_searchable_text(title text, description text, resolution text, attributes jsonb) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_to_string(
    ARRAY[strip_markup(title), strip_markup(description), strip_markup(resolution), extract_comment_text(attributes)], ' qzqzqzqz '
);
COMMENT ON FUNCTION build_searchable_text IS 'All of a ticket''s text without markup, for confirming a match of hashes.';

CREATE FUNCTION build_text_predicate(pattern text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format(
    'fold_case(remove_accents(build_searchable_text(t.title, t.description, t.resolution, t.attributes))) COLLATE "C" ~ %L', pattern
);
COMMENT ON FUNCTION build_text_predicate IS 'The SQL predicate for tickets, aliased as t, whose folded text matches pattern.';

CREATE FUNCTION filter_by_text(ids text[], pattern text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    matching_ids text[] := '{}';
BEGIN
    IF ids <> '{}' THEN
        EXECUTE 'SELECT array_agg(id) FROM tickets AS t WHERE CASE WHEN id = ANY ($1) THEN ' || build_text_predicate(pattern) || ' END AND id = ANY ($1)'
        INTO matching_ids USING ids;
    END IF;
    RETURN coalesce(matching_ids, '{}');
END $$;
COMMENT ON FUNCTION filter_by_text IS 'Those of ids whose ticket''s folded text matches pattern.';

CREATE FUNCTION build_phrase_pattern(phrase text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:^|[^' || get_word_characters() || '])'
    || array_to_string(array_remove(split_words(fold_case(remove_accents(phrase))), ''), '[^' || get_word_characters() || ']+')
    || '(?:$|[^' || get_word_characters() || '])';
COMMENT ON FUNCTION build_phrase_pattern IS 'The regular expression for the words of phrase, adjacent and in order.';

CREATE FUNCTION build_any_term_predicate(terms integer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN build_overlap_predicate(ARRAY(SELECT term * sign FROM unnest(terms) AS term, unnest('{1,-1}'::int[]) AS sign WHERE term IS NOT NULL));
COMMENT ON FUNCTION build_any_term_predicate IS 'The SQL predicate for tickets with any of terms, at any weight.';

-- Without the index, && takes the product of the arrays' lengths, and the inner product only their sum.
CREATE FUNCTION build_weighted_term_predicate(terms integer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format(
    'weights <#> %L::sparsevec < 0',
    concat('{', (SELECT string_agg(DISTINCT term || ':1', ',') FROM unnest(terms) AS term), '}/', get_term_space_size())
);
COMMENT ON FUNCTION build_weighted_term_predicate IS 'The SQL predicate for tickets in which any of terms has a weight. It uses no index.';

CREATE FUNCTION build_all_words_predicate(content text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN (
        SELECT string_agg(build_any_term_predicate((hash_word(word))[:1]), ' AND ')
        FROM unnest(split_words(remove_accents(content))) AS word WHERE word <> ''
    );
END $$;
COMMENT ON FUNCTION build_all_words_predicate IS 'The SQL predicate for tickets with the term of every word of content.';

CREATE FUNCTION build_occurrence_predicate(phrase text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    suffixes CONSTANT text[] := '{s,es,ed,ing,t,ot,et,at,k,ok,ek,m,om,em,ba,be,ban,ben,bol,n,on,en,ra,re,rol,nak,nek,hoz,hez,val,vel}';
    word CONSTANT text COLLATE "C" := fold_text(phrase);
    is_single_word CONSTANT boolean := word ~ '^[0-9a-z]+$';
    predicate text := build_all_words_predicate(phrase);
BEGIN
    -- The term of a four-letter word is also the prefix of longer ones, so the text decides, cheapest test first.
    IF NOT is_single_word OR length(word) = 4 THEN
        predicate := format(
            'CASE WHEN %s THEN (SELECT strpos(lower(concat(t.title, '' '', t.description) COLLATE "C"), %L) > 0 OR %s
                FROM tickets AS t WHERE t.id = x.ticket_id) ELSE false END',
            predicate, CASE WHEN is_single_word THEN ' ' || word || ' ' END, build_text_predicate(build_phrase_pattern(phrase))
        );
    END IF;
    RETURN concat_ws(' OR ', CASE WHEN word ~ '^[a-z]{4,}$' THEN
        build_weighted_term_predicate(ARRAY(SELECT (hash_lowercase_word(word || suffix))[1] FROM unnest(suffixes) AS suffix))
    END, predicate);
END $$;
COMMENT ON FUNCTION build_occurrence_predicate IS 'The SQL predicate for rows of keywords, aliased as x, whose ticket has a word or phrase.';

-- A scalar subquery is evaluated for each candidate. An anti-join would read every ticket that has the word.
CREATE FUNCTION build_exclusion_predicate(query text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    IF has_operators(query) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT '(SELECT ' || string_agg(build_occurrence_predicate(phrase), ' OR ') || ' FROM keywords AS x WHERE x.ticket_id = c.ticket_id) IS NOT TRUE'
        FROM parse_operators(query) WHERE is_excluded
    );
END $$;
COMMENT ON FUNCTION build_exclusion_predicate IS 'The SQL predicate for the tickets without any word that a query excludes, or null.';
