-- Rules that remove the wrapping of Hungarian and English mails and forms. Stored text never changes:
-- the output is only embedded, indexed and shown as an excerpt. Patterns match the output of fold_text().
-- A long alternation costs tens of microseconds a line, so cheaper tests come before each.

CREATE FUNCTION get_name_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:[A-Z\u00c0-\u00de\u0150\u0170][a-z\u00df-\u017f''-]+\.?|[A-Z]\.|dr\.)';
COMMENT ON FUNCTION get_name_pattern IS 'A regular expression for one word of a person''s name, in unfolded text.';

CREATE FUNCTION get_greeting_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|szia|sziasztok|szervusz\w*|hali|helo|kedves|tisztelt)';
COMMENT ON FUNCTION get_greeting_pattern IS 'A regular expression for a word that opens a mail.';

CREATE FUNCTION get_sign_off_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:regards|thanks|thank you|thx|cheers|sincerely|faithfully|best|wishes|br|udv|udvozlet\w*|tisztelettel|koszi|koszon\w+|kosz)';
COMMENT ON FUNCTION get_sign_off_pattern IS 'A regular expression for a word that closes a mail.';

CREATE FUNCTION count_disclaimer_cues(folded text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
-- A writer who speaks in the first person singular is describing a problem with such a mail.
RETURN CASE WHEN string_to_array(folded, ' ') && '{i,my,cannot,can''t,tudok,tudom,kaptam,kapok}' THEN 0 ELSE regexp_count(
    folded COLLATE "C",
    '\m(?:confidential|privileged|intended|addressee|recipient|unauthori[sz]ed|prohibited|disclos|liab[il]|in error|by mistake'
    '|notify|sender|this e-?mail|this message|any attachment|environment before|printing this|caution|outside (?:of )?(?:the|our|your)'
    '|do not (?:click|open|reply)|external (?:e-?mail|sender|source)|originated|virus-free'
    '|bizalmas|cimzett|jogosulatlan|illetektelen|tilos|titok|teves|felelosseg|ertesits|felado|mellekletei|kizarolag'
    '|ez az (?:uzenet|e-?mail)|ez a level|jelen (?:uzenet|level|e-?mail)|ezt az (?:uzenetet|e-?mailt)|ezt a levelet'
    '|kornyezet(?:re|et|unk)|ne (?:kattints|nyiss|nyomtass|valaszol)|kulso (?:felado|level|forras|kuldo)|szervezeten kivul)'
) END;
COMMENT ON FUNCTION count_disclaimer_cues IS 'How many expressions of legal disclaimers and security banners folded text has.';

CREATE FUNCTION is_courtesy(clause text, folded_clause text DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    max_length CONSTANT integer := 70;
    last_word CONSTANT text := split_part(rtrim(clause, ' ,.!:'), ' ', -1);
    folded text COLLATE "C" := coalesce(folded_clause, ticketsearch.fold_text(clause));
BEGIN
    IF ticketsearch.is_filler(folded) THEN
        RETURN true;
    ELSIF length(clause) > max_length OR ascii(last_word) BETWEEN ascii('a') AND ascii('z') OR strpos(clause, ' ') = 0
        OR folded !~ ('\m(?:' || ticketsearch.get_greeting_pattern() || '|' || ticketsearch.get_sign_off_pattern() || ')\M') THEN
        RETURN false;
    END IF;
    folded := ticketsearch.fold_text(
        regexp_replace(clause COLLATE "C", '(?: +' || ticketsearch.get_name_pattern() || '){1,4}[\s,.!:]*$', '')
    );
    RETURN ticketsearch.is_filler(folded)
        AND folded ~ ('\m(?:' || ticketsearch.get_greeting_pattern() || '|' || ticketsearch.get_sign_off_pattern() || '[,:]?)$');
END $$;
COMMENT ON FUNCTION is_courtesy IS 'Whether a clause is filler, or a greeting or sign-off followed by a name.';

-- These run for every line, so they are expressions that the planner inlines. U+FDD0 is a noncharacter.
CREATE FUNCTION mark_after(content text, delimiter text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(content COLLATE "C", delimiter, delimiter || U&'\FDD0');
COMMENT ON FUNCTION mark_after IS 'Inserts a mark for split_at_marks() after each delimiter.';

CREATE FUNCTION split_at_marks(content text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(string_to_array(content, U&'\FDD0'), '');
COMMENT ON FUNCTION split_at_marks IS 'Splits the output of mark_after(), so that the parts concatenate to its input.';

CREATE FUNCTION split_sentences(line text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN strpos(line, '. ') + strpos(line, '! ') + strpos(line, '? ') = 0 THEN array_remove(ARRAY[line], '') ELSE split_at_marks(
    regexp_replace(mark_after(mark_after(mark_after(line, '. '), '! '), '? '), '((?:[DdM]r|Ms)\. )\uFDD0', '\1', 'g')
) END;
COMMENT ON FUNCTION split_sentences IS 'The sentences of a line, each with its trailing space.';

CREATE FUNCTION split_clauses(sentence text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN split_at_marks(mark_after(mark_after(mark_after(mark_after(mark_after(sentence, ' hogy '), ' mert '), ' that '), ' but '), ', '));
COMMENT ON FUNCTION split_clauses IS 'The clauses of a sentence, each with its trailing conjunction or comma.';

CREATE FUNCTION clean_sentence(sentence text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    min_disclaimer_length CONSTANT integer := 45;
    disclaimer_subjects CONSTANT text[] := '{%mail%,%message%,%confiden%,%recipient%,%sender%,%attachment%,%prohibited%,%outside%,'
        '%uzenet%,%level%,%bizalmas%,%cimzett%,%felado%,%tilos%,%kulso%,%mellekl%}'::text[];
    max_courtesy_clauses CONSTANT integer := 6;
    folded CONSTANT text := ticketsearch.fold_text(sentence);
    clauses text[];
    first_index integer := 1;
    last_index integer;
BEGIN
    IF ticketsearch.is_courtesy(sentence, folded) OR (
        length(sentence) >= min_disclaimer_length AND folded COLLATE "C" LIKE ANY (disclaimer_subjects) AND ticketsearch.count_disclaimer_cues(folded) >= 2
    ) THEN
        RETURN '';
    END IF;
    IF split_part(folded, ' ', 1) IN ('szia', 'sziasztok', 'hi', 'hello', 'hali') THEN  -- a greeting without a comma
        sentence := substr(sentence, strpos(sentence, ' ') + 1);
    END IF;
    clauses := ticketsearch.split_clauses(sentence);
    last_index := cardinality(clauses);
    IF last_index = 1 THEN
        RETURN sentence;
    END IF;
    WHILE first_index < least(last_index, max_courtesy_clauses) AND ticketsearch.is_courtesy(clauses[first_index]) LOOP
        first_index := first_index + 1;
    END LOOP;
    -- A trailing name belongs to the sign-off before it, so the clauses are tested together.
    FOR clause_index IN greatest(first_index + 1, last_index - max_courtesy_clauses)..last_index LOOP
        IF right(clauses[clause_index - 1], 2) = ', ' AND ticketsearch.is_courtesy(array_to_string(clauses[clause_index:], '')) THEN
            RETURN rtrim(array_to_string(clauses[first_index:clause_index - 1], ''), ', ') || '. ';
        END IF;
    END LOOP;
    RETURN array_to_string(clauses[first_index:], '');
END $$;
COMMENT ON FUNCTION clean_sentence IS 'A sentence without its leading and trailing courtesies. Empty for a courtesy or a disclaimer.';

CREATE FUNCTION is_contact_line(line text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN length(line) <= 120 AND fold_text(line) COLLATE "C" ~ (
    '(?:^|[ (|:])(?:\+|00|06)\d[\d ()/-]{7,}\d|^(?:tel\w*|mobil\w*|phone|cell|fax|ext|mellek|[tmp])\M\W{0,3}[\d(+]'
    || '|(?:^|\| *|^e-?mail\W*|^e: *)[\w.+-]+@[\w.-]+ *(?:$|\|)|^(?:web\W*)?www\.\S+$'
);
COMMENT ON FUNCTION is_contact_line IS 'Whether a line gives a phone number, a mail address or a web site, as signatures do.';

CREATE FUNCTION is_prose(line text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN NOT is_contact_line(line) AND (
    length(line) > 100
    OR line COLLATE "C" ~ '(?: [a-z\u00df-\u017f]+,?){4}|[a-z\u00df-\u017f] [a-z\u00df-\u017f]{4,}[.!?]$|[{};=]|0x'
    OR fold_text(line) COLLATE "C" ~ '^(?:p\.? ?s|u\.? ?i)\M|\m(?:nem|nincs|not|no|cannot|\w+n.t|errors?|fail\w*|hiba\w*|\w*exception)\M'
);
COMMENT ON FUNCTION is_prose IS 'Whether a line reads as a sentence or a log, which ends a signature.';

-- A sign-off or a name also occurs in the middle of a problem, so each needs a confirming line after it.
CREATE FUNCTION starts_signature(lines text[], has_preceding_text boolean) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    name_line CONSTANT text := '^' || ticketsearch.get_name_pattern() || '(?: +' || ticketsearch.get_name_pattern() || '){0,3} *(?:$|[|,(\u2013-])';
    first_line CONSTANT text COLLATE "C" := lines[1];
    folded CONSTANT text COLLATE "C" := ticketsearch.fold_text(first_line);
    line text;
BEGIN
    IF first_line = '--' THEN
        RETURN true;
    ELSIF folded ~ ('\m' || ticketsearch.get_sign_off_pattern() || '\M') AND ticketsearch.is_courtesy(first_line, folded) THEN
        RETURN NOT ticketsearch.is_filler(folded)
            OR coalesce((array_remove(lines, ''))[2] COLLATE "C" ~ name_line, false);
    ELSIF has_preceding_text AND strpos(first_line, ' ') > 0 AND first_line ~ name_line THEN
        FOREACH line IN ARRAY lines LOOP
            IF ticketsearch.is_contact_line(line) THEN
                RETURN true;
            END IF;
            EXIT WHEN ticketsearch.is_prose(line);
        END LOOP;
    END IF;
    RETURN false;
END $$;
COMMENT ON FUNCTION starts_signature IS 'Whether a signature starts at the first of lines, which are trimmed.';

CREATE FUNCTION is_header_line(folded text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (
    strpos(left(folded, 16), ':') > 0 OR right(folded, 1) = ':' OR left(folded, 1) IN ('-', '_')
    OR (octet_length(folded) < 50 AND folded COLLATE "C" LIKE ANY ('{sent %,get %,%kuldve,%message,%uzenet,%level}'))
) AND folded COLLATE "C" ~ (
    '^(?:from|to|cc|bcc|sent|date|reply-to|importance|attachments|felado|cimzett|masolat\w*|(?:el)?kuldve|datum|fontossag|mellekletek) ?:'
    || '|^[-_ ]*(?:original message|(?:begin )?forwarded message|(?:eredeti|tovabbitott) (?:uzenet|level))[-_: ]*$|^_{8,}$|^\[(?:cid|image):[^]]*\]$'
    || '|\d.*\m(?:wrote|irta) ?:$|\mirta \(idopont|^(?:sent from|get outlook for) [\w ]{1,30}$|^[\w -]{1,30}r[oe]l (?:el)?kuldve$'
);
COMMENT ON FUNCTION is_header_line IS 'Whether a folded line is a mail header, the start of a quoted mail, an inline image, or a mail client''s footer.';

CREATE FUNCTION remove_subject_prefixes(line text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(
    line COLLATE "C",
    '^(?:(?:subject|t[a\u00e1\u00c1]rgy|re|fwd?|aw|wg|v[a\u00e1\u00c1]|tov)(?:\[\d+\])? ?: *|\[(?:ext|external|k\S+ls\S+)\] *'
    '|\((?:no subject|nincs t\Srgy)\))+',
    '', 'i'
);
COMMENT ON FUNCTION remove_subject_prefixes IS 'A subject without RE:, FW: and their like.';

CREATE FUNCTION clean_form_line(line text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    max_label_length CONSTANT integer := 50;
    max_heading_length CONSTANT integer := 30;
    label CONSTANT text COLLATE "C" := ticketsearch.fold_text(left(line, strpos(left(line, max_label_length), ':')));
BEGIN
    RETURN CASE
        WHEN label = '' THEN CASE
            WHEN length(line) <= max_heading_length AND split_part(ticketsearch.fold_text(line), ' ', -1) IN ('form', 'urlap') THEN '' ELSE line
        END
        WHEN label ~ '\m(?:describe|description|details|summary|leiras\w*|irja le|reszlet\w*)\M' THEN ltrim(substr(line, strpos(line, ':') + 1))
        WHEN label ~ ('^(?:(?:full |your |user ?)?name|nev|(?:bejelento|igenylo|felhasznalo)(?: neve)?|requester|reporter|caller):$'
            || '|\m(?:department|location|priority|urgency|phone number|osztaly|egyseg|telephely|helyszin|prioritas|surgosseg|telefonszam):$'
            || '|^(?:site|building|floor|room|office|epulet|emelet|szoba|iroda):$|\m(?:users|people) affected|affected (?:users|people)|erintett\w* (?:\w+ )?szama')
            THEN ''
        WHEN lower(btrim(substr(line, strpos(line, ':') + 1), ' .')) IN ('yes', 'no', 'igen', 'nem', 'n/a', '-') THEN ''
        ELSE line
    END;
END $$;
COMMENT ON FUNCTION clean_form_line IS 'A form''s line without the label of a description. Empty for its heading, a checkbox or a field about the requester.';

CREATE FUNCTION apply_mail_rules(content text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    signature_lookahead CONSTANT integer := 6;
    max_signature_lines CONSTANT integer := 15;
    max_signature_start_length CONSTANT integer := 80;
    max_header_length CONSTANT integer := 200;
    min_form_fields CONSTANT integer := 3;
    lines CONSTANT text[] := ARRAY(
        SELECT rtrim(ltrim(part, E'> \t\u00a0'), E' \t\r\u00a0') FROM string_to_table(content, E'\n') AS part
    );
    is_form CONSTANT boolean := cardinality(string_to_array(content, ': ')) > min_form_fields AND cardinality(lines) >= min_form_fields;
    signature_lines_left integer := 0;
    is_after_signature boolean := false;
    is_in_disclaimer boolean := false;  -- a hard-wrapped one continues on the next line
    line text;
    folded text;
    cleaned_line text;
    sentence text;
    kept_lines text[] := '{}';
    is_changed boolean := false;
BEGIN
    FOR line_index IN 1..cardinality(lines) LOOP
        line := lines[line_index];
        cleaned_line := '';
        IF line = '' THEN
            is_in_disclaimer := false;
            CONTINUE;
        END IF;
        folded := ticketsearch.fold_text(left(line, max_header_length));
        IF ticketsearch.is_header_line(folded) AND line_index < cardinality(lines) + (kept_lines <> '{}')::int THEN
            signature_lines_left := 0;
            is_after_signature := false;
            is_in_disclaimer := false;
        ELSIF is_in_disclaimer OR (is_after_signature AND ticketsearch.count_disclaimer_cues(ticketsearch.fold_text(line)) > 0) THEN
            is_in_disclaimer := length(line) > 50 AND right(line, 1) NOT IN ('.', '!');
        ELSIF signature_lines_left > 0 AND NOT ticketsearch.is_prose(line) THEN
            signature_lines_left := signature_lines_left - 1;
        ELSIF length(line) <= max_signature_start_length AND line_index < cardinality(lines)
            AND ticketsearch.starts_signature(lines[line_index:line_index + signature_lookahead], line_index > 1) THEN
            signature_lines_left := max_signature_lines;
            is_after_signature := true;
        ELSE
            signature_lines_left := 0;
            IF strpos(left(line, 12), ':') > 0 OR left(line, 1) IN ('[', '(') THEN
                line := ticketsearch.remove_subject_prefixes(line);
            END IF;
            IF is_form THEN
                line := ticketsearch.clean_form_line(line);
            END IF;
            FOREACH sentence IN ARRAY ticketsearch.split_sentences(line) LOOP
                cleaned_line := cleaned_line || ticketsearch.clean_sentence(sentence);
            END LOOP;
        END IF;
        is_changed := is_changed OR cleaned_line <> lines[line_index];
        IF cleaned_line <> '' THEN
            kept_lines := kept_lines || rtrim(cleaned_line);
        END IF;
    END LOOP;
    RETURN CASE WHEN is_changed THEN array_to_string(kept_lines, E'\n') ELSE content END;
END $$;
COMMENT ON FUNCTION apply_mail_rules IS
    'Removes headers, greetings, pleas, signatures, disclaimers and banners, from quoted mails too. The result may be empty.';
