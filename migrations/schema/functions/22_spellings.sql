-- Accent restoration. A word ends with $, so that a whole word is its own longest prefix.

CREATE FUNCTION refresh_spellings(sampling_interval integer) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_sample_size CONSTANT integer := 3000;
    -- With fewer accented tickets than this for each unaccented one, only names have accents.
    min_accented_ratio CONSTANT numeric := 0.05;
    accented_texts text[];
    unaccented_texts text[];
BEGIN
    -- Tickets without accents are sampled too, so that English words get none.
    SELECT (array_agg(content ORDER BY hash) FILTER (WHERE content COLLATE "C" ~ '[\u00c0-\u017f]'))[:max_sample_size],
        (array_agg(content ORDER BY hash) FILTER (WHERE content COLLATE "C" !~ '[\u00c0-\u017f]'))[:max_sample_size]
    INTO accented_texts, unaccented_texts
    FROM (
        SELECT hashtextextended(id, 1), left(coalesce(title, '') || ' ' || coalesce(description, ''), 2000)
        FROM tickets WHERE hashtext(id) % sampling_interval = 0
    ) AS sample (hash, content);

    DELETE FROM spellings;
    IF coalesce(cardinality(accented_texts), 0) <= min_accented_ratio * coalesce(cardinality(unaccented_texts), 0) THEN
        RETURN;
    END IF;
    WITH words AS (
        SELECT lower(normalize(break_combining_runs(word), NFD) COLLATE "C") AS word, count(*) AS frequency
        FROM unnest(accented_texts || unaccented_texts) AS content, unnest(split_words(content)) AS word
        GROUP BY word
    ), decomposed AS (
        -- accents has each letter's combining mark, or _ for none.
        SELECT remove_accents(word) || '$' AS letters, frequency,
            regexp_replace(regexp_replace(word, '[a-z]([\u0300-\u036f])+', '\1', 'g'), '[a-z]', '_', 'g') AS accents
        FROM words WHERE word ~ '^[a-z][a-z\u0300-\u036f]*$'
    ), prefixes AS (
        SELECT DISTINCT ON (1) left(letters, prefix_length) AS prefix, rtrim(left(accents, prefix_length), '_') AS accents
        FROM decomposed, generate_series(least(length(letters), 3), least(length(letters), 16)) AS prefix_length
        GROUP BY 1, 2 ORDER BY 1, sum(frequency) DESC, 2
    )
    -- A prefix with the same accents as its parent is redundant.
    INSERT INTO spellings
    SELECT hashtextextended(p.prefix, 0), p.accents
    FROM prefixes AS p LEFT JOIN prefixes AS parent ON parent.prefix = left(p.prefix, -1)
    WHERE p.accents <> coalesce(parent.accents, '')
    ON CONFLICT DO NOTHING;
END $$;
REVOKE EXECUTE ON FUNCTION refresh_spellings FROM PUBLIC;
COMMENT ON FUNCTION refresh_spellings IS 'Rebuilds the table spellings from one in every sampling_interval tickets.';

CREATE FUNCTION restore_accents(query text) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    max_length CONSTANT integer := 2000;
BEGIN
    IF query COLLATE "C" ~ '[\u00c0-\u024f\u0300-\u036f]' OR NOT EXISTS (SELECT FROM ticketsearch.spellings)
        OR ticketsearch.is_hungarian(left(query, 300) || ' ') IS FALSE THEN
        RETURN (query);
    END IF;
    RETURN coalesce((
        SELECT ticketsearch.compose_characters(string_agg(coalesce(accented.word, part[1], part[2]), '' ORDER BY part_index))
        FROM regexp_matches(left(query, max_length) COLLATE "C", '([A-Za-z]+)|([^A-Za-z]+)', 'g')
            WITH ORDINALITY AS parts (part, part_index)
        LEFT JOIN LATERAL (
            SELECT (
                SELECT string_agg(substr(part[1], i, 1) || replace(substr(s.accents, i, 1), '_', ''), '' ORDER BY i)
                FROM generate_series(1, length(part[1])) AS i
            )
            FROM generate_series(least(length(part[1]) + 1, 16), least(length(part[1]) + 1, 3), -1) AS prefix_length,
            LATERAL (
                SELECT accents FROM ticketsearch.spellings
                WHERE prefix = hashtextextended(left(lower(part[1]) || '$', prefix_length), 0) LIMIT 1
            ) AS s
            WHERE part[1] IS NOT NULL
            ORDER BY prefix_length DESC LIMIT 1
        ) AS accented (word) ON true
    ), '') || substr(query, max_length + 1);
END $$;
COMMENT ON FUNCTION restore_accents IS 'Adds the collection''s most frequent accents to a query that has none and is not English.';
