CREATE FUNCTION remove_accents(content text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF octet_length(content) = length(content) THEN
        RETURN content;
    END IF;
    RETURN regexp_replace(normalize(ticketsearch.break_combining_runs(content), NFKD) COLLATE "C", '[\u0300-\u036f\u00ad]+', '', 'g');
END $$;
COMMENT ON FUNCTION remove_accents IS 'Applies NFKD, and removes combining marks and soft hyphens.';

CREATE FUNCTION fold_text(content text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lower(remove_accents(content) COLLATE "C");
COMMENT ON FUNCTION fold_text IS 'The text without accents, and with its ASCII letters in lowercase.';

CREATE FUNCTION get_word_characters() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '0-9A-Za-z\u00ad\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u1fff\u3040-\ud7ff\ufb00-\ufb06';
COMMENT ON FUNCTION get_word_characters IS 'The letters and digits, for a bracket expression.';

CREATE FUNCTION split_words(content text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_split_to_array(content COLLATE "C", '[^' || get_word_characters() || ']+');
COMMENT ON FUNCTION split_words IS 'Splits content into runs of letters and digits. The first and last may be empty.';

-- This runs for every ticket, and avoids regular expressions where it can: a backend caches only 32.
CREATE FUNCTION is_hungarian(excerpt text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    content text COLLATE "C" := excerpt;
    accent_ratio double precision := CASE WHEN octet_length(content) > length(content)
        THEN regexp_count(content, '[\u00c0-\u017f\u0301\u0308\u030b]')::float8 / length(content) END;
BEGIN
    RETURN CASE
        WHEN accent_ratio >= 0.06
            OR string_to_array(translate(lower(content), '.,!?', '    '), ' ') && '{nem,hogy,nincs,tudok,tudom,kell,egy,vagy,hiba,csak,mert,megy}' THEN true
        WHEN string_to_array(lower(content), ' ') && '{the,and,to,of,in,on,for,with,not,when,my,from,after,you,cannot}' THEN false
        WHEN accent_ratio >= 0.02 THEN true
    END;
END $$;
COMMENT ON FUNCTION is_hungarian IS 'True for Hungarian, false for English, null if undetermined; by accents and stop words.';
