-- Masking of passwords, PINs, keys and tokens. A secret is recognized by its format, or by a label before it.

CREATE FUNCTION get_secret_label_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:(?:\m[a-z]*|_)(?:pass(?:word|wd|phrase|code)|pwd|jelsz[oóÓa][a-záéÁÉ]*|token(?:je|t)?|secret)'
    '|(?:\m|_)(?:pw|psk|pass(?=[:=])|p(?:in|uk)(?:[ -]?(?:code|k[oóÓ]d[a-záÁ]*))?'
    '|(?:api|access|secret|account|recovery|backup|licen[cs]e|product|shared|security|wi-?fi)[ _-]?(?:key|code)'
    '|(?:api|licenc|term[eéÉ]k|wi-?fi|titkos|biztons[aáÁ]gi|helyre[aáÁ]ll[iíÍ]t[a-záóÁÓ]*)[ -]?(?:kulcs|k[oóÓ]d)[a-záÁ]*))';
COMMENT ON FUNCTION get_secret_label_pattern IS 'A case-insensitive regular expression for the words that introduce a secret.';

-- evidence says how the value follows its label: "assigned" (password: X), "separated" (password for the
-- VPN: X), "adjacent" (password X, password is X), "linked" (password to X) or "nearby".
CREATE FUNCTION is_secret_value(label text, value text, evidence text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    word CONSTANT text COLLATE "C" := rtrim(value, '!?');
    has_digit CONSTANT boolean := translate(word, '0123456789', '') <> word;
    has_symbol CONSTANT boolean := translate(word, '!@#$%&*+^~', '') <> word OR (has_digit AND value LIKE '%!');
    is_mixed_case CONSTANT boolean := word NOT IN (lower(word), upper(word));
    -- Dates, versions, error codes, addresses, paths, products, program code, and words that report a status.
    non_secret_pattern CONSTANT text := '^(?:[^0-9a-z]*|x+|\d+(?:[-./:]\d\d?)+(?:[-t].*)?|\d+(?:\.\d+)+|\d+-[a-záé]{1,3}'
        '|0x[0-9a-f]+|(?:aadsts|kb|inc|ora-|err|office|windows|win|outlook|exchange|microsoft|m|o|[o0]auth|sha-?|base)\d+(?:-[a-záé]+)?'
        '|[a-z]+://.*|.+@.+\.[a-z]{2,}(?:-[a-záé]+)?|(?:[a-z]:|\\)\\.*|/.*/.*|\$?[{[].*|%\w+%|\$[a-z_]+|[a-z_]\w*(?:\.[a-z_]+)*\(.*'
        '|[a-z_]+(?:\.[a-z_]+)+(?:[@$]\S+|:\d+)?|[a-z]{2,}ed|[a-záéíóöőúüű]{3,}(?:v[ae]|tt|[aeoöu]nk|ünk|t[uü]k|t[ae]m|[aáeé]s|[eé]telen|atlan)'
        '|none|null|true|false|undefined|string|reset|sent|same|empty|blank|wrong|correct|incorrect|invalid|valid|missing|unknown'
        '|forgotten|lost|done|okay|fine|good|works|normal|plain|optional|default|hidden|pending|e-?mail'
        '|igen|nincs|rossz|helyes|lej[aá]rt|r[eé]gi|k[eé]sz|rendben|ugyanaz|m[uű]k[oö]dik|ismeretlen|[uü]res|csere|[a-záéíóöőúüű-]+b[ae]n)$';
BEGIN
    RETURN length(value) >= 4 AND CASE
        WHEN label ILIKE ANY ('{pin%,puk%,\\_pin%}') THEN evidence <> 'nearby' AND ltrim(word, '0123456789- ') = ''
        WHEN NOT label ILIKE ANY ('{%pass%,%pw%,%psk,%jelsz%}') THEN evidence <> 'nearby' AND has_digit AND length(value) >= 10
        WHEN evidence = 'assigned' THEN true
        WHEN evidence = 'separated' THEN has_digit OR has_symbol
        WHEN NOT has_digit OR length(value) < 6 THEN false
        WHEN evidence = 'adjacent' THEN true
        WHEN evidence = 'linked' THEN is_mixed_case OR has_symbol
        ELSE is_mixed_case AND (has_symbol OR right(word, 3) IN ('-ra', '-re'))
    END AND word !~* non_secret_pattern;
END $$;
COMMENT ON FUNCTION is_secret_value IS 'Whether value, which follows label, looks like a secret of that kind.';

CREATE FUNCTION mask_labeled_value(label text, following_text text, mask text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    max_word_count CONSTANT integer := 7;
    max_scan_length CONSTANT integer := 4096;
    -- Groups: the punctuation and markup before a word; the word.
    word_pattern CONSTANT text := '^((?:[\s\u00a0:=|*>(`"''„“”]|&nbsp;|&quot;|[-–](?=[\s>])|</?[a-z]+(?:\s[^<>]*)?/?>)*)'
        '((?:[^\s\u00a0"“”<]|<[^\s/a-z])*)';
    other_field_patterns CONSTANT text[] := '{%user%,account%,error%,code%,message%,step%,ticket%,server%,host%,port%,phone%,'
        'felhaszn%,fi_k%,hiba%,%zenet%,jegy%,szerver%,%g_p%,tel%}';
    remaining_text text COLLATE "C" := left(following_text, max_scan_length);
    scanned_length integer := 0;
    previous_word text COLLATE "C" := '';
    parts text[];
    gap text COLLATE "C";
    value text;
    has_separator boolean;
    is_new_line boolean;
    is_quoted boolean;
    evidence text;
BEGIN
    FOR word_index IN 1..max_word_count LOOP
        parts := regexp_match(remaining_text, word_pattern, 'i');
        gap := parts[1];
        IF strpos(gap, '<') > 0 THEN
            gap := regexp_replace(regexp_replace(gap, '<(?:br|/p|/div|/tr|/li)[^<>]*>', E'\n', 'gi'), '<[^<>]*>', '', 'g');
        END IF;
        has_separator := translate(gap, ':=|>-–', '') <> gap OR previous_word LIKE '%:';
        is_new_line := strpos(gap, E'\n') > 0;
        EXIT WHEN parts[2] IN ('', mask) OR right(previous_word, 1) IN ('.', '?')
            OR (is_new_line AND word_index > 1 AND NOT has_separator);
        scanned_length := scanned_length + length(parts[1]);
        remaining_text := substr(remaining_text, length(parts[1]) + 1);
        is_quoted := right(gap, 1) IN ('"', '„', '“') AND (has_separator OR previous_word IN ('is', 'to'));
        value := coalesce(
            CASE WHEN is_quoted THEN substring(remaining_text FROM '^([^\s",:][^\n"“”]*)["“”]') END,
            rtrim(parts[2], '.,;)}]''`*|')
        );
        evidence := CASE
            WHEN parts[2] LIKE '%:' THEN 'nearby'  -- the label of the next field
            -- A word of letters only is a secret if it is the field's whole value.
            WHEN has_separator AND word_index = 1 AND NOT is_new_line AND (
                is_quoted OR gap IN ('=', '>') OR substr(remaining_text, length(value) + 1) ~ '^(?:[.,;''<]|$|[ \t\r]*\n)'
            ) THEN 'assigned'
            WHEN is_quoted AND previous_word = 'is' AND word_index = 2 THEN 'assigned'
            WHEN has_separator AND previous_word LIKE ANY (other_field_patterns) THEN 'linked'
            WHEN has_separator THEN 'separated'
            WHEN (word_index = 1 AND NOT is_new_line) OR (word_index = 2 AND previous_word IN ('is', 'was', 'pedig')) THEN 'adjacent'
            WHEN word_index = 1 OR previous_word IN ('is', 'was', 'to', 'now', 'lett', 'most') THEN 'linked'
            ELSE 'nearby'
        END;
        IF ticketsearch.is_secret_value(label, value, evidence) THEN
            RETURN overlay(following_text PLACING mask FROM scanned_length + 1 FOR length(value));
        END IF;
        previous_word := lower(parts[2] COLLATE "C");
        scanned_length := scanned_length + length(parts[2]);
        remaining_text := substr(remaining_text, length(parts[2]) + 1);
    END LOOP;
    RETURN following_text;
END $$;
COMMENT ON FUNCTION mask_labeled_value IS 'Replaces the first secret among the first words of following_text with mask.';

-- Most texts cost one scan of one regular expression. Every unbounded repetition either ends in a match or
-- stops at the next possible start of one, so the time is linear in the length of content.
CREATE FUNCTION mask_secrets(content text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    mask CONSTANT text := '••••••';
    delimiter CONSTANT text := U&'\FFFF';  -- a noncharacter
    candidate_pattern CONSTANT text := 'pass[wpc:=]|pw|psk|jelsz|token|secret|\mp(?:in|uk)|_pin|(?:[istypd]|[cst]e)[ _-]?(?:key|code)|kulcs|[icks][ -]?k[oóÓ]d'
        '|\d{6}[- ]\d{6}|eyj|sk[-_]|gh[pousr]_|_pat_|glpat|xox|akia|aiza|hf_|bearer|basic |://[^\s/:]+:[^\s/]*@';
    -- A PEM private key, a BitLocker recovery key, a JSON Web Token, and API keys with well-known prefixes.
    format_pattern CONSTANT text := '-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^-]|-[^-])*(?:-----END [A-Z ]*-----)?'
        '|\m\d{6}(?:[- ]\d{6}){7}\M|(?<![\w-])eyJ[\w-]{8}[\w-]*\.[\w.-]*[\w-]|\mAKIA[0-9A-Z]{16}\M'
        '|\m(?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza|hf_)[\w-]{20}[\w-]*'
        -- An HTTP Authorization header, and the password in a URL. The groups stay visible.
        '|(\m(?:Bearer|Authorization: Basic) )[\w.~+/-]{12}[\w.~+/=-]*'
        '|(://[^\s/:@]+:)[^\s/]+(@)';
    result text COLLATE "C" := content;
    parts text[];
BEGIN
    IF result !~* candidate_pattern THEN
        RETURN content;
    END IF;
    result := regexp_replace(result, format_pattern, '\1\2' || mask || '\3', 'g');
    -- The parts at even indexes are labels.
    parts := string_to_array(regexp_replace(
        replace(result, delimiter, ''), ticketsearch.get_secret_label_pattern() || '(?=[\s\u00a0:=|<>"''),]|&nbsp|\*[*: ])',
        delimiter || '\&' || delimiter, 'gi'
    ), delimiter);
    FOR label_index IN 2..cardinality(parts) BY 2 LOOP
        parts[label_index + 1] := ticketsearch.mask_labeled_value(parts[label_index], parts[label_index + 1], mask);
    END LOOP;
    RETURN array_to_string(parts, '');
END $$;
COMMENT ON FUNCTION mask_secrets IS 'Replaces the passwords, PINs, keys and tokens in Hungarian or English text with ••••••.';
