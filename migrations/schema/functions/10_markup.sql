-- Text functions use the "C" collation and explicit character ranges, so that the locale has no effect.

CREATE FUNCTION decode_html_entities(html text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (
    SELECT compose_characters(string_agg(
        CASE
            WHEN code_point BETWEEN 1 AND 55295 OR code_point BETWEEN 57344 AND 1114111 THEN chr(code_point)
            ELSE coalesce(
                '{"amp": "&", "lt": "<", "gt": ">", "quot": "\"", "apos": "''", "szlig": "ss"}'::jsonb ->> part[1],
                left(part[1], 1) || ('{"acute": "\u0301", "uml": "\u0308", "dblac": "\u030b", "grave": "\u0300",
                    "circ": "\u0302", "tilde": "\u0303", "cedil": "\u0327"}'::jsonb ->> substr(part[1], 2)),
                part[2], ' ')
        END, '' ORDER BY part_index))
    FROM regexp_matches(html COLLATE "C", '&(#?[0-9A-Za-z]{2,8});|([^&]+|&)', 'g') WITH ORDINALITY AS parts (part, part_index),
    LATERAL (
        SELECT CASE
            WHEN part[1] ~ '^#[0-9]+$' THEN substr(part[1], 2)::int
            WHEN part[1] ~* '^#x[0-9a-f]+$' THEN ('x' || lpad(substr(part[1], 3), 8, '0'))::bit(32)::int
        END
    ) AS entity (code_point)
);
COMMENT ON FUNCTION decode_html_entities IS 'Decodes numeric entities and those of Latin letters. Any other becomes a space.';

CREATE FUNCTION strip_markup(content text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    result text COLLATE "C" := content;
    -- Excluding the comma preserves a log's {code: 500, message: ...}. A bounded repetition would be slow.
    wiki_pattern CONSTANT text := '\{(?:html|code|noformat|quote|panel|color)(?::[^{}\n,]*)?\}|(?:^|\n)h[1-6]\.(?= )';
BEGIN
    -- GLPI stores HTML with its tags escaped.
    IF starts_with(ltrim(left(result, 20), E' \t\r\n'), '&') AND result ~* '^\s*&(?:lt|#60);[a-z][a-z0-9]*(?:\s|&gt;|&#62;)' THEN
        result := ticketsearch.decode_html_entities(result);
    END IF;
    IF strpos(result, '<') > 0 AND result ~* '</(?:p|div|span|a|b|i|strong|em|li|td|font|pre|body|html|h[1-6])>|<br ?/?>' THEN
        result := regexp_replace(result, '<(?:style|script)(?:\s[^<>]*)?>(?:[^<]|<!--)*', '', 'gi');
        result := regexp_replace(result, '<(?:br|/p|/div|/li|/tr|/h[1-6])(?:\s[^<>]*)?/?>', E'\n', 'gi');
        result := regexp_replace(result, '</?(?:b|i|u|em|strong|span|font)(?:\s[^<>]*)?>', '', 'gi');
        result := regexp_replace(result, '</?[a-z][a-z0-9:]*(?:\s[^<>]*)?/?>|<[!?][^<>]*>', ' ', 'gi');
        IF strpos(result, '&') > 0 THEN
            result := ticketsearch.decode_html_entities(result);
        END IF;
    ELSIF (strpos(result, '{') = 0 AND result NOT LIKE '%h_. %') OR result !~ wiki_pattern THEN
        RETURN result;
    END IF;
    result := regexp_replace(result, wiki_pattern, E'\n', 'g');
    result := btrim(regexp_replace(regexp_replace(result, '\s+\n\s*|\n\s+', E'\n', 'g'), '[ \t]{2,}', ' ', 'g'), E' \n');
    RETURN coalesce(nullif(result, ''), content);
END $$;
COMMENT ON FUNCTION strip_markup IS 'Removes HTML and wiki markup from content that unambiguously has it.';
