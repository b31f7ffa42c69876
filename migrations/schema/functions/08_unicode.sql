-- normalize() takes quadratic time in a run of combining marks, and cannot be cancelled.
-- U+034F, the combining grapheme joiner, ends such a run and is invisible.
CREATE FUNCTION break_combining_runs(content text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(content COLLATE "C", '[^\u0001-\u02ff]{32}', '\&' || U&'\034f', 'g');
COMMENT ON FUNCTION break_combining_runs IS 'Inserts U+034F after every 32 consecutive non-Latin characters. Call it before normalize().';

CREATE FUNCTION compose_characters(content text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(normalize(break_combining_runs(content)), U&'\034f', '');
COMMENT ON FUNCTION compose_characters IS 'Applies NFC in linear time.';

CREATE FUNCTION fold_case(content text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lower(lower(content COLLATE "C") COLLATE "default");
COMMENT ON FUNCTION fold_case IS 'Lowercases ASCII letters in any locale, and other letters by the database''s.';
