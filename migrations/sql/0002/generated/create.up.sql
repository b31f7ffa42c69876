-- Generated from migrations/schema by `python -m migrations.generate`. Do not edit.

COMMENT ON TABLE tickets IS 'Helpdesk tickets. A trigger maintains keywords and embeddings for every kind of write.';

COMMENT ON COLUMN tickets.attributes IS 'All other fields, as a JSON object; searches can filter by it.';

COMMENT ON TABLE models IS 'Embedding models. Searches use the active one; workers maintain vectors for all.';

COMMENT ON COLUMN models.sample_size IS 'The number of vectors at the last calibration, counted up to 2,000.';

COMMENT ON COLUMN models.cosine_stddev IS 'Standard deviation of the cosine between unrelated tickets.';

COMMENT ON COLUMN models.mean_cosine IS 'Mean cosine between unrelated tickets.';

COMMENT ON COLUMN models.language_midpoint IS 'The projection on language_axis that is midway between the two languages.';

COMMENT ON COLUMN models.revision IS 'The Hugging Face commit that every process loads.';

COMMENT ON COLUMN models.endpoint IS 'The base URL of a hosted model. Texts are sent nowhere else.';

COMMENT ON COLUMN models.probe IS 'The start of a fixed text''s query and document vectors, as float16. It detects changed weights.';

COMMENT ON COLUMN models.lsh_center IS 'The centroid when the LSH index was built. Null without that index.';

COMMENT ON COLUMN models.is_lsh_ready IS 'Whether lsh_hashes has every vector of this model, so that searches use it.';

COMMENT ON TABLE embeddings IS 'One row for each ticket and model. A row with a queued_at is in the queue.';

COMMENT ON COLUMN embeddings.embedding IS 'A unit vector. Set to null when the title or description changes.';

COMMENT ON COLUMN embeddings.is_supplied IS 'Whether a caller gave the vector, which is then never replaced by a worker. Null if unknown.';

COMMENT ON COLUMN embeddings.digest IS 'compute_text_digest() of the ticket''s title and description.';

COMMENT ON COLUMN embeddings.due_at IS 'When a worker may next claim the row. Null once embedded or set aside.';

COMMENT ON VIEW queue IS 'Tickets that are queued for embedding, and those set aside after repeated failures.';

COMMENT ON TABLE lsh_hashes IS 'The optional LSH index: one row for each vector of a model that has an lsh_center.';

COMMENT ON COLUMN lsh_hashes.hash IS 'compute_lsh_hash() of the vector.';

COMMENT ON COLUMN keywords.terms IS 'The index keys: high-weight terms, the other terms negated, and the category.';

COMMENT ON COLUMN keywords.problem_digest IS 'A hash of build_embedding_text(), which changes with the boilerplate.';

COMMENT ON COLUMN keywords.fix_stems IS 'Hashed word stems of the fix; null if the resolution does not say what was done.';

COMMENT ON COLUMN keywords.fix_reference IS 'The id that the resolution refers to, as in "Duplicate of HD-12".';

COMMENT ON COLUMN keywords.is_hungarian IS 'False for English; null if the language is undetermined.';

COMMENT ON TABLE term_statistics IS 'Document frequencies of the terms in two or more tickets. Shared by all readers; may be stale.';

COMMENT ON COLUMN term_statistics.high_weight_count IS 'The number of tickets in which the term has a high weight.';

COMMENT ON TABLE spellings IS 'The most frequent accents of word prefixes, by hash; contains no letters. Shared by all readers.';

COMMENT ON TABLE boilerplate IS 'Hashes of the text that the collection shows to be boilerplate; list_boilerplate() shows the text. Shared by all readers.';

COMMENT ON COLUMN boilerplate.kind IS 'sentence, lead-in (a label or opening clause), field (a label with its value) or closing note.';

COMMENT ON TABLE boilerplate_patterns IS 'A DBA''s regular expressions for text to leave out of searches. Case is ignored; ^ and $ match at each line.';

COMMENT ON COLUMN collection.reindex_after IS 'The ticket id after which changed boilerplate is yet to be applied; null if it is applied.';

COMMENT ON COLUMN collection.unlearned_count IS 'The number of tickets written since a refresh last learned boilerplate.';

COMMENT ON COLUMN collection.sample_checksum IS 'A hash of the sample that boilerplate was last learned from, and of the result.';

COMMENT ON COLUMN collection.change_count IS 'count_ticket_changes() at that time.';

COMMENT ON TABLE ranking IS 'One row: the weights of hybrid search, and the ef_search of HNSW.';

COMMENT ON COLUMN ranking.ef_search IS 'If null, it grows with the collection: 40 at least, 63 at 100,000 tickets, 200 at a million.';

COMMENT ON TABLE queries IS 'Queries that have labels. A query is deleted with its last label, and with the ticket of its ticket_id.';

COMMENT ON COLUMN queries.text_hash IS 'hash_query_text(text). Null, like terms and weights, until index_query() has run.';

COMMENT ON TABLE query_embeddings IS 'The unit vector of a stored query under each model. Workers add the missing ones.';

COMMENT ON COLUMN query_embeddings.signature IS 'The vector''s sign bits, whose Hamming distance approximates the angle.';

COMMENT ON TABLE labels IS 'Each judge''s vote on whether a ticket helps with a query. A null relevance is pending judgement.';

COMMENT ON COLUMN labels.pooled IS 'Whether the pair was listed for labelling. It is pending again when its last vote is withdrawn.';

COMMENT ON COLUMN labels.leased_by IS 'The labeller who is shown this pending pair. Others skip it until leased_until.';

COMMENT ON TABLE import_mappings IS 'Import options, reused for files with the same headers.';

COMMENT ON TABLE embedding_requests IS 'Queries from request_embedding(). It has no policy, so only its functions can read it.';

COMMENT ON COLUMN embedding_requests.query IS 'Set to null when a worker takes the request.';

COMMENT ON TABLE removals IS 'Deleted tickets and redactions, which imports must not undo. Contains no ticket text.';

COMMENT ON COLUMN removals.deleted_at IS 'When the ticket was last deleted. Ignored while a ticket has this id.';

COMMENT ON COLUMN removals.created_at IS 'That of the deleted ticket, to tell it from another ticket with the same id.';

COMMENT ON COLUMN removals.phrase_checksums IS 'For each edit of a field, compute_phrase_checksum() of one phrase that it removed.';

COMMENT ON TYPE hit IS 'A ticket that search() or similar() found, with the components of its score.';

COMMENT ON COLUMN hit.score IS 'The sort key; not a probability. Hybrid: cosine + bonuses - penalties.';

COMMENT ON COLUMN hit.keyword_match IS 'BM25 as a fraction of the query''s maximum, from 0 to 1.';

COMMENT ON COLUMN hit.keyword_bonus IS 'The contribution of keyword_match to a hybrid score.';

COMMENT ON COLUMN hit.age_penalty IS 'The deduction from a hybrid score for the ticket''s age.';

COMMENT ON COLUMN hit.strong IS 'Whether the ticket is significantly closer to the query than unrelated tickets are.';

COMMENT ON COLUMN hit.language_bonus IS 'Compensation for the keywords that a ticket in the other language cannot match.';

COMMENT ON COLUMN hit.has_fix IS 'Whether the resolution says what was done.';

COMMENT ON COLUMN hit.same_fix_ids IS 'With distinct_fixes, the other matching tickets with this fix; otherwise empty.';

COMMENT ON COLUMN hit.fix_penalty IS 'The deduction that puts a ticket without a fix below the relevant ones that have one.';

COMMENT ON COLUMN hit.duplicate_bonus IS 'What raises a ticket to the score of a match that was closed as its duplicate.';

COMMENT ON COLUMN hit.vote_bonus IS 'The contribution of the votes on this ticket for similar queries; negative if they are against it.';

CREATE FUNCTION check_privilege(table_name text, privilege text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), table_name, privilege) THEN
        RAISE 'permission denied: this needs % on %', privilege, table_name USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;

COMMENT ON FUNCTION check_privilege IS 'Raises unless the caller of a SECURITY DEFINER function has privilege on table_name.';

CREATE FUNCTION check_trigger_table(table_schema name) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF table_schema <> 'ticketsearch' THEN
        RAISE 'permission denied: this trigger function is only for tables in the schema ticketsearch'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;

COMMENT ON FUNCTION check_trigger_table IS 'Raises if a SECURITY DEFINER trigger function is attached to a table of another schema.';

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

CREATE FUNCTION build_vocabulary(words text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN jsonb_object(regexp_split_to_array(words COLLATE "C", '\s+'), regexp_split_to_array(words COLLATE "C", '\s+'));

COMMENT ON FUNCTION build_vocabulary IS 'A vocabulary of the words, which whitespace separates.';

CREATE FUNCTION is_in_vocabulary(word text, vocabulary jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN vocabulary ? word OR (octet_length(word) >= 4 AND vocabulary ?| ARRAY[
    left(word, 4) || '*', left(word, 5) || '*', left(word, 6) || '*', left(word, 7) || '*', left(word, 8) || '*', left(word, 9) || '*'
]);

COMMENT ON FUNCTION is_in_vocabulary IS 'Whether a folded word, or a stem of it, is in a vocabulary.';

CREATE FUNCTION get_filler_vocabulary() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN build_vocabulary(
    -- Function words. Negations are absent, since they state a problem.
    'a an the and or but so as at by for from in into of on to with about if that this these it its there here '
    'i me my we us our you your he she they them their am is are was were be been being do does did have has had having '
    'can could would should will may might d ll m re s ve get got getting just also very much so really some any '
    'someone anyone somebody anybody something all everyone what when how who which again still too one up out '
    'az egy es is de vagy hogy ha mert mint meg mar csak akkor ez ezt azt ezzel azzal ebben abban ezert azert erre arra '
    'ezen ennek annak ehhez ahhoz olyan ilyen itt ott en mi te ti on onok onokhoz onoknek onoket nekem nekunk nektek '
    'hozzatok toletek titeket van vannak volt lenne lett lesz legyen legy legyetek lennetek fel ki be le el ra e '
    'valaki valami mindenki mindenkinek nagyon kis kicsit megint ismet mikor mit hogyan szamara reszere '
    -- Greetings, thanks and sign-offs.
    'hi hello hey dear good morning afternoon evening day greetings sir madam team folks guys colleague* support '
    'helpdesk servicedesk desk thank* thx tks cheers regards kind kindly best warm yours sincerely faithfully wishes advance '
    'appreciat* many great nice lovely week weekend finds hope well sorry bother* apolog* '
    'szia sziasztok szervusz* hali hello helo udv udvo* kedves tisztelt jo reggelt napot estet kivan* kolleg* csapat '
    'holgyem uram cimzett informati* rendszerg* ugyfelszo* koszi koszon* kosz koszike halas halaval elore szepen szep '
    'remelem jol vagytok hetveget tisztelet* tovabbi barati elnezes* bocs bocsi bocsanat* zavar* '
    -- Requests, and lead-ins to a problem.
    'please pls plz help assist* advise advice need needed want wanted like look check let know tell write writing '
    'ask asking contact contacting reach reaching report reporting inform notice* seem seems wonder* experienc* facing take '
    'raise flag heads attention bring grateful whether hoping patience convenience earliest '
    'chance possible soon asap urgent* important quick forward hearing below above see attached follow* fyi '
    'unfortun* issue issues problem* question* request* incident ticket error bug trouble untitled new other '
    'kerem kerjuk kerlek kerek kerunk kerni kerne* kerem keres kerest keressel keresem kereset keresemet keresuket '
    'megkeres* jelenteni jelentem tudatom lehet lehetne amint miatt helyzet sajnalat* figyelmet figyelmuket turelm* '
    'kerdes* kerdez* segit* szeret* tudna* tudtok tudsz '
    'idotok idod idejuk raer* apro neveben '
    'tud szives* szivesked* nezz* nezd nezni ranez* megnez* utananez* fordul* irok irta jelez* jelzem tajekozt* ertesitem '
    'intezked* valaszat valaszukat valaszotokat varom visszajel* mielobb* mihamarab* surgos* fontos sajnos tapasztal* eszrev* vettem eszre '
    'alabb* lent lenti lentebb fent fenti lasd csatolva csatoltan csatolom mellekel* tovabbitom kovetkez* kapcsolatban ugyben ugy '
    'hiba hibat hibam hibaval hibabejel* hibajel* hibajegy* bejelente* bejelento* gond gondom gonddal baj igeny* jegy '
    'egyeb uj '
    -- When it began.
    'today yesterday since now ma mai tegnap reggel delelott delutan ota most'
);

COMMENT ON FUNCTION get_filler_vocabulary IS 'Hungarian and English function words, courtesies and generic helpdesk words.';

CREATE FUNCTION is_filler(folded text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    max_length CONSTANT integer := 250;
    first_word CONSTANT text := split_part(folded, ' ', 1);
    has_word boolean := false;
    word text;
BEGIN
    -- Most sentences fail on their first word, which is cheaper to test than to split the text.
    IF octet_length(folded) > max_length OR (
        first_word <> '' AND ltrim(first_word, 'abcdefghijklmnopqrstuvwxyz') = ''
        AND NOT ticketsearch.is_in_vocabulary(first_word, ticketsearch.get_filler_vocabulary())
    ) THEN
        RETURN false;
    END IF;
    FOREACH word IN ARRAY array_remove(ticketsearch.split_words(folded), '') LOOP
        IF NOT ticketsearch.is_in_vocabulary(word, ticketsearch.get_filler_vocabulary()) THEN
            RETURN false;
        END IF;
        has_word := true;
    END LOOP;
    RETURN has_word;
END $$;

COMMENT ON FUNCTION is_filler IS 'Whether folded text has words, and all are filler.';

CREATE FUNCTION remove_filler_words(content text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN coalesce((
    SELECT string_agg(word, ' ' ORDER BY word_index)
    FROM string_to_table(content, ' ') WITH ORDINALITY AS words (word, word_index)
    WHERE word <> '' AND NOT is_filler(fold_text(word))
), content);

COMMENT ON FUNCTION remove_filler_words IS 'The text without its filler words, unless it has no others.';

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

CREATE FUNCTION get_secret_label_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(?:(?:\m[a-z]*|_)(?:pass(?:word|wd|phrase|code)|pwd|jelsz[oóÓa][a-záéÁÉ]*|token(?:je|t)?|secret)'
    '|(?:\m|_)(?:pw|psk|pass(?=[:=])|p(?:in|uk)(?:[ -]?(?:code|k[oóÓ]d[a-záÁ]*))?'
    '|(?:api|access|secret|account|recovery|backup|licen[cs]e|product|shared|security|wi-?fi)[ _-]?(?:key|code)'
    '|(?:api|licenc|term[eéÉ]k|wi-?fi|titkos|biztons[aáÁ]gi|helyre[aáÁ]ll[iíÍ]t[a-záóÁÓ]*)[ -]?(?:kulcs|k[oóÓ]d)[a-záÁ]*))';

COMMENT ON FUNCTION get_secret_label_pattern IS 'A case-insensitive regular expression for the words that introduce a secret.';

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

CREATE FUNCTION to_plain_text(content text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN mask_secrets(strip_markup(content));

COMMENT ON FUNCTION to_plain_text IS 'Stored text without markup and secrets.';

CREATE FUNCTION has_word(content text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ascii(content) BETWEEN ascii('A') AND ascii('Z') OR content COLLATE "C" ~ '[A-Za-z0-9\u00c0-\u1fff\u3040-\ud7ff]';

COMMENT ON FUNCTION has_word IS 'Whether content has a letter or a digit.';

CREATE FUNCTION get_cleaning_limit() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 6000;

COMMENT ON FUNCTION get_cleaning_limit IS 'The number of leading characters of a text that are searched for boilerplate.';

CREATE FUNCTION get_lead_in(sentence text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(left(sentence, coalesce(
    nullif(strpos(left(sentence, 80), ': '), 0) + 1,
    nullif(strpos(left(sentence, 120), ' hogy '), 0) + 5,
    nullif(strpos(left(sentence, 120), ' that '), 0) + 5,
    nullif(strpos(left(sentence, 80), ', '), 0) + 1,
    0
)), '');

COMMENT ON FUNCTION get_lead_in IS 'The form label or the opening clause of a sentence, with its delimiter; null if there is none.';

CREATE FUNCTION is_field_label(lead_in text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN right(lead_in, 2) = ': ' AND lower(lead_in COLLATE "C") !~ 'err|hib|code|k\S{1,2}d\M|exception|probl|message|zenet';

COMMENT ON FUNCTION is_field_label IS 'Whether a lead-in is a form label whose values may be boilerplate, which an error''s never are.';

CREATE FUNCTION hash_segment(segment text, ignore_digits boolean DEFAULT false) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hashtextextended(btrim(fold_text(
    CASE WHEN ignore_digits THEN translate(segment, '0123456789', '') ELSE segment END
), E' \t\r.,!?*#-') COLLATE "C", 0);

COMMENT ON FUNCTION hash_segment IS 'The key of a sentence or a lead-in in the table boilerplate; ignores case, accents and outer punctuation.';

CREATE FUNCTION split_segments(content text)
RETURNS TABLE (line_index bigint, sentence_index bigint, sentence text, lead_in text, sentence_hash bigint, lead_in_hash bigint)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 20
BEGIN ATOMIC
    SELECT line_index, sentence_index, sentence, lead_in,
        hash_segment(sentence, lead_in IS NOT NULL AND is_field_label(lead_in)), hash_segment(lead_in)
    FROM (
        SELECT line_index, sentence_index, sentence, get_lead_in(sentence) AS lead_in
        FROM string_to_table(content, E'\n') WITH ORDINALITY AS lines (line, line_index),
            unnest(split_sentences(line)) WITH ORDINALITY AS sentences (sentence, sentence_index)
        WHERE has_word(sentence)
        OFFSET 0  -- computes each lead-in once
    ) AS sentences;
END;

COMMENT ON FUNCTION split_segments IS 'The sentences of a text that have a letter or digit, with their lead-ins and the hashes of both.';

CREATE FUNCTION remove_learned_boilerplate(content text, may_be_form boolean) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- A longer value is kept, even in a field that usually has short ones.
    max_value_length CONSTANT integer := 30;
    segment record;
    dropped_line_index bigint;
    previous_line_index bigint;
    result text := '';
    is_changed boolean := false;
BEGIN
    FOR segment IN
        SELECT s.*, EXISTS (SELECT 1 FROM boilerplate AS b WHERE b.hash = s.sentence_hash AND b.kind = 'sentence') AS is_boilerplate,
            -- 'field' sorts before 'lead-in'.
            (SELECT min(b.kind) FROM boilerplate AS b WHERE b.hash = s.lead_in_hash AND b.kind IN ('field', 'lead-in')
                AND (may_be_form OR right(s.lead_in, 2) <> ': ')) AS lead_in_kind
        FROM split_segments(content) AS s
    LOOP
        is_changed := is_changed OR segment.is_boilerplate OR segment.lead_in_kind IS NOT NULL;
        IF segment.lead_in_kind = 'field' AND segment.sentence_index = 1
            AND length(segment.sentence) - length(segment.lead_in) <= max_value_length THEN
            dropped_line_index := segment.line_index;
        END IF;
        CONTINUE WHEN segment.is_boilerplate OR (
            segment.line_index = dropped_line_index AND (segment.sentence_index = 1 OR length(segment.sentence) <= max_value_length)
        );
        result := CASE WHEN segment.line_index > previous_line_index THEN rtrim(result) || E'\n' ELSE result END
            || CASE WHEN segment.lead_in_kind IS NULL THEN segment.sentence ELSE substr(segment.sentence, length(segment.lead_in) + 1) END;
        previous_line_index := segment.line_index;
    END LOOP;
    RETURN CASE WHEN is_changed THEN btrim(result, E' \n') ELSE content END;
END $$;

COMMENT ON FUNCTION remove_learned_boilerplate IS 'Removes the sentences, lead-ins and form fields that the table boilerplate lists.';

CREATE FUNCTION remove_wrapping(content text) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    expression text;
BEGIN
    FOR expression IN SELECT pattern FROM ticketsearch.boilerplate_patterns ORDER BY pattern LOOP
        content := regexp_replace(content, expression, '', 'gin');
    END LOOP;
    RETURN ticketsearch.apply_mail_rules(content);
END $$;

COMMENT ON FUNCTION remove_wrapping IS 'Removes what the table boilerplate_patterns and the mail rules match.';

CREATE FUNCTION clean_problem(plain_title text, plain_description text, OUT title text, OUT description text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_title_length CONSTANT integer := 200;
    unwrapped_title CONSTANT text := remove_wrapping(left(coalesce(plain_title, ''), get_cleaning_limit()));
    unwrapped_description CONSTANT text := remove_wrapping(left(coalesce(plain_description, ''), get_cleaning_limit()));
    first_line text;
BEGIN
    -- In a single line, "Printer: ..." is a topic and no form label.
    title := remove_learned_boilerplate(unwrapped_title, false);
    description := remove_learned_boilerplate(unwrapped_description, coalesce(strpos(plain_description, E'\n') > 0, false));
    -- If a step would leave no text, its input stands.
    IF NOT has_word(title || description) THEN
        title := unwrapped_title;
        description := unwrapped_description;
    END IF;
    IF NOT has_word(title || description) THEN
        title := coalesce(plain_title, '');
        description := coalesce(plain_description, '');
        RETURN;
    END IF;
    title := concat(title, substr(plain_title, get_cleaning_limit() + 1));
    description := concat(description, substr(plain_description, get_cleaning_limit() + 1));
    first_line := split_part(left(description, max_title_length + 1), E'\n', 1);
    -- A first line replaces a generic title, and a copy of the title adds nothing. The sentence that is left of
    -- a mail gets the form of a title, since a model finds texts more alike if both end with a full stop.
    IF length(first_line) BETWEEN 1 AND max_title_length AND (CASE
        WHEN title = '' THEN plain_title <> '' OR description <> plain_description
        ELSE hash_segment(left(title, max_title_length)) = hash_segment(first_line)
    END) THEN
        title := upper(left(first_line, 1) COLLATE "default") || rtrim(substr(first_line, 2), '. ');
        description := substr(description, length(first_line) + 2);
    END IF;
END $$;

COMMENT ON FUNCTION clean_problem IS 'The outputs of to_plain_text() for a title and a description, without boilerplate.';

CREATE FUNCTION extract_problem(raw_title text, raw_description text, OUT title text, OUT description text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    SELECT * INTO title, description FROM clean_problem(to_plain_text(raw_title), to_plain_text(raw_description));
END $$;

COMMENT ON FUNCTION extract_problem IS 'A ticket''s title and description as they are searched. They are not both empty.';

CREATE FUNCTION join_problem(title text, description text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN left(array_to_string(ARRAY[nullif(title, ''), nullif(description, '')], E'\n'), 20000);

COMMENT ON FUNCTION join_problem IS 'The output of extract_problem() as one text.';

CREATE FUNCTION get_closing_vocabulary() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN build_vocabulary(
    'no not none n na nothing without longer more any ok okay fine yes done fix fixed resol* solved solution close closed closing '
    'complete completed finished handled sorted work works worked working dupe dup duplicat* same auto automatic* '
    'user users customer client requester reporter caller confirm* verif* validated tested per via phone call called chat '
    'discuss* spoke talked person onsite site remotely response respond* reply replied answer feedback inactiv* days '
    'after due itself own self cancel* withdrawn rejected invalid obsolete reproduc* unable cannot t won wont marked marking '
    'case state status changed cleared updated normal alert alarm trigger event recover* monitor* system action taken required necessary '
    'reopen* persist* further feel free else questions rate survey satisf* glad happy welcome everything expected '
    'nem nincs sem semmi oke oks rendben rendbe kesz keszen elkeszult megold* javit* kijavit* megjav* elharit* elintez* intez* '
    'megtort* teljesit* elvegez* vegrehaj* rendez* lezar* zarom zarva zarjuk zarhato mukod* megy megvan sikeres* sikerult '
    'duplikal* duplikat* duplum ugyanaz azonos automatik* felhasznalo felhasznaloval felhasznalot ugyfel ugyfellel '
    'telefonon telefonos szemelyes* szoban helyszinen tavolrol megbeszel* egyeztet* beszelt* igazol* ellenoriz* tesztel* '
    'valasz valaszolt reagalt jelentkez* erkezett napig napja napon nap munkanap* utan miatt alapjan szerint hianyaban '
    'magatol megszunt helyreall* aktualis okafogy* visszavon* elutasit* reproduka* teendo* riasztas rendszer rendszert '
    'jegyet hibajegy* elegedett* ertekel* kerdoiv* toltse minden mindent '
    -- Completion, or no action required.
    'x nff ld pipa looks looking seem* appear* dealt care actioned attended addressed fulfilled processed went gone away disappeared '
    'say says said told fault faults found find nobody happen* occur* recur* anymore again outdated stale old bulk closure cleanup expired '
    'tickets service sla business week weeks hours timed raised opened logged created mistake accident* test scope irrelevant relevant applicable '
    'megcsinal* csinal* megnez* atnez* megvizsg* vizsgal* kivizsg* targytalan visszaig* intezve kezelve feldolgoz* helyrehoz* megjavult '
    'talal* tapasztal* eszlel* jott elo elofordul* ujra ismetlod* azota tobbe mondja mondta jelezte megerosit* szukseges kell igenyel '
    'teves* veletlen* nyitott teszt regi tomeges takaritas lejart hatarido hataskor* altal '
    -- Contact with the requester, and its channel.
    'advised informed notified explained walked showed helped visited emailed email mail message slack teamviewer anydesk remote '
    'through comment* note notes details history conversation attempt* several multiple unreachable unavailable left company employee '
    'tajekozt* ertesit* elmagyaraz* megmutat* hivtam hivtuk felhiv* hivas* kerestem kerestuk tobbszor* ertem ertuk elerni elerhetetlen '
    'valaszol* mailben emailben levelben levelezes chaten teamsen teamview* anydesk* tavoli helyben helyszin* kint voltam voltunk '
    'odament* kiment* lement* felment* beleptem megjegyz* komment* reszletek* '
    -- Escalation, or pending work.
    'passed escalat* transferred forwarded referred reassigned assigned handed second third line level tier vendor supplier developer* '
    'try retry should progress pending waiting watch* '
    'atadva atadtam atadtuk tovabbit* atiranyit* eszkalal* fejleszto* szallito* illetekes* szint* '
    'probal* kiprobal* jelezze jelezd szolj* figyel* folyamatban varunk '
    -- Times, persons and qualifiers.
    'meanwhile meantime overnight earlier later already finally apparently probably hopefully two three few over another offline job '
    'figured himself herself themselves engineer technician manager covered abandoned voicemail monday tuesday wednesday thursday friday '
    'idokozben kozben vegul majd kesobb korabban mostanra szerencsere elvileg szerintem szerinte remelhet* allitolag hibatlan* '
    'nalam nalunk nala neki vele sajat maga egyutt kozosen masik dupla duplan kezel* kert keresere modositas* helyrejott megszun* '
    'szabadsag* dolgozik kulsos ceg hetfo* kedd kedden szerda* csutortok* pentek*'
);

COMMENT ON FUNCTION get_closing_vocabulary IS 'Words that say that a ticket was closed, by whom or through which channel, but not how it was fixed.';

CREATE FUNCTION get_action_stems() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{
    "resta": "restart", "reboo": "restart", "ujrai": "restart", "reins": "reinstall", "ujrat": "reinstall",
    "insta": "install", "telep": "install", "unins": "remove", "remov": "remove", "delet": "remove", "clear": "remove",
    "torol": "remove", "torle": "remove", "tavol": "remove", "urit": "remove", "repla": "replace", "swapp": "replace", "cser": "replace",
    "updat": "update", "upgra": "update", "friss": "update", "reset": "reset", "unloc": "unlock", "oldv": "unlock", "oldo": "unlock",
    "enabl": "enable", "enged": "enable", "bekap": "enable", "disab": "disable", "tilt": "disable", "kikap": "disable",
    "added": "add", "hozza": "add", "renew": "renew", "megu": "renew", "incre": "raise", "raise": "raise", "novel": "raise", "emel": "raise",
    "lower": "lower", "reduc": "lower", "csokk": "lower", "downg": "downgrade"
}'::jsonb;

COMMENT ON FUNCTION get_action_stems IS 'Maps stems of Hungarian and English verbs of repair, of four or five letters, to an action.';

CREATE FUNCTION extract_stems(content text, max_stems integer) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    actions CONSTANT jsonb := ticketsearch.get_action_stems();
    word text;
    root text;
    action text;
    stem integer;
    stems integer[] := '{}';
BEGIN
    FOREACH word IN ARRAY ticketsearch.split_words(ticketsearch.fold_text(left(content, 20 * max_stems))) LOOP
        CONTINUE WHEN word = '' OR ticketsearch.is_in_vocabulary(word, ticketsearch.get_filler_vocabulary())
            OR word = ANY ('{ben,ban,bol,rol,nak,nek,val,vel,hoz,hez,ot,et,as,os,utan,after}');
        -- Hungarian verbal prefixes are optional: "cserélve" and "kicseréltem" are one verb.
        root := regexp_replace(word COLLATE "C", '^(?:meg|fel|ki|be|le|el|at)(?=[a-z]{5})', '');
        action := coalesce(actions ->> left(word, 5), actions ->> left(word, 4), actions ->> left(root, 5), actions ->> left(root, 4));
        stem := (hashtext(coalesce(action, CASE WHEN word COLLATE "C" ~ '[0-9]' THEN word ELSE left(root, 5) END) COLLATE "C") & 1073741823) + 1;
        stem := CASE WHEN action IS NULL THEN stem ELSE -stem END;
        IF stem <> ALL (stems) THEN
            stems := stems || stem;
            EXIT WHEN cardinality(stems) = max_stems;
        END IF;
    END LOOP;
    RETURN stems;
END $$;

COMMENT ON FUNCTION extract_stems IS 'Hashes of the first max_stems distinct word stems that are not filler. Those of actions are negative.';

CREATE FUNCTION find_ticket_reference(resolution text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN translate(left(resolution, 300), '0123456789', '') <> left(resolution, 300) THEN nullif(array_to_string(regexp_match(
    remove_accents(left(resolution, 300)) COLLATE "C",
    '\m(?:dup(?:e|lic\w*|lik\w*|lum)?|see|same as|merged|tracked|refer|lasd|ld|ugyanaz|azonos|osszevon\w*)\M'
    '(?:[\s:.,(\[]+(?:of|to|in|into|with|also|ticket|issue|case|incident|mint|meg|az?|jegy\w*))*[\s:.,(\[]*#?([\w-]*\d[\w-]*)'
    '|([\w-]*\d[\w-]*)\s+(?:\w+\s+)?(?:duplik|duplum)',
    'i'
), ''), '') END;

COMMENT ON FUNCTION find_ticket_reference IS 'The ticket id in a resolution such as "Duplicate of HD-12" or "lásd HD-12"; else null.';

CREATE FUNCTION is_closing_note(sentence text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    folded CONSTANT text COLLATE "C" := ticketsearch.fold_text(sentence);
    word text;
BEGIN
    FOREACH word IN ARRAY ticketsearch.split_words(folded) LOOP
        -- A short number is a count of days, or part of a date.
        IF (length(word) > 4 OR ltrim(word, '0123456789') <> '')
            AND NOT ticketsearch.is_in_vocabulary(word, ticketsearch.get_closing_vocabulary())
            AND NOT ticketsearch.is_in_vocabulary(word, ticketsearch.get_filler_vocabulary()) THEN
            RETURN folded LIKE ANY ('{%clos%,%resol%,%lezar%,%reprodu%,%feel free%,%hesitate%,%bizalommal%,%batran%}') AND folded ~ (
                'auto\w*[ -](?:clos|resol|lezar)|(?:clos|resolv)\w* (?:automatically|(?:due to|for|after) .*(?:inactiv|no re|lack of))'
                || '|(?:cannot|can.t|could not|unable to|not) (?:be )?reproduc|nem (?:sikerult |tudtuk )?reprodukal'
                || '|(?:feel free|do not hesitate|don.t hesitate) to|(?:forduljon|keressen|keress) .*(?:bizalommal|batran)'
            );
        END IF;
    END LOOP;
    RETURN true;
END $$;

COMMENT ON FUNCTION is_closing_note IS 'Whether the rules take a sentence of a resolution for a polite or automatic note.';

CREATE FUNCTION extract_fix_sentences(resolution text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_length CONSTANT integer := 1000;
    content CONSTANT text := left(to_plain_text(left(resolution, 20 * max_length)), max_length);
    reference CONSTANT text := coalesce(find_ticket_reference(content), '');
BEGIN
    RETURN ARRAY(
        SELECT sentence FROM split_segments(remove_wrapping(replace(content, reference, ''))) WHERE NOT is_closing_note(sentence)
    );
END $$;

COMMENT ON FUNCTION extract_fix_sentences IS 'The sentences of a resolution that the rules take for a description of the fix.';

CREATE FUNCTION compute_fix_stems(resolution text) RETURNS integer[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_stems CONSTANT integer := 24;
BEGIN
    RETURN nullif(extract_stems((
        SELECT string_agg(sentence, ' ' ORDER BY sentence_index)
        FROM unnest(extract_fix_sentences(resolution)) WITH ORDINALITY AS sentences (sentence, sentence_index)
        WHERE NOT EXISTS (SELECT 1 FROM boilerplate AS b WHERE b.hash = hash_segment(sentence, true) AND b.kind = 'closing note')
    ), max_stems), '{}');
END $$;

COMMENT ON FUNCTION compute_fix_stems IS 'The value of keywords.fix_stems: null if the resolution does not say what was done.';

CREATE FUNCTION build_embedding_text(title text, description text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    problem record := ticketsearch.extract_problem(title, description);
BEGIN
    RETURN ticketsearch.join_problem(problem.title, problem.description);
END $$;

COMMENT ON FUNCTION build_embedding_text IS 'The model''s input for a ticket.';

CREATE FUNCTION compute_text_digest(title text, description text) RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
RETURN substr(sha256(convert_to(concat_ws(E'\n', nullif(title, ''), nullif(description, '')), 'UTF8')), 1, 8);

COMMENT ON FUNCTION compute_text_digest IS 'A hash of the text that a vector describes. A change invalidates the vector.';

CREATE FUNCTION compute_problem_digest(embedding_text text) RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
RETURN compute_text_digest(embedding_text, NULL);

COMMENT ON FUNCTION compute_problem_digest IS 'The value of keywords.problem_digest for an output of build_embedding_text().';

CREATE FUNCTION prepare_query(query text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN build_embedding_text(NULL, left(query, 200000));

COMMENT ON FUNCTION prepare_query IS 'The part of a query that is searched for: without markup, secrets and boilerplate.';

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

CREATE OR REPLACE FUNCTION restore_accents(query text) RETURNS text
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

CREATE FUNCTION get_glossary_source() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN
    -- Accounts and security.
    'password = jelszo jelszava; account = fiok; user = felhasznalo; login logon signin = belep bejelentkez; logout = kijelentkez kilep; '
    'forget forgot = elfelejt; expire expiry = lejar; lock = zarol; unlock = felold; permission rights = jogosultsag; '
    'access = hozzafer; denied = megtagad; authentic = hitelesit azonositas; factor = ketlepcsos ketfaktoros; certificate = tanusitvany; '
    'signature signing = alairas alairo; encrypt = titkosit; security secure = biztonsag; firewall = tuzfal; antivirus = virusirto; '
    'phishing = adathalasz; suspicious = gyanus; spam junk = levelszemet keretlen; block = letilt blokkol; group = csoport; '
    'administrator = rendszergazda; fingerprint = ujjlenyomat; card badge = kartya belepokartya; door = ajto; privacy = adatvedel maganszfer; '
    'employee colleague = munkatars dolgozo; licen = licenc; subscri = elofizet feliratkoz; '
    -- Hardware.
    'computer = szamitogep gep gepem gepet; laptop notebook = laptop notebook; workstation = munkaallomas; server = szerver kiszolgalo; '
    'device = eszkoz keszulek; screen display = kepernyo kijelzo monitor; keyboard = billentyu; mouse = eger; touchpad = erintotabla; '
    'battery = akkumulator akku aksi; charge charging = toltes tolto tolt; power = aram tapellatas energia; cable = kabel vezetek; '
    'dock = dokkolo; disk = lemez merevlemez; drive = meghajto; memory = memoria; processor cpu = processzor; storage = tarhely tarolo; '
    'projector = projektor kivetito; camera webcam = kamera webkamera; microphone = mikrofon; speaker = hangszoro; '
    'headset headphone = fejhallgato fulhallgato; sound audio = hang; volume = hangero; hear = hall; mute = nemit; phone = telefon; '
    'mobile = mobil; call = hivas; voicemail = hangposta; tablet = tablagep; reader = olvaso; barcode = vonalkod; button = gomb; '
    'fan = ventilator; overheat = meleg tulmeleg; brightness = fenyero; resolution = felbontas; flicker = villog vibral; '
    'print = nyomtat; printer = nyomtato; scan = szkennel beolvas lapolvas; toner cartridge ink = toner festek patron tinta; '
    'paper = papir; jam = elakad begyur; tray = talca; label = cimke; color colour = szin; faint faded = halvany; streak stripe = csik; '
    'sided duplex = ketoldalas; copier = fenymasolo; '
    -- Networks.
    'network = halozat; wireless wifi = wifi; connect = csatlakoz kapcsolod kapcsolat; disconnect = megszakad szakad ledob; '
    'remote = tavoli; home = otthon; office = iroda; share = megoszt kozos; address = cim cime cimet; signal = jel terero; '
    'browser = bongeszo; website = weboldal honlap; page = oldal; link = hivatkozas; download = letolt; upload = feltolt; '
    'sync = szinkron; cloud = felho; domain = tartomany; timeout = idotullepes; unreachable unavailable = elerhetetlen; '
    -- Mail and meetings.
    'mail email = level email; mailbox inbox = postafiok postalada; message = uzenet; send sent = kuld elkuld; receiv = fogad erkez; '
    'attach = mellekl csatol; sender = felado; recipient = cimzett; forward = tovabbit; reply = valasz; bounce = visszapattan; '
    'calendar = naptar; meeting = ertekezlet megbeszeles meeting; invit = meghivo; contact = nevjegy; room = terem targyalo; '
    'notification = ertesites; quota = kvota; archive = archiv; video = video; '
    -- Software and data.
    'software application app = szoftver alkalmazas program; driver = illesztoprogram; install = telepit; uninstall remove = eltavolit; '
    'update upgrade = frissit; version = verzio; setting config = beallit; default = alapertelmez; extension plugin addin = bovitmeny; '
    'file = fajl allomany; folder directory = mappa konyvtar; document = dokumentum; spreadsheet table = tablazat; template = sablon; '
    'database = adatbazis; data = adat; report = riport jelentes kimutatas; backup = mentes; restore recover = visszaallit helyreallit; '
    'trash recycle = lomtar kuka; window = ablak; desktop = asztal; icon = ikon; picture image photo = kep kepet kepek fenykep; '
    'font = betutipus betukeszlet; text = szoveg; character letter = karakter betu; language = nyelv; layout = kiosztas elrendezes; '
    'date = datum; clock = ora; timezone = idozona; cache = gyorsitotar; cookie = suti; service = szolgaltatas; job task = feladat; '
    'system = rendszer; space = hely; size = meret; shortcut = parancsikon gyorsbillentyu; background wallpaper = hatter; '
    'invoice = szamla; payroll = berszamfejt; accounting = konyvel; warehouse = raktar; order = rendeles; contract = szerzodes; '
    -- Actions.
    'open = megnyit nyilik nyit; close = bezar; start launch boot = indul elindul indit; restart reboot = ujraindit ujraindul; '
    'shutdown = leallit kikapcsol; sleep suspend = alvo felfuggeszt; save = elment menteni; delet = torol torles; copy = masol; '
    'paste = beilleszt; move = athelyez; rename = atnevez; search find = keres talal; edit = szerkeszt; create = letrehoz; '
    'add adding = hozzaad; chang = modosit valtoztat megvaltoz; replace = cserel kicserel; enable = bekapcsol engedelyez; load = betolt; '
    'click = kattint; type typing = gepel beir; play = lejatsz; record = felvetel rogzit; show = megjelen; hide hidden = elrejt rejtett; '
    -- Symptoms.
    'slow = lassu lassan belassul; freez frozen hang = lefagy; crash = osszeomlik; stuck = beragad megakad; stop = megall leall; '
    'fail = sikertelen meghiusul; error = hiba; warning = figyelmeztet; alert = riasztas; full = tele megtelt betelt; empty blank = ures; '
    'missing disappear = hianyzik eltunt; lost = elveszett elveszit; stolen = ellop; broken = elromlott torott eltort; '
    'corrupt damaged = serult; invalid = ervenytelen; wrong incorrect = hibas rossz; black = fekete; blue = kek; dark = sotet; '
    'noise noisy = zaj zajos; weak = gyenge; duplicate = duplikal; outdated = elavult; unknown = ismeretlen; accidental = veletlen';

COMMENT ON FUNCTION get_glossary_source IS 'Entries separated by semicolons, each with English words, an equals sign and Hungarian words.';

CREATE FUNCTION build_glossary(is_hungarian_key boolean, is_hungarian_value boolean) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (
    SELECT jsonb_object_agg(word, equivalents) FROM (
        SELECT word, jsonb_agg(equivalent)
        FROM string_to_table(get_glossary_source(), '; ') AS entry,
            string_to_table(split_part(entry, ' = ', 1 + is_hungarian_key::int), ' ') AS word,
            string_to_table(split_part(entry, ' = ', 1 + is_hungarian_value::int), ' ') AS equivalent
        GROUP BY word
    ) AS words (word, equivalents)
);

COMMENT ON FUNCTION build_glossary IS 'Maps each word of one language to its equivalents in another, or in the same. The planner evaluates it once.';

CREATE FUNCTION look_up_word(word text, glossary jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    max_entry_length CONSTANT integer := 16;
    min_stem_length CONSTANT integer := 4;
BEGIN
    FOR stem_length IN REVERSE least(length(word), max_entry_length)..least(length(word), min_stem_length) LOOP
        IF glossary ? left(word, stem_length) THEN
            RETURN ARRAY(SELECT jsonb_array_elements_text(glossary -> left(word, stem_length)));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

COMMENT ON FUNCTION look_up_word IS 'The value in build_glossary() for the longest entry that a folded word starts with, or null.';

CREATE FUNCTION get_term_space_size() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 536870912;

COMMENT ON FUNCTION get_term_space_size IS 'The number of possible terms, and the dimensions of keywords.weights: 2^29.';

CREATE FUNCTION hash_term(token text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashtext(token COLLATE "C") & (get_term_space_size() - 1)) + 1;

COMMENT ON FUNCTION hash_term IS 'The term of a token, from 1 to get_term_space_size().';

CREATE FUNCTION hash_category(category text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term(category) + get_term_space_size();

COMMENT ON FUNCTION hash_category IS 'The index key of a category, which is greater than every term.';

CREATE FUNCTION hash_lowercase_word(word text) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN length(word) <= 4 OR word COLLATE "C" ~ '[0-9]' THEN ARRAY[hash_term(word)]
    ELSE ARRAY[hash_term(left(word, 8)), -hash_term(left(word, 4))]
END;

COMMENT ON FUNCTION hash_lowercase_word IS 'The term of a word''s first eight letters and, negated, of its first four.';

CREATE FUNCTION hash_complex_word(word text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    max_split_length CONSTANT integer := 200;
    part text;
    terms integer[];
BEGIN
    IF octet_length(word) > length(word) THEN
        RETURN ticketsearch.hash_lowercase_word(ticketsearch.fold_case(word));
    END IF;
    FOREACH part IN ARRAY string_to_array(
        lower(word || ' ' || regexp_replace(left(word, max_split_length) COLLATE "C", '([a-z])([A-Z])', '\1 \2', 'g')), ' '
    ) LOOP
        terms := terms || ticketsearch.hash_lowercase_word(part);
    END LOOP;
    RETURN terms;
END $$;

COMMENT ON FUNCTION hash_complex_word IS 'The terms of a non-ASCII word, or of a camelCase word and each of its parts.';

CREATE FUNCTION hash_word(word text) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN word = '' THEN '{}'
    WHEN octet_length(word) > length(word) OR (word <> lower(word COLLATE "C") AND word COLLATE "C" ~ '[a-z][A-Z]')
        THEN hash_complex_word(word)
    ELSE hash_lowercase_word(lower(word COLLATE "C"))
END;

COMMENT ON FUNCTION hash_word IS 'The terms of a word without accents. Terms of four-letter prefixes are negated.';

CREATE FUNCTION count_terms(title text, description text, resolution text)
RETURNS TABLE (term integer, frequency double precision, is_whole_word boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 100
BEGIN ATOMIC
    SELECT abs(term), sum(frequency), bool_or(term > 0)
    FROM (
        SELECT unnest(hash_word(word COLLATE "C")), sum(frequency) FROM (
            SELECT unnest(split_words(remove_accents(title))), 5::float8
            UNION ALL
            SELECT word, 0.5::float8 + 60 / (39 + word_index)::float8
            FROM unnest(split_words(remove_accents(description))) WITH ORDINALITY AS body (word, word_index)
            UNION ALL
            SELECT unnest(split_words(remove_accents(resolution))), 0.5::float8
        ) AS occurrences (word, frequency)
        GROUP BY word COLLATE "C"
    ) AS word_terms (term, frequency)
    GROUP BY 1;
END;

COMMENT ON FUNCTION count_terms IS 'Term frequencies, weighted by field and position.';

CREATE FUNCTION hash_variant(term integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((abs(term) - 1) # 89478485) + 1;

COMMENT ON FUNCTION hash_variant IS 'The term under which a ticket is indexed if it has term only in another spelling.';

CREATE FUNCTION get_joiner_characters() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '-._:@/\\';

COMMENT ON FUNCTION get_joiner_characters IS 'The characters between the parts of an identifier, for a bracket expression.';

CREATE FUNCTION extract_code_stem(word text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(regexp_replace(
    word COLLATE "C", '^(?:0x([0-9a-f]{4,})|[a-z]{1,5}([0-9]{4,})|([a-z]+[0-9]{2,}|[0-9]{3,})[a-z]{1,4})$', '\1\2\3'
), word);

COMMENT ON FUNCTION extract_code_stem IS 'A lowercase code without its affix (0x1a2b: 1a2b, kb1234: 1234, x270s: x270), or null.';

CREATE FUNCTION hash_part_pair(part text, next_part text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term(ltrim(part, 'v') || ' ' || next_part);

COMMENT ON FUNCTION hash_part_pair IS 'The term of two adjacent parts of an identifier. A version''s leading v is ignored.';

CREATE FUNCTION split_identifiers(folded text) RETURNS TABLE (token text, part text, next_part text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 30
BEGIN ATOMIC
    SELECT left(token, 20), unnest(parts), unnest(parts[2:])
    FROM (
        SELECT token, string_to_array(translate(token, get_joiner_characters(), '        '), ' ')
        FROM (
            SELECT DISTINCT (regexp_matches(
                folded COLLATE "C",
                '[a-z0-9]*(?:[a-z0-9][' || get_joiner_characters() || '][a-z0-9]|[a-z][0-9]|[0-9][a-z])(?:['
                    || get_joiner_characters() || ']?[a-z0-9])*',
                'g'
            ))[1]
        ) AS tokens (token)
        OFFSET 0
    ) AS split (token, parts);
END;

COMMENT ON FUNCTION split_identifiers IS
    'The parts of each distinct token that has a joiner or mixes letters and digits, with the start of that token.';

CREATE FUNCTION hash_identifier_variants(folded text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_code_length CONSTANT integer := 24;
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT term FROM (
            SELECT unnest(ARRAY[
                hash_part_pair(part, next_part),
                CASE WHEN length(part) <= max_code_length AND part COLLATE "C" ~ '[0-9]'
                    THEN hash_variant(hash_term(extract_code_stem(part))) END
            ] || CASE
                -- A short first part and a hyphen: wi-fi, e-mail, log-in. The prefix of plug-in is the word plug itself.
                WHEN length(part) <= 4 AND length(next_part) > 1 AND starts_with(token, part || '-' || left(next_part, 1)) THEN ARRAY[
                    hash_variant((hash_lowercase_word(part || next_part))[1]),
                    CASE WHEN length(part) < 4 THEN hash_variant((hash_lowercase_word(part || next_part))[2]) END
                ]
            END)
            FROM split_identifiers(folded)
        ) AS variants (term)
        WHERE term IS NOT NULL
    );
END $$;

COMMENT ON FUNCTION hash_identifier_variants IS 'The terms of the part pairs, code stems and hyphenated words in a text.';

CREATE FUNCTION hash_infix(letters text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term('~' || left(letters, 5));

COMMENT ON FUNCTION hash_infix IS 'The term of a compound''s later constituent that begins with letters.';

CREATE FUNCTION hash_compound_prefix(letters text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hash_term('^' || left(letters, 5));

COMMENT ON FUNCTION hash_compound_prefix IS 'The term of a compound''s first constituent that begins with letters.';

CREATE FUNCTION hash_compound_variants(folded text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_text_length CONSTANT integer := 1500;
    first_infix_start CONSTANT integer := 4;
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT CASE WHEN start >= first_infix_start THEN hash_infix(substr(word, start)) ELSE hash_compound_prefix(word) END
        FROM (
            -- One extra start yields the prefix of a word of eight or more letters.
            SELECT word, generate_series(first_infix_start - (length(word) >= 8)::int, length(word) - 3)
            FROM unnest(split_words(left(folded, max_text_length))) AS word
            WHERE length(word) BETWEEN 7 AND 40 AND word COLLATE "C" !~ '[0-9]'
        ) AS starts (word, start)
    );
END $$;

COMMENT ON FUNCTION hash_compound_variants IS 'The terms of the possible constituents of the long words at the start of a text.';

CREATE FUNCTION normalize_ticket_id(ticket_id text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN translate(fold_case(ticket_id), '#-_ ', '');

COMMENT ON FUNCTION normalize_ticket_id IS 'An id in lowercase and without separators.';

CREATE FUNCTION generate_id_forms(ticket_id text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(ARRAY[
    normalize_ticket_id(ticket_id),
    normalize_ticket_id(substr(
        ticket_id, length(rtrim(rtrim(rtrim(lower(ticket_id COLLATE "C"), '0123456789'), '-#_'), 'abcdefghijklmnopqrstuvwxyz')) + 1
    )),
    nullif(ltrim(substr(ticket_id, length(rtrim(ticket_id, '0123456789')) + 1), '0'), '')
], NULL);

COMMENT ON FUNCTION generate_id_forms IS 'The forms in which an id is typed. For jira:HD-012: jira:hd012, hd012 and 12.';

CREATE FUNCTION hash_id_forms(forms text[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    form text;
    terms integer[] := '{}';
BEGIN
    FOREACH form IN ARRAY forms LOOP
        terms := terms || ticketsearch.hash_term('#' || form);
    END LOOP;
    RETURN terms;
END $$;

COMMENT ON FUNCTION hash_id_forms IS 'The terms of forms of a ticket''s id.';

CREATE FUNCTION extract_comment_text(attributes jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    key_pattern CONSTANT text := 'comment|notes|conversations|journals|article|megjegyz|hozzaszol';
    text_keys CONSTANT text[] := '{body_text,body,Body,plain_body,notes,text,content,value,memoText,thetext}';
BEGIN
    IF attributes = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT string_agg(ticketsearch.strip_markup(content #>> '{}'), E'\n')
        FROM jsonb_each(attributes - 'comment_keys') AS attribute, LATERAL (
            SELECT jsonb_path_query(attribute.value, 'lax $[*]')
            UNION ALL
            SELECT item -> unnest(text_keys) FROM jsonb_path_query(attribute.value, 'strict $.** ? (@.type() == "object")') AS item
        ) AS contents (content)
        WHERE jsonb_typeof(content) = 'string'
            AND (attribute.key = 'comments' OR coalesce(attributes -> 'comment_keys' ? attribute.key, ticketsearch.fold_text(attribute.key) ~ key_pattern))
    );
END $$;

COMMENT ON FUNCTION extract_comment_text IS 'The text of the comments in a ticket''s attributes, without markup.';

CREATE FUNCTION subtract_lines(content text, other text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF content = other THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT string_agg(line, E'\n')
        FROM (SELECT string_to_table(content, E'\n') EXCEPT SELECT string_to_table(other, E'\n')) AS lines (line)
    );
END $$;

COMMENT ON FUNCTION subtract_lines IS 'The lines of content that other lacks, in any order.';

CREATE TYPE term_frequencies AS (
    terms integer[],
    frequencies double precision[]
);

COMMENT ON TYPE term_frequencies IS 'Parallel arrays. The frequencies of a repeated term add up; 0 makes it an index key only.';

CREATE FUNCTION append_terms(counts term_frequencies, terms integer[], frequency double precision) RETURNS term_frequencies
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(counts.terms || terms, counts.frequencies || array_fill(frequency, ARRAY[coalesce(cardinality(terms), 0)]))::term_frequencies;

COMMENT ON FUNCTION append_terms IS 'Adds terms to counts, each with the same frequency.';

CREATE FUNCTION collect_terms(content text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT term FROM count_terms(NULL, NULL, content));
END $$;

COMMENT ON FUNCTION collect_terms IS 'The distinct terms of the words of a text.';

CREATE FUNCTION compute_term_weights(counts term_frequencies, ticket_length double precision, OUT terms integer[], OUT weights sparsevec)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    k1 CONSTANT double precision := 2;
    b CONSTANT double precision := 0.9;
    -- Fixed, so that a ticket's weights need no rewriting as the collection grows.
    average_length CONSTANT double precision := 200;
    max_sparsevec_entries CONSTANT integer := 16000;
    high_weight_threshold CONSTANT double precision := 0.4;
    length_norm CONSTANT double precision := k1 * (1 - b + b * ticket_length / average_length);
    entries text[];
BEGIN
    SELECT array_agg(CASE WHEN weight > high_weight_threshold THEN term ELSE -term END),
        array_agg(term::text || ':' || weight::real::text) FILTER (WHERE weight > 0)
    INTO terms, entries
    FROM (
        SELECT term, sum(frequency) / (sum(frequency) + length_norm)
        FROM (SELECT unnest(counts.terms), unnest(counts.frequencies)) AS t (term, frequency) GROUP BY term
    ) AS weighted (term, weight);
    IF cardinality(entries) > max_sparsevec_entries THEN  -- the others remain index keys
        entries := ARRAY(
            SELECT entry FROM unnest(entries) AS entry ORDER BY split_part(entry, ':', 2)::real DESC, entry LIMIT max_sparsevec_entries
        );
    END IF;
    weights := concat('{', array_to_string(entries, ','), '}/', get_term_space_size());
END $$;

COMMENT ON FUNCTION compute_term_weights IS 'The index keys and the BM25 weights of a ticket''s terms.';

CREATE FUNCTION compute_keyword_row(
    ticket tickets, OUT terms integer[], OUT weights sparsevec, OUT is_hungarian boolean, OUT problem_digest bytea
)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    language_sample_length CONSTANT integer := 300;
    -- Added to the 1 that a variant counts anywhere.
    title_variant_frequency CONSTANT double precision := 4;
    -- A word counts once in the comments, and less in a long thread: half as much among this many terms.
    comment_frequency CONSTANT double precision := 0.25;
    comment_half_length CONSTANT double precision := 200;
    title text := to_plain_text(ticket.title);
    description text := to_plain_text(ticket.description);
    resolution CONSTANT text := to_plain_text(ticket.resolution);
    comments CONSTANT text := mask_secrets(extract_comment_text(ticket.attributes));
    full_text CONSTANT text := concat_ws(E'\n', title, description, resolution);
    weighted_text text;
    folded text;
    comment_terms integer[];
    counts term_frequencies;
    ticket_length double precision;
BEGIN
    SELECT p.title, p.description INTO title, description FROM clean_problem(title, description) AS p;
    problem_digest := compute_problem_digest(join_problem(title, description));
    weighted_text := concat_ws(E'\n', title, description, resolution);
    is_hungarian := is_hungarian(
        left(coalesce(title, '') || ' ' || left(coalesce(description, ''), language_sample_length), language_sample_length) || ' '
    );
    SELECT array_agg(term), array_agg(frequency), coalesce(sum(frequency), 0) INTO counts.terms, counts.frequencies, ticket_length
    FROM count_terms(title, description, resolution);

    folded := fold_text(weighted_text);
    counts := append_terms(counts, hash_identifier_variants(folded), 1);
    counts := append_terms(counts, hash_identifier_variants(fold_text(title)), title_variant_frequency);
    IF coalesce(is_hungarian, length(weighted_text) < language_sample_length) THEN
        counts := append_terms(counts, hash_compound_variants(folded), 1);
        counts := append_terms(counts, hash_compound_variants(fold_text(title)), title_variant_frequency);
    END IF;
    comment_terms := collect_terms(comments) || hash_identifier_variants(fold_text(comments));
    counts := append_terms(counts, comment_terms, comment_frequency / (1 + cardinality(comment_terms) / comment_half_length));

    -- Without weight, so that identifiers and phrases are found there too.
    folded := fold_text(subtract_lines(full_text, weighted_text));
    counts := append_terms(
        counts, collect_terms(folded) || hash_identifier_variants(folded) || hash_id_forms(generate_id_forms(ticket.id)), 0
    );
    SELECT array_remove(w.terms || hash_category(ticket.category), NULL), w.weights INTO terms, weights
    FROM compute_term_weights(counts, ticket_length) AS w;
END $$;

COMMENT ON FUNCTION compute_keyword_row IS 'A ticket''s index keys, BM25 weights and language, for the table keywords.';

CREATE FUNCTION expand_compound_word(word text) RETURNS TABLE (term integer, factor double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 5
BEGIN ATOMIC
    -- An infix has five letters, so a shorter word is also tried with the first letter of each suffix.
    SELECT hash_infix(word || unnest('{"",a,b,e,h,j,k,n,o,r,t,u}'::text[])), 0.75 WHERE length(word) = 4
    UNION ALL
    SELECT hash_infix(word), CASE WHEN length(word) < 7 THEN 1.5 ELSE 0.75 END WHERE length(word) >= 5
    UNION ALL
    SELECT hash_infix(substr(word, 3)), 0.75 WHERE length(word) >= 7
    UNION ALL
    SELECT hash_compound_prefix(word), 0.5 WHERE length(word) BETWEEN 5 AND 7
    UNION ALL
    -- The word may be a compound itself, whose last constituent the tickets have alone.
    SELECT hash_term(substr(word, generate_series(4, length(word) - 4), 8)), 0.75;
END;

COMMENT ON FUNCTION expand_compound_word IS 'The terms by which a word matches Hungarian compounds, and a compound its constituent.';

CREATE FUNCTION expand_query(query text) RETURNS TABLE (term integer, source_term integer, factor double precision, is_alternative boolean)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 30 SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_length CONSTANT integer := 200;
    folded CONSTANT text := fold_text(left(query, max_length));
    words CONSTANT text[] := array_remove(split_words(folded), '');
    may_be_hungarian CONSTANT boolean := is_hungarian(left(query, max_length) || ' ') IS NOT FALSE;
BEGIN
    RETURN QUERY
    SELECT v.term, (hash_lowercase_word(word))[1], v.factor, true
    FROM (SELECT unnest(words), unnest(words[2:])) AS w (word, next_word), LATERAL (
        SELECT hash_variant(unnest(hash_lowercase_word(word))), 1::float8 WHERE length(word) >= 3
        UNION ALL
        SELECT hash_term(extract_code_stem(word)), 1 WHERE word COLLATE "C" ~ '[0-9]'
        UNION ALL
        SELECT (hash_lowercase_word(word || next_word))[1], 1.5 WHERE length(word) <= 5 AND length(next_word) > 1
        UNION ALL
        SELECT * FROM expand_compound_word(word) WHERE may_be_hungarian AND word COLLATE "C" !~ '[0-9]'
    ) AS v (term, factor)
    WHERE v.term IS NOT NULL
    UNION ALL
    SELECT hash_part_pair(part, next_part), (hash_lowercase_word(next_part))[1], 0.5, false
    FROM split_identifiers(folded) WHERE next_part IS NOT NULL;
END $$;

COMMENT ON FUNCTION expand_query IS
    'The terms of alternative spellings and of part pairs at the start of a query. Each counts factor times its source_term.';

CREATE FUNCTION get_term_frequency(target_term integer, collection_size bigint)
RETURNS TABLE (ticket_count integer, high_weight_count integer, idf double precision)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT *, ln((greatest(collection_size, f.ticket_count) + 1) / (f.ticket_count + 0.5::float8))
    FROM (
        SELECT greatest(max(s.ticket_count), 1), greatest(max(s.high_weight_count), 1) FROM term_statistics AS s WHERE s.term = target_term
    ) AS f (ticket_count, high_weight_count);
END;

COMMENT ON FUNCTION get_term_frequency IS 'A term''s document frequencies and IDF. An unknown term counts as the rarest.';

CREATE FUNCTION translate_query(query text, collection_size bigint)
RETURNS TABLE (term integer, source_term integer, factor double precision, is_alternative boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_length CONSTANT integer := 200;
    -- The translated words stand in for the whole query, but each counts at most max_factor times. A longer query
    -- rarely matches in full, so together they count more, but for a word or two less than the words themselves.
    max_factor CONSTANT double precision := 2.5;
    max_total_factor CONSTANT double precision := 1.3;
    synonym_factor CONSTANT double precision := 0.7;
    -- Tickets in any language have English terms. Hungarian is present if this fraction have one of its commonest words.
    min_language_fraction CONSTANT double precision := 0.005;
    min_ticket_count CONSTANT integer := collection_size * min_language_fraction;
    has_hungarian CONSTANT boolean := EXISTS (
        SELECT FROM term_statistics AS s WHERE s.term IN (hash_term('nem'), hash_term('az')) AND ticket_count > min_ticket_count
    );
    is_hungarian_query CONSTANT boolean := is_hungarian(left(query, max_length) || ' ');
    may_be_hungarian CONSTANT boolean := is_hungarian_query IS NOT FALSE;
BEGIN
    IF has_hungarian OR is_hungarian_query THEN
        RETURN QUERY
        SELECT abs(unnest(hash_lowercase_word(equivalent))), (hash_lowercase_word(word))[1], e.factor, true
        FROM (
            SELECT *, count(*) FILTER (WHERE length(word) > 3) OVER () AS word_count,
                count(coalesce(hungarian, english)) FILTER (WHERE length(word) > 3) OVER () AS translated_count
            FROM unnest(split_words(fold_text(left(query, max_length)))) AS word,
                look_up_word(word, build_glossary(false, true)) AS hungarian, look_up_word(word, build_glossary(true, false)) AS english
        ) AS words, LATERAL (
            SELECT unnest(CASE WHEN has_hungarian THEN hungarian END || CASE WHEN may_be_hungarian THEN english END),
                least(least(0.5 + 0.2 * word_count, max_total_factor) * greatest(word_count, 1) / greatest(translated_count, 1), max_factor)
            UNION ALL
            SELECT unnest(look_up_word(word, build_glossary(true, true))), synonym_factor
            WHERE has_hungarian AND may_be_hungarian AND english IS NOT NULL
        ) AS e (equivalent, factor)
        WHERE NOT starts_with(word, equivalent);
    END IF;
END $$;

COMMENT ON FUNCTION translate_query IS 'As expand_query(), for the translations and Hungarian synonyms of the words at the start of a query.';

CREATE FUNCTION compute_query_terms(query text, collection_size bigint, includes_translations boolean)
RETURNS TABLE (term integer, weight double precision, ticket_count integer, high_weight_count integer, is_whole_word boolean)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 30
BEGIN ATOMIC
    WITH own AS (
        SELECT c.term, c.frequency / (c.frequency + 8) AS saturation, c.is_whole_word, f.*
        FROM count_terms(split_part(query, E'\n', 1), substr(query, length(split_part(query, E'\n', 1)) + 2), NULL) AS c,
            get_term_frequency(c.term, collection_size) AS f
    )
    SELECT term, weight / sum(weight) FILTER (WHERE NOT is_alternative) OVER (), ticket_count, high_weight_count, is_whole_word
    FROM (
        SELECT term, saturation * idf AS weight, ticket_count, high_weight_count, is_whole_word, false AS is_alternative FROM own
        UNION ALL
        SELECT e.term, max(e.factor * own.saturation * least(own.idf, f.idf)), f.ticket_count, f.high_weight_count, false, bool_and(e.is_alternative)
        FROM (
            SELECT * FROM expand_query(query) UNION ALL SELECT * FROM translate_query(query, collection_size) WHERE includes_translations
        ) AS e JOIN own ON own.term = e.source_term, get_term_frequency(e.term, collection_size) AS f
        WHERE e.term NOT IN (SELECT term FROM own)
        GROUP BY e.term, f.ticket_count, f.high_weight_count
    ) AS weighted;
END;

COMMENT ON FUNCTION compute_query_terms IS 'A query''s terms and their variants, with BM25 weights and document frequencies.';

CREATE FUNCTION enqueue_ticket(
    target_ticket_id text, target_model_id integer, new_status text, new_category text, new_created_at timestamptz, new_digest bytea
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ticketsearch.embeddings AS e (ticket_id, model_id, status, category, created_at, digest, queued_at, due_at)
    VALUES (target_ticket_id, target_model_id, new_status, new_category, new_created_at, new_digest, now(), now())
    ON CONFLICT (ticket_id, model_id) DO UPDATE SET
        status = excluded.status,
        category = excluded.category,
        created_at = excluded.created_at,
        digest = excluded.digest,
        embedding = CASE WHEN e.digest = excluded.digest THEN e.embedding END,
        is_supplied = CASE WHEN e.digest = excluded.digest THEN e.is_supplied END,
        queued_at = CASE WHEN e.digest = excluded.digest THEN e.queued_at ELSE excluded.queued_at END,
        due_at = CASE WHEN e.digest = excluded.digest THEN e.due_at ELSE excluded.due_at END,
        attempts = CASE WHEN e.digest = excluded.digest THEN e.attempts END,
        error = CASE WHEN e.digest = excluded.digest THEN e.error END
    WHERE (e.status, e.category, e.created_at, e.digest)
        IS DISTINCT FROM (excluded.status, excluded.category, excluded.created_at, excluded.digest);
END $$;

COMMENT ON FUNCTION enqueue_ticket IS 'Upserts a ticket''s embeddings row for one model, and queues it if the digest is new.';

CREATE FUNCTION requeue_ticket(target_ticket_id text) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    model_ids CONSTANT integer[] := ARRAY(SELECT id FROM models WHERE NOT starts_with(name, 'external:'));
    queue_time CONSTANT timestamptz := now();
BEGIN
    UPDATE embeddings SET queued_at = queue_time, due_at = queue_time, attempts = NULL, error = NULL
    WHERE ticket_id = target_ticket_id AND model_id = ANY (model_ids) AND is_supplied IS NOT TRUE
        AND (embedding IS NOT NULL OR attempts > 0);
END $$;

COMMENT ON FUNCTION requeue_ticket IS 'Queues a ticket whose model input has changed. It keeps its vectors meanwhile, and those from a caller for good.';

CREATE OR REPLACE FUNCTION delete_queries_from(ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    query_ids text[] := ARRAY(SELECT id FROM queries WHERE ticket_id = ANY (ids));
BEGIN
    IF pg_trigger_depth() = 0 THEN
        PERFORM delete_labels_of(ids);
    ELSIF query_ids <> '{}' THEN
        DELETE FROM labels WHERE query_id = ANY (query_ids);  -- on Citus there is no foreign key to cascade
        DELETE FROM queries WHERE id = ANY (query_ids);
    END IF;
END $$;

COMMENT ON FUNCTION delete_queries_from IS 'Deletes the queries whose ticket_id is in ids, with their labels. '
    'Called directly, as Citus requires before these tickets are deleted, it runs delete_labels_of(ids).';

CREATE FUNCTION delete_referencing_rows(ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('DELETE FROM %s WHERE %I = ANY ($1)', conrelid::regclass, attname)
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
        WHERE confrelid = 'tickets'::regclass AND confdeltype = 'c' AND connamespace = 'ticketsearch'::regnamespace
    LOOP
        EXECUTE statement USING ids;
    END LOOP;
END $$;

COMMENT ON FUNCTION delete_referencing_rows IS 'Does the work of ON DELETE CASCADE for tickets that were deleted without it.';

CREATE FUNCTION is_schema_replicated() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN current_setting('session_replication_role') = 'replica'
        AND EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'keywords'::regclass);
END $$;

COMMENT ON FUNCTION is_schema_replicated IS 'Whether this session applies a subscription that also delivers the derived tables.';

CREATE FUNCTION rebuild_ticket_rows(ticket tickets, previous tickets) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    target_ticket_id CONSTANT text := ticket.id;
    new_status CONSTANT text := ticket.status;
    new_category CONSTANT text := ticket.category;
    new_created_at CONSTANT timestamptz := ticket.created_at;
    new_digest CONSTANT bytea := compute_text_digest(ticket.title, ticket.description);
    new_terms integer[];
    new_weights keywords.weights%TYPE;
    new_is_hungarian boolean;
    new_fix_stems integer[];
    new_fix_reference text;
    new_problem_digest bytea;
    previous_problem_digest bytea;
    target_model_id integer;
BEGIN
    IF (ticket.id, ticket.title, ticket.description, ticket.resolution, ticket.category)
        IS DISTINCT FROM (previous.id, previous.title, previous.description, previous.resolution, previous.category)
        OR (ticket.attributes <> previous.attributes
            AND extract_comment_text(ticket.attributes) IS DISTINCT FROM extract_comment_text(previous.attributes)) THEN
        SELECT * INTO new_terms, new_weights, new_is_hungarian, new_problem_digest FROM compute_keyword_row(ticket);
        new_fix_stems := compute_fix_stems(ticket.resolution);
        new_fix_reference := find_ticket_reference(ticket.resolution);
        previous_problem_digest := (SELECT problem_digest FROM keywords WHERE ticket_id = target_ticket_id);
        INSERT INTO keywords (ticket_id, status, category, created_at, weights, terms, is_hungarian, problem_digest, fix_stems, fix_reference)
        VALUES (
            target_ticket_id, new_status, new_category, new_created_at, new_weights, new_terms, new_is_hungarian,
            new_problem_digest, new_fix_stems, new_fix_reference
        )
        ON CONFLICT (ticket_id) DO UPDATE SET
            status = excluded.status, category = excluded.category, created_at = excluded.created_at,
            weights = excluded.weights, terms = excluded.terms, is_hungarian = excluded.is_hungarian,
            problem_digest = excluded.problem_digest, fix_stems = excluded.fix_stems, fix_reference = excluded.fix_reference;
    ELSIF (new_status, new_created_at) IS DISTINCT FROM (previous.status, previous.created_at) THEN
        UPDATE keywords SET status = new_status, created_at = new_created_at WHERE ticket_id = target_ticket_id;
    END IF;
    FOR target_model_id IN SELECT id FROM models ORDER BY id LOOP
        PERFORM enqueue_ticket(target_ticket_id, target_model_id, new_status, new_category, new_created_at, new_digest);
    END LOOP;
    IF new_problem_digest <> previous_problem_digest THEN
        PERFORM requeue_ticket(target_ticket_id);
    END IF;
END $$;

COMMENT ON FUNCTION rebuild_ticket_rows IS
    'Writes what differs from previous to a ticket''s rows in keywords and embeddings; everything if previous is null.';

CREATE FUNCTION sync_ticket_rows() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- On Citus, NEW and OLD have the row type of a shard.
    ticket tickets;
    previous tickets;
    is_replica CONSTANT boolean := current_setting('session_replication_role') = 'replica';
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF is_replica AND is_schema_replicated() THEN
        RETURN NULL;
    END IF;
    ticket := NEW;
    previous := OLD;
    IF TG_OP = 'DELETE' THEN
        PERFORM delete_queries_from(ARRAY[previous.id]);
        IF is_replica THEN  -- foreign keys do not cascade
            PERFORM delete_referencing_rows(ARRAY[previous.id]);
        END IF;
        RETURN NULL;
    END IF;
    IF ticket.id <> previous.id THEN  -- Citus does not support ON UPDATE CASCADE
        UPDATE keywords SET ticket_id = ticket.id WHERE ticket_id = previous.id;
        UPDATE embeddings SET ticket_id = ticket.id WHERE ticket_id = previous.id;
        UPDATE labels SET ticket_id = ticket.id WHERE ticket_id = previous.id;
        UPDATE queries SET ticket_id = ticket.id WHERE ticket_id = previous.id;
    END IF;
    PERFORM rebuild_ticket_rows(ticket, previous);
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION sync_ticket_rows FROM PUBLIC;

COMMENT ON FUNCTION sync_ticket_rows IS 'The trigger function that maintains a ticket''s rows in the other tables.';

CREATE TRIGGER "Maintain ticket rows" AFTER INSERT OR UPDATE OR DELETE ON tickets
FOR EACH ROW EXECUTE FUNCTION sync_ticket_rows();

CREATE FUNCTION list_incomplete_tickets(compare_text boolean) RETURNS TABLE (id text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- Another model can still be in the process of being added.
    active_model_id CONSTANT integer := (SELECT m.id FROM models AS m WHERE m.active);
BEGIN
    RETURN QUERY
    SELECT t.id COLLATE "default" FROM tickets AS t
    LEFT JOIN keywords AS w ON w.ticket_id = t.id
    LEFT JOIN embeddings AS e ON e.ticket_id = t.id AND e.model_id = active_model_id
    WHERE (w.status, w.category, w.created_at) IS DISTINCT FROM (t.status, t.category, t.created_at)
        OR (e.status, e.category, e.created_at) IS DISTINCT FROM (t.status, t.category, t.created_at)
        OR (compare_text AND e.digest <> compute_text_digest(t.title, t.description));
END $$;

COMMENT ON FUNCTION list_incomplete_tickets IS
    'The tickets whose row in keywords or embeddings is missing or outdated. compare_text also hashes every title and description.';

CREATE FUNCTION repair_tickets(ids text[]) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    target_ticket_id text;
    ticket tickets;
    repaired_count integer := 0;
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    FOREACH target_ticket_id IN ARRAY ids LOOP
        SELECT * INTO ticket FROM tickets WHERE id = target_ticket_id FOR SHARE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        PERFORM rebuild_ticket_rows(ticket, NULL);
        repaired_count := repaired_count + 1;
    END LOOP;
    RETURN repaired_count;
END $$;

COMMENT ON FUNCTION repair_tickets IS 'Rebuilds the rows of the tickets in ids that are not locked, and returns their number.';

CREATE FUNCTION delete_orphaned_rows() RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    orphaned_ids text[];
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    IF row_security_active('tickets') THEN  -- a policy that is forced on the owner hides tickets that exist
        RETURN 0;
    END IF;
    orphaned_ids := ARRAY(SELECT w.ticket_id FROM keywords AS w LEFT JOIN tickets AS t ON t.id = w.ticket_id WHERE t.id IS NULL);
    IF orphaned_ids <> '{}' THEN
        PERFORM delete_queries_from(orphaned_ids);
        PERFORM delete_referencing_rows(orphaned_ids);
    END IF;
    RETURN cardinality(orphaned_ids);
END $$;

COMMENT ON FUNCTION delete_orphaned_rows IS 'Deletes the rows of tickets that no longer exist, and returns the number of those tickets.';

CREATE FUNCTION store_vectors(
    model_name text, ids text[], vectors real[], digests bytea[] DEFAULT NULL, are_supplied boolean DEFAULT false
) RETURNS integer LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- Release 0.1.0 did not record who made a vector. One this far from the model's own is a caller's.
    min_own_cosine CONSTANT double precision := 0.25;
    target_model_id integer;
    target_ticket_id text;
    components real[];
    new_embedding vector;
    expected_digest bytea;
    stored record;
    row_index integer := 0;
    stored_count integer := 0;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('ticketsearch.model'));
    SELECT id INTO target_model_id FROM models WHERE name = model_name AND dimensions = array_length(vectors, 2);
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    FOREACH components SLICE 1 IN ARRAY vectors LOOP
        row_index := row_index + 1;
        target_ticket_id := ids[row_index];
        new_embedding := components;
        IF digests IS NOT NULL THEN
            expected_digest := digests[row_index];
            SELECT is_supplied, 1 - (embedding <=> new_embedding) AS cosine, queued_at IS NOT NULL AND attempts IS NULL AS is_requeued
            INTO stored FROM embeddings WHERE ticket_id = target_ticket_id AND model_id = target_model_id AND digest = expected_digest
            FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND OR stored.is_requeued OR stored.is_supplied;
            IF stored.is_supplied IS NULL AND stored.cosine < min_own_cosine THEN
                UPDATE embeddings SET is_supplied = true, queued_at = NULL, due_at = NULL, attempts = NULL, error = NULL
                WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
                CONTINUE;
            END IF;
        END IF;
        UPDATE embeddings
        SET embedding = new_embedding, is_supplied = are_supplied, queued_at = NULL, due_at = NULL, attempts = NULL, error = NULL
        WHERE ticket_id = target_ticket_id AND model_id = target_model_id
            AND (embedding IS DISTINCT FROM new_embedding OR queued_at IS NOT NULL);
        stored_count := stored_count + FOUND::int;
    END LOOP;
    RETURN stored_count;
END $$;

COMMENT ON FUNCTION store_vectors IS 'Stores one row of vectors for each of ids. Returns how many changed; null if the model is gone.';

CREATE FUNCTION save_tickets(
    ticket_rows json, model_name text DEFAULT NULL, ids text[] DEFAULT NULL, vectors real[] DEFAULT NULL,
    are_supplied boolean DEFAULT true, OUT written integer, OUT embedded integer
) LANGUAGE plpgsql AS $$
BEGIN
    WITH changed AS (
        INSERT INTO ticketsearch.tickets AS t
            (id, title, description, resolution, status, category, created_at, resolved_at, attributes)
        SELECT * FROM json_to_recordset(ticket_rows) AS r (
            id text, title text, description text, resolution text, status text, category text,
            created_at timestamptz, resolved_at timestamptz, attributes jsonb
        )
        ON CONFLICT (id) DO UPDATE SET
            title = excluded.title, description = excluded.description, resolution = excluded.resolution,
            status = excluded.status, category = excluded.category, created_at = excluded.created_at,
            resolved_at = excluded.resolved_at, attributes = excluded.attributes
        WHERE (t.title, t.description, t.resolution, t.status, t.category, t.created_at, t.resolved_at, t.attributes)
            IS DISTINCT FROM (excluded.title, excluded.description, excluded.resolution, excluded.status,
                excluded.category, excluded.created_at, excluded.resolved_at, excluded.attributes)
        RETURNING t.id
    )
    SELECT count(*) INTO written FROM changed;  -- on Citus, ROW_COUNT would include unchanged rows
    embedded := CASE WHEN vectors IS NULL THEN 0 ELSE ticketsearch.store_vectors(model_name, ids, vectors, NULL, are_supplied) END;
END $$;

COMMENT ON FUNCTION save_tickets IS 'Upserts tickets and stores their vectors in one statement, which is atomic in autocommit too.';

CREATE FUNCTION claim_queue_items(target_model_id integer, batch_size integer, lease interval, max_attempts integer)
RETURNS TABLE (ticket_id text, digest bytea, attempt integer, content text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    max_skipped_rows CONSTANT integer := 2000;
    claim_time CONSTANT timestamptz := clock_timestamp();
    lease_expiry CONSTANT timestamptz := claim_time + lease;
    target_ticket_id text;
    attempt_count integer;
    claimed_ids text[] := '{}';
BEGIN
    FOR target_ticket_id IN
        SELECT e.ticket_id FROM embeddings AS e
        WHERE e.model_id = target_model_id AND e.queued_at IS NOT NULL AND e.due_at <= claim_time
        ORDER BY e.status = 'solved' DESC, e.created_at DESC NULLS LAST LIMIT batch_size + max_skipped_rows
    LOOP
        SELECT coalesce(e.attempts, 0) INTO attempt_count FROM embeddings AS e
        WHERE e.ticket_id = target_ticket_id AND e.model_id = target_model_id AND e.queued_at IS NOT NULL AND e.due_at <= claim_time
        FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        IF attempt_count >= max_attempts THEN
            UPDATE embeddings AS e SET due_at = NULL, error = coalesce(e.error, 'The worker died on every attempt.')
            WHERE e.ticket_id = target_ticket_id AND e.model_id = target_model_id;
            CONTINUE;
        END IF;
        EXIT WHEN attempt_count > 1 AND claimed_ids <> '{}';
        UPDATE embeddings AS e SET due_at = lease_expiry, attempts = attempt_count + 1
        WHERE e.ticket_id = target_ticket_id AND e.model_id = target_model_id;
        claimed_ids := claimed_ids || target_ticket_id;
        EXIT WHEN attempt_count > 1 OR cardinality(claimed_ids) = batch_size;
    END LOOP;
    IF claimed_ids <> '{}' THEN
        RETURN QUERY
        SELECT t.id COLLATE "default", compute_text_digest(t.title, t.description), e.attempts::int,
            build_embedding_text(t.title, t.description)
        FROM tickets AS t JOIN embeddings AS e ON e.ticket_id = t.id
        WHERE t.id = ANY (claimed_ids) AND e.ticket_id = ANY (claimed_ids) AND e.model_id = target_model_id;
    END IF;
END $$;

COMMENT ON FUNCTION claim_queue_items IS 'Leases up to batch_size queued tickets, solved and newest first, and returns the text to embed for each.';

CREATE FUNCTION release_queue_item(
    target_model_id integer, target_ticket_id text, expected_digest bytea, retry_delay interval, error_message text
) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    retry_time CONSTANT timestamptz := clock_timestamp() + retry_delay;
BEGIN
    PERFORM FROM embeddings
    WHERE ticket_id = target_ticket_id AND model_id = target_model_id AND digest = expected_digest AND queued_at IS NOT NULL
    FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE embeddings
        SET due_at = retry_time, error = coalesce(error_message, error), attempts = attempts - (error_message IS NULL)::int
        WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
    END IF;
END $$;

COMMENT ON FUNCTION release_queue_item IS
    'Ends a lease without a vector. A null retry_delay sets the ticket aside; a null error_message does not count the attempt.';

CREATE FUNCTION delete_expired_requests() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    lifetime CONSTANT interval := '10 minutes';
BEGIN
    DELETE FROM embedding_requests
    WHERE id IN (SELECT id FROM embedding_requests WHERE requested_at < now() - lifetime FOR UPDATE SKIP LOCKED);
END $$;

COMMENT ON FUNCTION delete_expired_requests IS 'Deletes the embedding requests that are older than 10 minutes, with their vectors.';

CREATE FUNCTION get_requester() RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none'), session_user);

COMMENT ON FUNCTION get_requester IS 'The role that called a SECURITY DEFINER function.';

CREATE FUNCTION request_embedding(query text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    max_length CONSTANT integer := 1000000;
    max_pending CONSTANT integer := 1000;
BEGIN
    PERFORM check_privilege('embeddings', 'SELECT');
    IF coalesce(query, '') !~ '\S' OR length(query) > max_length THEN
        RAISE 'query must have 1 to % characters and must not be blank', max_length USING ERRCODE = 'TS001';
    ELSIF EXISTS (SELECT 1 FROM models WHERE active AND starts_with(name, 'external:')) THEN
        RAISE 'The active model is external, so no worker can embed a query' USING ERRCODE = 'TS002';
    END IF;
    PERFORM delete_expired_requests();
    IF (SELECT count(r.query) FROM embedding_requests AS r WHERE r.requester = get_requester()) >= max_pending THEN
        RAISE 'This role already has % pending embedding requests', max_pending USING ERRCODE = 'TS001';
    END IF;
    INSERT INTO embedding_requests (requester, digest, query) VALUES (get_requester(), sha256(convert_to(query, 'UTF8')), query);
END $$;

COMMENT ON FUNCTION request_embedding IS 'Asks a running worker to embed a query. Commit, then call await_embedding().';

CREATE FUNCTION await_embedding(query text, timeout interval DEFAULT '30 seconds') RETURNS vector
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    poll_seconds CONSTANT double precision := 0.02;
    deadline CONSTANT timestamptz := clock_timestamp() + timeout;
    query_digest CONSTANT bytea := sha256(convert_to(query, 'UTF8'));
    active_model text;
    request record;
BEGIN
    PERFORM check_privilege('embeddings', 'SELECT');
    SELECT name INTO active_model FROM models WHERE active;
    LOOP
        SELECT r.embedding, r.error, r.requested_at INTO request FROM embedding_requests AS r
        WHERE r.requester = get_requester() AND r.digest = query_digest AND coalesce(r.model_name = active_model, true)
        ORDER BY r.embedding IS NULL, r.requested_at DESC LIMIT 1;
        IF request.embedding IS NOT NULL THEN
            RETURN request.embedding;
        ELSIF NOT FOUND OR request.requested_at = now() THEN
            RAISE 'Call ticketsearch.request_embedding() with this query first, and commit' USING ERRCODE = 'TS001';
        ELSIF request.error IS NOT NULL THEN
            RAISE 'The worker could not embed the query: %', request.error USING ERRCODE = 'TS002';
        ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
            RAISE 'The embedding is not ready, and only READ COMMITTED can wait for it; try again' USING ERRCODE = 'TS002';
        ELSIF clock_timestamp() >= deadline THEN
            RAISE 'No worker embedded the query within %; is `ticketsearch worker` running?', timeout USING ERRCODE = 'TS002';
        END IF;
        PERFORM pg_sleep(poll_seconds);
    END LOOP;
END $$;

COMMENT ON FUNCTION await_embedding IS 'Waits up to timeout for the vector of a query that this role gave to request_embedding().';

CREATE FUNCTION take_embedding_requests(batch_size integer) RETURNS TABLE (request_id uuid, content text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('embeddings', 'UPDATE');
    PERFORM delete_expired_requests();
    RETURN QUERY
    WITH taken AS MATERIALIZED (
        SELECT id, query FROM embedding_requests WHERE query IS NOT NULL ORDER BY requested_at LIMIT batch_size FOR UPDATE SKIP LOCKED
    )
    UPDATE embedding_requests AS r SET query = NULL FROM taken WHERE r.id = taken.id RETURNING taken.id, taken.query;
END $$;

COMMENT ON FUNCTION take_embedding_requests IS 'Returns up to batch_size pending requests, and erases their text.';

CREATE FUNCTION complete_embedding_request(request_id uuid, encoder_name text, query_vector vector, error_message text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('embeddings', 'UPDATE');
    UPDATE embedding_requests SET model_name = encoder_name, embedding = query_vector, error = error_message WHERE id = request_id;
END $$;

COMMENT ON FUNCTION complete_embedding_request IS 'Stores the vector of a taken request, or the reason why there is none.';

CREATE FUNCTION get_reference_stddev() RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 0.04;

COMMENT ON FUNCTION get_reference_stddev IS 'The cosine_stddev that the ranking weights are stated for: the default model''s.';

CREATE FUNCTION get_max_counted_vectors() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2000;

COMMENT ON FUNCTION get_max_counted_vectors IS 'The limit of models.sample_size.';

CREATE FUNCTION scale_vector(operand vector, factor double precision) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN operand * array_fill(factor::real, ARRAY[vector_dims(operand)])::vector;

COMMENT ON FUNCTION scale_vector IS 'Multiplies a vector by a scalar.';

CREATE FUNCTION summarize_vectors(vectors vector[], languages boolean[], min_language_count integer)
RETURNS TABLE (centroid vector, pair_mean double precision, pair_stddev double precision, axis vector, midpoint double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET jit = off
BEGIN ATOMIC
    WITH pairs AS MATERIALIZED (
        SELECT i, j, 1 - (a.v <=> b.v) AS cosine FROM unnest(vectors) WITH ORDINALITY AS a (v, i), unnest(vectors) WITH ORDINALITY AS b (v, j)
    ), flagged AS MATERIALIZED (
        -- Repeats of one problem, such as alerts, are 70% of the way from the least similar pairs to 1. They share one weight.
        SELECT *, i = j OR cosine > 0.7 + 0.3 * (SELECT percentile_disc(0.1) WITHIN GROUP (ORDER BY cosine) FROM pairs WHERE i < j) AS is_repeat
        FROM pairs
    ), weights AS MATERIALIZED (
        SELECT i, 1 / count(*)::float8 AS weight FROM flagged WHERE is_repeat GROUP BY i
    )
    SELECT centroid, pair_mean, sqrt(greatest(square_mean - pair_mean ^ 2, 0 * pair_mean)), axis, -(axis <#> (hungarian_mean + english_mean)) / 2
    FROM (
        SELECT sum(weight * cosine) / sum(weight), sum(weight * cosine * cosine) / sum(weight)
        FROM (
            SELECT cosine, a.weight * b.weight AS weight
            FROM flagged AS p JOIN weights AS a ON a.i = p.i JOIN weights AS b ON b.i = p.j WHERE NOT is_repeat AND p.i < p.j
        ) AS unrelated
    ) AS moments (pair_mean, square_mean), (
        SELECT sum(scale_vector(v, weight / (SELECT sum(weight) FROM weights))),
            CASE WHEN count(*) FILTER (WHERE is_hungarian) >= min_language_count THEN avg(v) FILTER (WHERE is_hungarian) END,
            CASE WHEN count(*) FILTER (WHERE NOT is_hungarian) >= min_language_count THEN avg(v) FILTER (WHERE NOT is_hungarian) END
        FROM unnest(vectors, languages) WITH ORDINALITY AS sample (v, is_hungarian, i) JOIN weights USING (i)
    ) AS means (centroid, hungarian_mean, english_mean),
    LATERAL (SELECT l2_normalize(hungarian_mean - english_mean)) AS direction (axis);
END;

COMMENT ON FUNCTION summarize_vectors IS 'The mean of vectors, the distribution of the cosine between unrelated ones, and their language axis.';

CREATE FUNCTION calibrate_model(target_model_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_counted_vectors CONSTANT integer := get_max_counted_vectors();
    max_sample_size CONSTANT integer := 200;
    min_tickets_per_language CONSTANT integer := 3;
    -- The reference value counts as this many tickets, which stabilises a small sample.
    prior_weight CONSTANT integer := 10;
    -- Ordering by a hash gives the same sample every time, also on Citus.
    counted_ids CONSTANT text[] := ARRAY(
        SELECT ticket_id FROM embeddings WHERE model_id = target_model_id AND embedding IS NOT NULL
        ORDER BY hashtext(ticket_id), ticket_id LIMIT max_counted_vectors
    );
    sample_ids CONSTANT text[] := counted_ids[:max_sample_size];
    sample record;
    sample_mean models.centroid%TYPE;
    axis models.language_axis%TYPE;
    midpoint double precision;
    pair_mean double precision;
    pair_stddev double precision;
BEGIN
    SELECT array_agg(embedding ORDER BY ticket_id) AS vectors, array_agg(is_hungarian ORDER BY ticket_id) AS languages, count(*) AS size
    INTO sample
    FROM (
        SELECT e.ticket_id, e.embedding, w.is_hungarian FROM embeddings AS e JOIN keywords AS w ON w.ticket_id = e.ticket_id
        WHERE e.model_id = target_model_id AND e.ticket_id = ANY (sample_ids) AND e.embedding IS NOT NULL LIMIT max_sample_size
    ) AS sampled;
    SELECT * INTO sample_mean, pair_mean, pair_stddev, axis, midpoint
    FROM summarize_vectors(sample.vectors, sample.languages, min_tickets_per_language);
    pair_stddev := (sample.size * coalesce(pair_stddev, get_reference_stddev()) + prior_weight * get_reference_stddev())
        / (sample.size + prior_weight);
    UPDATE models SET sample_size = cardinality(counted_ids), centroid = sample_mean, mean_cosine = pair_mean,
        cosine_stddev = pair_stddev, language_axis = axis, language_midpoint = midpoint
    WHERE id = target_model_id;
END $$;

COMMENT ON FUNCTION calibrate_model IS 'Updates a model''s cosine statistics and language axis from a sample of its vectors.';

CREATE FUNCTION calibrate_stale_models(force boolean) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_counted_vectors CONSTANT integer := get_max_counted_vectors();
    target_model_id integer;
    previous_sample_size integer;
BEGIN
    FOR target_model_id, previous_sample_size IN SELECT id, sample_size FROM models ORDER BY id LOOP
        IF force OR abs(previous_sample_size - (
            SELECT count(*)
            FROM (SELECT 1 FROM embeddings WHERE model_id = target_model_id AND embedding IS NOT NULL LIMIT max_counted_vectors) AS sample
        )) > previous_sample_size / 10 THEN
            EXIT WHEN NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics'));
            -- A writer that has just pinned the model holds this row, and can be waiting for the caller's tickets.
            PERFORM FROM models WHERE id = target_model_id FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
            PERFORM calibrate_model(target_model_id);
        END IF;
    END LOOP;
END $$;

COMMENT ON FUNCTION calibrate_stale_models IS 'Calibrates each model whose number of vectors changed by a tenth; with force, every model.';

CREATE FUNCTION refresh_term_statistics(collection_size bigint) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_sample_size CONSTANT integer := 100000;
    sampling_interval CONSTANT integer := collection_size / max_sample_size + 1;
BEGIN
    DELETE FROM term_statistics;
    INSERT INTO term_statistics
    SELECT abs(term), count(*) * sampling_interval, count(*) FILTER (WHERE term > 0) * sampling_interval
    FROM (SELECT unnest(terms) FROM keywords WHERE hashtext(ticket_id) % sampling_interval = 0) AS t (term)
    GROUP BY 1 HAVING count(*) > 1 ORDER BY 1;
END $$;
REVOKE EXECUTE ON FUNCTION refresh_term_statistics FROM PUBLIC;

COMMENT ON FUNCTION refresh_term_statistics IS 'Rebuilds the table term_statistics from a sample of the tickets.';

CREATE FUNCTION count_pending_ticket_changes() RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    table_oid CONSTANT oid := 'ticketsearch.tickets'::regclass;
BEGIN
    RETURN pg_stat_get_xact_tuples_inserted(table_oid) + pg_stat_get_xact_tuples_updated(table_oid)
        + pg_stat_get_xact_tuples_deleted(table_oid);
END $$;

COMMENT ON FUNCTION count_pending_ticket_changes IS 'The rows of tickets that this session has written and not yet reported to pg_stat.';

CREATE FUNCTION count_ticket_changes() RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    table_oid CONSTANT oid := 'ticketsearch.tickets'::regclass;
BEGIN
    RETURN pg_stat_get_tuples_inserted(table_oid) + pg_stat_get_tuples_updated(table_oid)
        + pg_stat_get_tuples_deleted(table_oid) + ticketsearch.count_pending_ticket_changes();
END $$;

COMMENT ON FUNCTION count_ticket_changes IS 'The rows written to tickets, by PostgreSQL''s counters. A crash resets it; on Citus it is 0.';

CREATE FUNCTION refresh_stale_statistics(force boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    spelling_sample_size CONSTANT integer := 20000;
    current_change_count CONSTANT bigint := count_ticket_changes();
    collection_size CONSTANT bigint := (SELECT count(*) FROM keywords);
    -- Learning boilerplate takes seconds, so a growing collection of this size or more repeats it only when it has doubled.
    min_deferring_size CONSTANT integer := 500;
    previous record;
    changed_count bigint;
    is_required boolean;
    is_stale boolean;
    is_learning_due boolean;
BEGIN
    SELECT * INTO previous FROM collection;
    changed_count := greatest(abs(collection_size - previous.ticket_count), abs(current_change_count - previous.change_count));
    is_required := force OR coalesce(previous.counted_at < now() - interval '1 day', false);
    is_stale := is_required OR changed_count > previous.ticket_count / 10;
    is_learning_due := is_required OR collection_size < greatest(previous.ticket_count, min_deferring_size)
        OR previous.unlearned_count + changed_count >= collection_size / 2;
    IF is_stale THEN
        IF NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
            RETURN false;
        END IF;
        IF is_learning_due THEN
            PERFORM refresh_boilerplate(collection_size);
        END IF;
        PERFORM refresh_term_statistics(collection_size);
        PERFORM refresh_spellings((collection_size / spelling_sample_size + 1)::int);
        UPDATE collection SET ticket_count = collection_size, counted_at = now(), change_count = current_change_count,
            unlearned_count = CASE WHEN is_learning_due THEN 0 ELSE unlearned_count + changed_count END;
        PERFORM pg_stat_force_next_flush();  -- so that other sessions count the same changes
    END IF;
    PERFORM calibrate_stale_models(is_stale);
    -- Every keyword search scans the whole pending list.
    PERFORM gin_clean_pending_list('keywords_terms');
    RETURN is_stale;
EXCEPTION WHEN lock_not_available OR serialization_failure OR unique_violation THEN
    RETURN false;  -- a concurrent transaction is refreshing them
END $$;

COMMENT ON FUNCTION refresh_stale_statistics IS 'The body of refresh_statistics(), for callers that run as the owner.';

CREATE OR REPLACE FUNCTION refresh_statistics(force boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    RETURN refresh_stale_statistics(force);
END $$;

COMMENT ON FUNCTION refresh_statistics IS
    'Refreshes the statistics if a tenth of the tickets changed or a day has passed. Returns whether it did.';

CREATE FUNCTION compute_boilerplate_checksum() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT bit_xor(hash # hashtextextended(kind, hash)) FROM boilerplate), 0)
        # coalesce((SELECT bit_xor(hashtextextended(pattern, 0)) FROM boilerplate_patterns), 0);
END $$;

COMMENT ON FUNCTION compute_boilerplate_checksum IS 'A hash of the learned boilerplate and the DBA''s patterns; 0 if there are none.';

CREATE FUNCTION schedule_reindex() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    current_checksum CONSTANT bigint := compute_boilerplate_checksum();
BEGIN
    IF current_checksum <> (SELECT boilerplate_checksum FROM collection) AND pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
        UPDATE collection SET boilerplate_checksum = current_checksum, reindex_after = '';
    END IF;
END $$;
REVOKE EXECUTE ON FUNCTION schedule_reindex FROM PUBLIC;

COMMENT ON FUNCTION schedule_reindex IS 'Restarts the reindexing if the learned boilerplate or the DBA''s patterns have changed.';

CREATE FUNCTION reindex_next_page() RETURNS boolean
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    page_size CONSTANT integer := 200;
    last_id text;
    stored record;
    ticket tickets;
BEGIN
    PERFORM schedule_reindex();
    IF (SELECT reindex_after FROM collection) IS NULL OR NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
        RETURN false;
    END IF;
    last_id := (SELECT reindex_after FROM collection);
    FOR stored IN
        SELECT t.id, t.title, t.description, t.resolution, w.problem_digest, w.fix_stems
        FROM tickets AS t JOIN keywords AS w ON w.ticket_id = t.id
        WHERE t.id > last_id AND w.ticket_id > last_id ORDER BY t.id LIMIT page_size
    LOOP
        IF (stored.problem_digest, stored.fix_stems) IS DISTINCT FROM (
            compute_problem_digest(build_embedding_text(stored.title, stored.description)), compute_fix_stems(stored.resolution)
        ) THEN
            ticket.id := stored.id;
            SELECT * INTO ticket FROM tickets WHERE id = ticket.id FOR SHARE SKIP LOCKED;
            IF NOT FOUND THEN  -- a later call continues here
                UPDATE collection SET reindex_after = last_id;
                RETURN false;
            END IF;
            PERFORM rebuild_ticket_rows(ticket, NULL);
        END IF;
        last_id := stored.id;
    END LOOP;
    IF FOUND THEN
        UPDATE collection SET reindex_after = last_id;
        RETURN true;
    END IF;
    UPDATE collection SET reindex_after = NULL;
    PERFORM refresh_term_statistics((SELECT ticket_count FROM collection));
    RETURN false;
END $$;
REVOKE EXECUTE ON FUNCTION reindex_next_page FROM PUBLIC;

COMMENT ON FUNCTION reindex_next_page IS 'The body of reindex_page(), for callers that run as the owner.';

CREATE FUNCTION reindex_page() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    RETURN reindex_next_page();
END $$;

COMMENT ON FUNCTION reindex_page IS
    'Updates the keywords of the next tickets that changed boilerplate affects, and queues them. Returns whether to call it again.';

CREATE FUNCTION measure_cohesion(documents text[], group_keys bigint[], subgroup_keys bigint[], document_indexes integer[])
RETURNS TABLE (group_key bigint, pair_count bigint, lift double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET enable_nestloop = off
BEGIN ATOMIC
    WITH stemmed AS MATERIALIZED (
        SELECT document_index, extract_stems(content, 24) AS stems
        FROM unnest(documents) WITH ORDINALITY AS d (content, document_index) WHERE content <> ''
    ), vectors AS MATERIALIZED (
        SELECT document_index, stem, idf / sqrt(sum(idf * idf) OVER (PARTITION BY document_index)) AS weight
        FROM (
            SELECT document_index, stem, ln(1 + cardinality(documents)::float8 / count(*) OVER (PARTITION BY stem)) AS idf
            FROM stemmed, unnest(stems) AS stem
        ) AS postings
    ), members AS MATERIALIZED (
        -- At most 60 documents of a subgroup are compared.
        SELECT group_key, subgroup_key, document_index FROM (
            SELECT *, row_number() OVER (PARTITION BY group_key, subgroup_key ORDER BY document_index) AS member_index
            FROM unnest(group_keys, subgroup_keys, document_indexes) AS m (group_key, subgroup_key, document_index)
            WHERE document_index IN (SELECT document_index FROM vectors)
        ) AS numbered WHERE member_index <= 60
        UNION ALL
        -- The baseline, in which copies of one document, such as alerts, count as a thirtieth at most.
        SELECT NULL, 0, document_index FROM (
            SELECT document_index, row_number() OVER (PARTITION BY stems ORDER BY document_index) AS copy_index, count(*) OVER () AS total
            FROM stemmed WHERE stems <> '{}'
        ) AS numbered WHERE copy_index <= 1 + total / 30
    ), sums AS (
        -- For unit vectors, the sum of all pairs' cosines is the squared norm of their sum less their number.
        SELECT group_key, sum(square) AS cosine_sum, sum(member_count * (member_count - 1)) AS ordered_pairs
        FROM (
            SELECT group_key, sum(weight) ^ 2 - sum(weight ^ 2), 0 FROM members JOIN vectors USING (document_index)
            GROUP BY group_key, subgroup_key, stem
            UNION ALL
            SELECT group_key, 0, count(*) FROM members GROUP BY group_key, subgroup_key
        ) AS parts (group_key, square, member_count)
        GROUP BY group_key HAVING max(member_count) > 1
    )
    SELECT group_key, (ordered_pairs / 2)::bigint,
        cosine_sum / ordered_pairs / (SELECT greatest(cosine_sum / ordered_pairs, 0.005) FROM sums WHERE group_key IS NULL)
    FROM sums WHERE group_key IS NOT NULL;
END;

COMMENT ON FUNCTION measure_cohesion IS
    'For each group, the mean TF-IDF cosine between documents of one subgroup, as a multiple of that between random documents.';

CREATE FUNCTION is_incoherent(lift double precision, pair_count bigint, segment_hash bigint, segment_kind text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- A label or an opening clause is unlikely to be a symptom, so it needs less evidence.
    max_lift CONSTANT double precision := CASE WHEN segment_kind IN ('field', 'lead-in') THEN 4 ELSE 2.75 END;
BEGIN
    RETURN lift + 5 / sqrt(pair_count)
        < max_lift + 0.75 * EXISTS (SELECT 1 FROM boilerplate WHERE hash = segment_hash AND kind = segment_kind)::int;
END $$;

COMMENT ON FUNCTION is_incoherent IS 'Whether a result of measure_cohesion() shows that a segment says nothing about its tickets.';

CREATE FUNCTION learn_problem_boilerplate(titles text[], descriptions text[], fixes text[])
RETURNS TABLE (segment_hash bigint, segment_kind text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp SET enable_nestloop = off AS $$
DECLARE
    min_ticket_count CONSTANT integer := greatest(6, cardinality(titles) / 200);
    label_pattern CONSTANT text := '(?n)^[-*# ]*[A-Z\u00c0-\u0170][^:]*: ';
    min_form_fields CONSTANT integer := 3;
    -- Lines of code and logs are never boilerplate.
    code_pattern CONSTANT text := '[{}=<]|\w\(|;\s*$|^\s|^[a-z]\w* ?:|^at \S+$|\[[A-Z]{4,5} ?\]';
    -- Longer values are prose, which describes the problem.
    max_field_words CONSTANT double precision := 3.5;
    -- A lead-in with fewer continuations is part of one sentence.
    min_continuations CONSTANT integer := 4;
    -- A sentence that is all that more of its tickets have left is their problem.
    max_sole_fraction CONSTANT double precision := 0.15;
BEGIN
    RETURN QUERY
    WITH segments AS MATERIALIZED (
        SELECT ticket_index::int, is_title, s.*,
            is_form AND s.sentence_index = 1 AND s.lead_in COLLATE "C" ~ label_pattern AS is_form_line
        FROM (
            SELECT ticket_index, is_title, remove_wrapping(plain_text) AS unwrapped,
                NOT is_title AND regexp_count(plain_text COLLATE "C", label_pattern) >= min_form_fields AS is_form
            FROM unnest(titles, descriptions) WITH ORDINALITY AS t (title, description, ticket_index),
                LATERAL (VALUES (t.title, true), (t.description, false)) AS f (content, is_title),
                left(to_plain_text(f.content), get_cleaning_limit()) AS plain_text
            OFFSET 0
        ) AS texts, split_segments(unwrapped) AS s
    ), occurrences AS MATERIALIZED (
        SELECT DISTINCT ON (1, 2, 3) v.kind, v.hash, s.ticket_index, s.sentence_hash,
            cardinality(string_to_array(rtrim(substr(s.sentence, length(s.lead_in) + 1)), ' ')) AS value_words
        FROM segments AS s, LATERAL (VALUES
            ('sentence', CASE WHEN s.is_form_line OR (s.lead_in IS NULL OR right(s.lead_in, 2) <> ': ' OR length(s.sentence) > 40)
                AND s.sentence COLLATE "C" ~ '[A-Za-z]{2}' THEN s.sentence_hash END),
            ('lead-in', CASE WHEN s.is_form_line OR s.lead_in LIKE '% % % %' THEN s.lead_in_hash END),
            ('field', CASE WHEN s.is_form_line AND is_field_label(s.lead_in) THEN s.lead_in_hash END)
        ) AS v (kind, hash)
        WHERE v.hash IS NOT NULL AND s.sentence COLLATE "C" !~ code_pattern ORDER BY 1, 2, 3, 4
    ), frequent AS MATERIALIZED (
        SELECT kind, hash, row_number() OVER () AS group_key FROM occurrences GROUP BY kind, hash
        HAVING count(*) >= min_ticket_count AND CASE kind
            WHEN 'field' THEN avg(value_words) < max_field_words
            WHEN 'lead-in' THEN count(DISTINCT sentence_hash) >= min_continuations
            ELSE true
        END
    ), evidence AS (
        -- What a ticket is about apart from its frequent segments: its fix, and its title if that is rare.
        SELECT array_agg(concat(fix, ' ' || title) ORDER BY ticket_index) AS documents
        FROM unnest(fixes) WITH ORDINALITY AS f (fix, ticket_index) LEFT JOIN (
            SELECT ticket_index, string_agg(substr(sentence, coalesce(length(lead_in), 0) + 1), '' ORDER BY sentence_index) AS title
            FROM segments WHERE is_title AND sentence_hash NOT IN (SELECT hash FROM frequent WHERE kind = 'sentence')
            GROUP BY ticket_index
        ) AS rare_titles USING (ticket_index)
    ), members AS (
        -- A field is informative if the tickets with the same value are alike.
        SELECT array_agg(group_key) AS group_keys, array_agg(ticket_index) AS ticket_indexes,
            array_agg(CASE kind WHEN 'field' THEN sentence_hash ELSE 0 END) AS subgroup_keys
        FROM occurrences JOIN frequent USING (kind, hash)
    ), incoherent AS MATERIALIZED (
        SELECT kind, hash FROM frequent
        JOIN (SELECT c.* FROM members, evidence, measure_cohesion(documents, group_keys, subgroup_keys, ticket_indexes) AS c) AS c USING (group_key)
        WHERE is_incoherent(lift, pair_count, hash, kind)
    ), tickets_with_remainder AS MATERIALIZED (
        SELECT DISTINCT ticket_index FROM segments
        WHERE sentence_hash NOT IN (SELECT hash FROM incoherent WHERE kind = 'sentence')
            AND coalesce(lead_in_hash NOT IN (SELECT hash FROM incoherent WHERE kind = 'field'), true)
    )
    SELECT hash, kind FROM incoherent JOIN occurrences USING (kind, hash) LEFT JOIN tickets_with_remainder AS r USING (ticket_index)
    GROUP BY hash, kind HAVING avg((r.ticket_index IS NULL)::int) <= max_sole_fraction;
END $$;

COMMENT ON FUNCTION learn_problem_boilerplate IS 'The sentences, lead-ins and form fields that are boilerplate in a sample of tickets.';

CREATE FUNCTION learn_closing_notes(titles text[], descriptions text[], categories text[], fixes text[]) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    min_ticket_count CONSTANT integer := greatest(5, cardinality(titles) / 200);
    note_hashes bigint[];
    ticket_indexes integer[];
    problems text[];
BEGIN
    SELECT array_agg(note_hash), array_agg(ticket_index) INTO note_hashes, ticket_indexes
    FROM (
        SELECT *, count(*) OVER (PARTITION BY note_hash) AS ticket_count FROM (
            SELECT DISTINCT hash_segment(sentence, true) AS note_hash, ticket_index
            FROM unnest(fixes) WITH ORDINALITY AS f (fix, ticket_index), string_to_table(fix, E'\n') AS sentence
            -- A link or an action such as a restart is a fix, however many problems it closes.
            WHERE strpos(sentence, '://') = 0 AND 0 < ALL (extract_stems(sentence, 8))
        ) AS notes
    ) AS counted WHERE ticket_count >= min_ticket_count;
    IF note_hashes IS NULL THEN
        RETURN;
    END IF;
    problems := ARRAY(
        SELECT concat(t.category, ' ', p.title, ' ', p.description)
        FROM unnest(titles, descriptions, categories) WITH ORDINALITY AS t (title, description, category, ticket_index),
            extract_problem(t.title, left(t.description, 1500)) AS p
        ORDER BY ticket_index
    );
    RETURN QUERY
    SELECT group_key
    FROM measure_cohesion(problems, note_hashes, array_fill(0::bigint, ARRAY[cardinality(note_hashes)]), ticket_indexes)
    WHERE is_incoherent(lift, pair_count, group_key, 'closing note');
END $$;

COMMENT ON FUNCTION learn_closing_notes IS 'The hashes of the sentences of resolutions that close unrelated problems in a sample of tickets.';

CREATE FUNCTION replace_boilerplate(kinds text[], new_hashes bigint[], new_kinds text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    DELETE FROM boilerplate WHERE kind = ANY (kinds);
    INSERT INTO boilerplate SELECT * FROM unnest(new_hashes, new_kinds);
END $$;
REVOKE EXECUTE ON FUNCTION replace_boilerplate FROM PUBLIC;

COMMENT ON FUNCTION replace_boilerplate IS 'Replaces the rows of boilerplate that have one of kinds.';

CREATE FUNCTION get_sampling_interval(collection_size bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2 ^ ceil(log(2, greatest(collection_size / 2000.0, 1)));

COMMENT ON FUNCTION get_sampling_interval IS 'Boilerplate is learned from one in this many tickets, which gives about 2,000 at most.';

CREATE FUNCTION get_boilerplate_sample(sampling_interval integer, pending_rows json) RETURNS SETOF tickets
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    pending CONSTANT tickets[] := ARRAY(
        SELECT t FROM json_populate_recordset(NULL::tickets, pending_rows) AS t WHERE hashtext(id) % sampling_interval = 0
    );
    pending_ids CONSTANT text[] := ARRAY(SELECT id FROM unnest(pending));
BEGIN
    RETURN QUERY SELECT * FROM tickets WHERE hashtext(id) % sampling_interval = 0 AND id <> ALL (pending_ids);
    RETURN QUERY SELECT * FROM unnest(pending);
END $$;

COMMENT ON FUNCTION get_boilerplate_sample IS 'One in every sampling_interval of the tickets, as they will be once pending_rows are saved.';

CREATE FUNCTION refresh_boilerplate(collection_size bigint, pending_rows json DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_markup_length CONSTANT integer := 50000;
    sample record;
    hashes bigint[];
    kinds text[];
    fixes text[];
    new_checksum bigint;
BEGIN
    SELECT array_agg(left(title, max_markup_length)) AS titles, array_agg(left(description, max_markup_length)) AS descriptions,
        array_agg(category) AS categories, array_agg(left(resolution, max_markup_length)) AS resolutions
    INTO sample
    FROM (SELECT * FROM get_boilerplate_sample(get_sampling_interval(collection_size), pending_rows) ORDER BY hashtextextended(id, 1)) AS t;
    new_checksum := hash_record_extended(sample, 0);
    IF new_checksum # compute_boilerplate_checksum() = (SELECT sample_checksum FROM collection) THEN
        RETURN;
    END IF;
    fixes := ARRAY(SELECT array_to_string(extract_fix_sentences(resolution), E'\n') FROM unnest(sample.resolutions) AS resolution);
    SELECT array_agg(segment_hash), array_agg(segment_kind) INTO hashes, kinds
    FROM learn_problem_boilerplate(sample.titles, sample.descriptions, fixes);
    PERFORM replace_boilerplate('{sentence,lead-in,field}', hashes, kinds);
    hashes := ARRAY(SELECT learn_closing_notes(sample.titles, sample.descriptions, sample.categories, fixes));
    PERFORM replace_boilerplate('{closing note}', hashes, array_fill('closing note'::text, ARRAY[cardinality(hashes)]));
    new_checksum := new_checksum # compute_boilerplate_checksum();
    UPDATE collection SET sample_checksum = new_checksum;
    PERFORM schedule_reindex();
END $$;
REVOKE EXECUTE ON FUNCTION refresh_boilerplate FROM PUBLIC;

COMMENT ON FUNCTION refresh_boilerplate IS 'Rebuilds the table boilerplate from a sample of the stored tickets and of pending_rows, unless that sample is unchanged.';

CREATE FUNCTION sample_pending_tickets(pending_ids text[], pending_count integer) RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    stored_count CONSTANT bigint := (SELECT ticket_count FROM collection);
    sampling_interval CONSTANT integer := get_sampling_interval(stored_count + pending_count);
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    RETURN ARRAY(SELECT id FROM unnest(pending_ids) AS id WHERE pending_count > stored_count / 2 AND hashtext(id) % sampling_interval = 0);
END $$;

COMMENT ON FUNCTION sample_pending_tickets IS
    'Those of pending_ids that learn_from_pending_tickets() needs; none unless pending_count tickets enlarge the collection by half.';

CREATE FUNCTION learn_from_pending_tickets(pending_rows json, pending_count integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET jit = off AS $$
DECLARE
    stored_count CONSTANT bigint := (SELECT ticket_count FROM collection);
    pending_ids CONSTANT text[] := ARRAY(SELECT id FROM json_to_recordset(pending_rows) AS r (id text));
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    IF pending_count > stored_count / 2 AND (SELECT count(*) FROM tickets WHERE id = ANY (pending_ids)) < cardinality(pending_ids) / 2
        AND current_setting('transaction_isolation') = 'read committed' AND pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
        PERFORM refresh_boilerplate(stored_count + pending_count, pending_rows);
        IF NOT EXISTS (SELECT 1 FROM keywords) THEN
            UPDATE collection SET reindex_after = NULL;
        END IF;
    END IF;
END $$;

COMMENT ON FUNCTION learn_from_pending_tickets IS
    'Learns boilerplate ahead of a write of pending_count mostly new tickets. pending_rows are those that sample_pending_tickets() selects.';

CREATE FUNCTION list_boilerplate() RETURNS TABLE (kind text, content text, ticket_count bigint)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
#variable_conflict use_column
DECLARE
    max_sample_size CONSTANT integer := 3000;
BEGIN
    RETURN QUERY
    WITH sample AS MATERIALIZED (
        SELECT id, resolution, to_plain_text(title) AS title,
            left(to_plain_text(description), get_cleaning_limit()) AS description
        FROM (SELECT * FROM tickets ORDER BY hashtextextended(id, 1) LIMIT max_sample_size) AS t
    ), texts AS MATERIALIZED (
        SELECT id, original, remove_wrapping(original) AS unwrapped FROM sample, unnest(ARRAY[title, description]) AS original
    ), found AS (
        SELECT id, v.kind, v.content FROM texts, split_segments(unwrapped) AS s, LATERAL (
            VALUES ('sentence', sentence_hash, sentence), ('lead-in', lead_in_hash, lead_in), ('field', lead_in_hash, lead_in)
        ) AS v (kind, hash, content)
        WHERE (v.hash, v.kind) IN (SELECT hash, kind FROM boilerplate)
            AND (v.kind = 'field' OR (s.lead_in_hash, 'field') NOT IN (SELECT hash, kind FROM boilerplate) OR s.lead_in IS NULL)
        UNION ALL
        SELECT id, 'closing note', resolution FROM sample WHERE resolution ~ '\S' AND compute_fix_stems(resolution) IS NULL
        UNION ALL
        SELECT id, 'rule', sentence FROM texts, split_segments(original)
        WHERE original <> unwrapped AND strpos(unwrapped, rtrim(sentence)) = 0
            AND (length(clean_sentence(sentence)) IN (0, length(sentence))) AND strpos(unwrapped, right(rtrim(sentence, '. '), 12)) = 0
    )
    (
        SELECT kind, left(btrim(content), 300), count(DISTINCT id) FROM found GROUP BY 1, 2
        HAVING kind NOT IN ('rule', 'closing note') OR count(DISTINCT id) > 1
    )
    UNION ALL
    SELECT 'pattern', pattern, (SELECT count(DISTINCT id) FROM texts WHERE regexp_like(original, pattern, 'in')) FROM boilerplate_patterns
    ORDER BY 3 DESC, 1, 2;
END $$;

COMMENT ON FUNCTION list_boilerplate IS 'What searches leave out, by kind, with the number of tickets that have it among at most 3,000.';

CREATE FUNCTION get_min_refresh_interval() RETURNS integer
LANGUAGE sql STABLE
RETURN CASE current_setting('transaction_isolation') WHEN 'serializable' THEN 10 ELSE 1 END;

COMMENT ON FUNCTION get_min_refresh_interval IS 'The fewest written rows that trigger a refresh.';

CREATE FUNCTION is_refresh_due() RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- Twice the threshold of refresh_statistics(), so that a running worker does it first.
    max_changed_fraction CONSTANT numeric := 0.2;
BEGIN
    RETURN (
        SELECT abs(count_ticket_changes() - change_count) >= greatest(ticket_count * max_changed_fraction, get_min_refresh_interval())
        FROM collection
    );
END $$;

COMMENT ON FUNCTION is_refresh_due IS 'Whether a fifth of the tickets have been written since the statistics were refreshed.';

CREATE FUNCTION is_calibration_check_due(model_id integer, ticket_id text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- The check counts the vectors, so only one in this many triggers it.
    min_interval CONSTANT integer := get_min_refresh_interval();
BEGIN
    RETURN (
        SELECT sample_size < get_max_counted_vectors() AND hashtext(ticket_id) % greatest(sample_size / 50, min_interval) = 0
        FROM models WHERE id = model_id
    );
END $$;

COMMENT ON FUNCTION is_calibration_check_due IS 'Whether storing a ticket''s vector is to trigger calibrate_stale_models().';

CREATE FUNCTION refresh_statistics_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    -- A concurrent refresh cannot see this transaction, so after a bulk write its end is worth waiting for.
    min_bulk_rows CONSTANT integer := 100;
    -- A larger collection is left to the worker.
    max_reindexed_tickets CONSTANT integer := 2000;
    deadline CONSTANT timestamptz := clock_timestamp() + interval '3 seconds';
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF is_schema_replicated() THEN
        RETURN NULL;
    END IF;
    IF TG_OP = 'TRUNCATE' OR is_refresh_due() THEN
        WHILE NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) LOOP
            IF count_pending_ticket_changes() < min_bulk_rows OR clock_timestamp() > deadline THEN
                RETURN NULL;
            END IF;
            PERFORM pg_sleep(0.05);
        END LOOP;
        PERFORM refresh_stale_statistics(TG_OP = 'TRUNCATE');
    ELSE
        PERFORM calibrate_stale_models(false);
    END IF;
    -- The rows that this locks are released at once, so it cannot cause a deadlock.
    IF (SELECT ticket_count FROM collection) <= max_reindexed_tickets THEN
        WHILE reindex_next_page() LOOP
        END LOOP;
    END IF;
    IF TG_LEVEL = 'ROW' THEN  -- after SET CONSTRAINTS IMMEDIATE, the transaction can write again
        PERFORM set_config('ticketsearch.defer_statistics', '', true);
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR serialization_failure OR deadlock_detected THEN
    RETURN NULL;  -- a concurrent transaction is calibrating
END $$;

COMMENT ON FUNCTION refresh_statistics_at_commit IS 'The trigger function that refreshes stale statistics and calibrations.';

CREATE CONSTRAINT TRIGGER "Refresh statistics" AFTER INSERT OR UPDATE OR DELETE ON tickets
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
WHEN (
    current_setting('ticketsearch.defer_statistics', true) IS DISTINCT FROM 'on' AND is_refresh_due()
    AND set_config('ticketsearch.defer_statistics', 'on', true) IS NOT NULL
) EXECUTE FUNCTION refresh_statistics_at_commit();

CREATE CONSTRAINT TRIGGER "Refresh calibration" AFTER UPDATE OF embedding ON embeddings
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
WHEN (
    current_setting('ticketsearch.defer_statistics', true) IS DISTINCT FROM 'on' AND is_calibration_check_due(NEW.model_id, NEW.ticket_id)
    AND set_config('ticketsearch.defer_statistics', 'on', true) IS NOT NULL
) EXECUTE FUNCTION refresh_statistics_at_commit();

CREATE TRIGGER "Reset statistics" AFTER TRUNCATE ON tickets
FOR EACH STATEMENT EXECUTE FUNCTION refresh_statistics_at_commit();

CREATE FUNCTION register_initial_model(model_name text, model_dimensions integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    UPDATE models SET dimensions = model_dimensions WHERE name = model_name AND dimensions IS NULL;
    IF EXISTS (SELECT 1 FROM models WHERE name = model_name) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.model'));
    IF NOT EXISTS (SELECT 1 FROM embeddings WHERE embedding IS NOT NULL) THEN
        DELETE FROM query_embeddings WHERE model_id = 1;
        UPDATE models SET name = model_name, dimensions = model_dimensions, revision = NULL, endpoint = NULL, probe = NULL,
            lsh_center = NULL, is_lsh_ready = false
        WHERE id = 1;
    END IF;
END $$;

COMMENT ON FUNCTION register_initial_model IS 'Sets a model''s unknown dimensions, or replaces the model of a database without vectors.';

CREATE FUNCTION enqueue_page(target_model_id integer, after_id text, OUT last_id text, OUT skipped_count integer)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    page_size CONSTANT integer := 500;
    locked_ticket record;
    ticket record;
BEGIN
    skipped_count := 0;
    FOR ticket IN
        SELECT t.id, (e.status, e.category, e.created_at, e.digest)
            IS NOT DISTINCT FROM (t.status, t.category, t.created_at, compute_text_digest(t.title, t.description)) AS is_current
        FROM tickets AS t
        LEFT JOIN (SELECT * FROM embeddings WHERE model_id = target_model_id AND ticket_id > after_id) AS e ON e.ticket_id = t.id
        WHERE t.id > after_id ORDER BY t.id LIMIT page_size
    LOOP
        last_id := ticket.id;
        CONTINUE WHEN ticket.is_current;
        SELECT status, category, created_at, compute_text_digest(title, description) AS digest INTO locked_ticket
        FROM tickets WHERE id = last_id FOR SHARE SKIP LOCKED;
        IF FOUND THEN
            PERFORM enqueue_ticket(
                last_id, target_model_id, locked_ticket.status, locked_ticket.category, locked_ticket.created_at, locked_ticket.digest
            );
        ELSE
            skipped_count := skipped_count + 1;
        END IF;
    END LOOP;
END $$;

COMMENT ON FUNCTION enqueue_page IS 'Queues, for one model, the tickets after after_id whose embeddings row is missing or outdated.';

CREATE FUNCTION delete_embedding_page(target_model_id integer, after_id text, OUT last_id text, OUT skipped_count integer)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    page_size CONSTANT integer := 500;
    target_ticket_id text;
BEGIN
    skipped_count := 0;
    IF EXISTS (SELECT 1 FROM models WHERE id = target_model_id) THEN
        RAISE 'Model % is still registered', target_model_id USING ERRCODE = 'TS002';
    ELSIF after_id = '' THEN
        DELETE FROM query_embeddings WHERE model_id = target_model_id;
    END IF;
    FOR target_ticket_id IN
        SELECT ticket_id FROM embeddings WHERE model_id = target_model_id AND ticket_id > after_id ORDER BY ticket_id LIMIT page_size
    LOOP
        last_id := target_ticket_id;
        PERFORM FROM embeddings WHERE ticket_id = target_ticket_id AND model_id = target_model_id FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            DELETE FROM embeddings WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
        ELSE
            skipped_count := skipped_count + 1;
        END IF;
    END LOOP;
END $$;

COMMENT ON FUNCTION delete_embedding_page IS 'Deletes a dropped model''s embeddings rows for the tickets after after_id.';

CREATE FUNCTION activate_model(target_model_id integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- refresh_statistics takes this lock before it writes to models.
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.statistics'));
    PERFORM calibrate_model(target_model_id);
    UPDATE models SET active = false WHERE active;
    UPDATE models SET active = true WHERE id = target_model_id;
    IF NOT FOUND THEN
        RAISE 'Model % was dropped', target_model_id USING ERRCODE = 'TS002';
    END IF;
END $$;

COMMENT ON FUNCTION activate_model IS 'Calibrates a model and makes it the active one.';

CREATE FUNCTION check_model_coverage(old_model_id integer, new_model_id integer, queued_before timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    missing_count CONSTANT bigint := (
        SELECT count(*) FROM embeddings AS source
        LEFT JOIN embeddings AS target ON target.ticket_id = source.ticket_id AND target.model_id = new_model_id
        WHERE source.model_id = old_model_id AND source.embedding IS NOT NULL AND target.embedding IS NULL
            AND (target.ticket_id IS NULL OR target.error IS NOT NULL OR target.queued_at < queued_before)
    );
BEGIN
    IF missing_count > 0 THEN
        RAISE '% tickets have no vector from %. See `ticketsearch db status`, or switch anyway with --force',
            missing_count, (SELECT name FROM models WHERE id = new_model_id) USING ERRCODE = 'TS002';
    END IF;
END $$;

COMMENT ON FUNCTION check_model_coverage IS
    'Raises SQLSTATE TS002 if a ticket has a vector from the old model and none from the new, unless it was queued after queued_before.';

CREATE FUNCTION pin_model(model_name text, model_revision text, model_endpoint text, model_probe bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('embeddings', 'UPDATE');
    PERFORM FROM models WHERE name = model_name AND probe IS NULL FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE models SET revision = model_revision, endpoint = model_endpoint, probe = model_probe WHERE name = model_name;
    END IF;
END $$;

COMMENT ON FUNCTION pin_model IS 'Records a model''s revision, endpoint and probe, unless it already has a probe.';

CREATE FUNCTION compute_lsh_hash(embedding vector, center vector) RETURNS bit varying
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN binary_quantize(embedding - center);

COMMENT ON FUNCTION compute_lsh_hash IS 'The sign bits of embedding - center, or null if either is null.';

CREATE FUNCTION store_lsh_hash(
    target_ticket_id text, target_model_id integer, new_hash bit varying, new_status text, new_category text, new_created_at timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF new_hash IS NULL THEN
        DELETE FROM ticketsearch.lsh_hashes WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
        RETURN;
    END IF;
    INSERT INTO ticketsearch.lsh_hashes (model_id, hash, ticket_id, status, category, created_at)
    VALUES (target_model_id, new_hash, target_ticket_id, new_status, new_category, new_created_at)
    ON CONFLICT (ticket_id, model_id) DO UPDATE SET
        hash = excluded.hash, status = excluded.status, category = excluded.category, created_at = excluded.created_at;
END $$;

COMMENT ON FUNCTION store_lsh_hash IS 'Upserts a row of lsh_hashes, or deletes it if new_hash is null.';

CREATE FUNCTION sync_lsh_hash() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    target_model_id integer;
    center models.lsh_center%TYPE;
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF current_setting('session_replication_role') = 'replica' AND is_schema_replicated() THEN
        RETURN NULL;
    END IF;
    IF TG_OP <> 'INSERT' AND (OLD.ticket_id, OLD.model_id) IS DISTINCT FROM (NEW.ticket_id, NEW.model_id) THEN
        PERFORM store_lsh_hash(OLD.ticket_id, OLD.model_id, NULL, NULL, NULL, NULL);
    END IF;
    target_model_id := NEW.model_id;
    SELECT lsh_center INTO center FROM models WHERE id = target_model_id;
    IF center IS NOT NULL THEN
        PERFORM store_lsh_hash(NEW.ticket_id, NEW.model_id, compute_lsh_hash(NEW.embedding, center), NEW.status, NEW.category, NEW.created_at);
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION sync_lsh_hash FROM PUBLIC;

COMMENT ON FUNCTION sync_lsh_hash IS 'The trigger function that maintains lsh_hashes for every write to embeddings.';

CREATE TRIGGER "Add hash" AFTER INSERT ON embeddings FOR EACH ROW
WHEN (NEW.embedding IS NOT NULL) EXECUTE FUNCTION sync_lsh_hash();

CREATE TRIGGER "Maintain hash" AFTER UPDATE OF ticket_id, model_id, embedding, status, category, created_at ON embeddings FOR EACH ROW
WHEN (NEW.embedding IS NOT NULL OR OLD.embedding IS NOT NULL) EXECUTE FUNCTION sync_lsh_hash();

CREATE TRIGGER "Delete hash" AFTER DELETE ON embeddings FOR EACH ROW
WHEN (current_setting('session_replication_role') = 'replica') EXECUTE FUNCTION sync_lsh_hash();

CREATE FUNCTION propose_lsh_center(target_model_id integer) RETURNS vector
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    min_sample_size CONSTANT integer := 100;
    -- As a fraction of the typical distance between a vector and the centroid. Sampling alone causes 0.1.
    max_drift CONSTANT double precision := 0.5;
    model models;
BEGIN
    SELECT * INTO model FROM models WHERE id = target_model_id;
    IF model.sample_size < min_sample_size THEN
        RETURN CASE WHEN model.lsh_center IS NULL THEN array_fill(0, ARRAY[model.dimensions])::vector END;
    END IF;
    RETURN CASE
        WHEN model.lsh_center IS NULL
            OR l2_distance(model.lsh_center, model.centroid) > max_drift * sqrt(greatest(1 - vector_norm(model.centroid) ^ 2, 1e-6))
        THEN model.centroid
    END;
END $$;

COMMENT ON FUNCTION propose_lsh_center IS 'A new lsh_center for a model that has none or whose vectors have drifted from it; otherwise null.';

CREATE FUNCTION start_lsh_build(target_model_id integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    new_center vector;
BEGIN
    -- refresh_statistics takes this lock before it writes to models.
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.statistics'));
    PERFORM calibrate_model(target_model_id);
    new_center := propose_lsh_center(target_model_id);
    IF new_center IS NOT NULL THEN
        UPDATE models SET lsh_center = new_center, is_lsh_ready = false WHERE id = target_model_id;
    END IF;
END $$;

COMMENT ON FUNCTION start_lsh_build IS 'Calibrates a model, and sets its lsh_center unless the current one still fits.';

CREATE FUNCTION sync_lsh_page(target_model_id integer, after_id text, OUT last_id text, OUT skipped_count integer)
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    page_size CONSTANT integer := 500;
    -- scale_vector() detoasts it once, instead of for each row.
    center CONSTANT vector := (SELECT scale_vector(lsh_center, 1) FROM models WHERE id = target_model_id AND lsh_center IS NOT NULL);
    candidate record;
    locked_row record;
BEGIN
    skipped_count := 0;
    FOR candidate IN
        SELECT e.ticket_id, h.hash IS NOT DISTINCT FROM compute_lsh_hash(e.embedding, center) AND (
            h.hash IS NULL OR (h.status, h.category, h.created_at) IS NOT DISTINCT FROM (e.status, e.category, e.created_at)
        ) AS is_current
        FROM embeddings AS e
        LEFT JOIN lsh_hashes AS h ON h.ticket_id = e.ticket_id AND h.model_id = target_model_id AND h.ticket_id > after_id
        WHERE e.model_id = target_model_id AND e.ticket_id > after_id ORDER BY e.ticket_id LIMIT page_size
    LOOP
        last_id := candidate.ticket_id;
        CONTINUE WHEN candidate.is_current;
        SELECT embedding, status, category, created_at INTO locked_row
        FROM embeddings WHERE ticket_id = last_id AND model_id = target_model_id FOR SHARE SKIP LOCKED;
        IF FOUND THEN
            PERFORM store_lsh_hash(
                last_id, target_model_id, compute_lsh_hash(locked_row.embedding, center), locked_row.status, locked_row.category, locked_row.created_at
            );
        ELSE
            skipped_count := skipped_count + 1;
        END IF;
    END LOOP;
END $$;

COMMENT ON FUNCTION sync_lsh_page IS
    'Corrects a model''s rows of lsh_hashes for the tickets after after_id. Without an lsh_center, it deletes them.';

CREATE FUNCTION build_index_expression(operand text, dimensions integer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE
    WHEN dimensions <= 4000 THEN format('(%s::halfvec(%s))', operand, dimensions)
    ELSE format('(subvector(%s, 1, 4000)::halfvec(4000))', operand)
END;

COMMENT ON FUNCTION build_index_expression IS 'The SQL of the HNSW key: 16-bit floats of at most 4,000 dimensions, pgvector''s limit.';

CREATE FUNCTION build_index_key(dimensions integer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    SELECT format('%s %s.halfvec_ip_ops', regexp_replace(
        build_index_expression('embedding', dimensions), '(halfvec|subvector)', replace(schema_name, '\', '\\') || '.\1', 'g'
    ), schema_name)
    FROM pg_extension, concat(extnamespace::regnamespace) AS schema_name WHERE extname = 'vector'
);

COMMENT ON FUNCTION build_index_key IS 'The key and operator class for CREATE INDEX, valid under any search path.';

CREATE FUNCTION build_hnsw_index_name(model_id integer, category text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'optional_hnsw_' || model_id::text || coalesce('_' || to_hex(hashtextextended(category, 0)), '');

COMMENT ON FUNCTION build_hnsw_index_name IS 'The name of a model''s index of one category, or of all tickets if category is null.';

CREATE FUNCTION build_category_predicate(category text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'hashtextextended(category, 0) = ''' || hashtextextended(category, 0)::text || '''::bigint';

COMMENT ON FUNCTION build_category_predicate IS 'The SQL predicate of a category''s partial HNSW index.';

CREATE FUNCTION has_hnsw_index(model_id integer, category text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    index_oid oid := to_regclass('ticketsearch.' || ticketsearch.build_hnsw_index_name(model_id, category));
BEGIN
    RETURN index_oid IS NOT NULL AND EXISTS (SELECT FROM pg_catalog.pg_index WHERE indexrelid = index_oid AND indisvalid);
END $$;

COMMENT ON FUNCTION has_hnsw_index IS 'Whether the index that build_hnsw_index_name() names exists and is valid.';

CREATE TYPE search_filter AS (
    statuses text[],
    category text,  -- a single category can use its own indexes
    categories text[],  -- otherwise
    before timestamptz,
    after timestamptz,
    attributes jsonb[],  -- alternatives
    excluded_ids text[],
    id_predicate text,  -- from build_id_predicate()
    exclusion_predicate text  -- from build_exclusion_predicate()
);

COMMENT ON TYPE search_filter IS 'The filter arguments of search(). A null field filters nothing.';

CREATE TYPE search_context AS (
    query text,  -- keyword_text of analyze_query(); null if blank
    embedding vector,  -- normalised
    k integer,  -- includes the offset
    mode text,
    exact boolean,
    model_id integer,
    mean_cosine double precision,  -- null if it is unknown
    cosine_stddev double precision,
    query_baseline double precision,  -- the query's mean cosine to all tickets
    language_axis vector,
    language_midpoint double precision,
    collection_size bigint,
    ef_search integer,  -- null if the search uses no index
    uses_lsh boolean,  -- that index is LSH instead of HNSW
    keyword_weight double precision,
    age_weight double precision
);

COMMENT ON TYPE search_context IS 'The other arguments of search(), with the model''s calibration and the ranking settings.';

CREATE FUNCTION project_on_language_axis(context search_context, embedding vector) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN -(embedding <#> context.language_axis) - context.language_midpoint;

COMMENT ON FUNCTION project_on_language_axis IS 'How far a vector is on the Hungarian side of the midpoint. Null unless there are two languages.';

CREATE FUNCTION validate_search_arguments(query text, embedding vector, k integer, skipped_count integer, mode text, statuses text[])
RETURNS void LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    message text := CASE
        WHEN k IS NULL OR k < 1 THEN format('k must be 1 or more; got %s', coalesce(k::text, 'NULL'))
        WHEN skipped_count < 0 THEN format('offset must be 0 or more; got %s', skipped_count)
        WHEN mode IS NULL OR mode NOT IN ('hybrid', 'semantic', 'keyword')
            THEN format('mode must be hybrid, semantic or keyword; got %L', left(mode, 60))
        WHEN NOT statuses <@ '{solved,open,rejected}' OR statuses = '{}' THEN format(
            'status must be solved, open, rejected, several of them with commas, or any; got %L', left(array_to_string(statuses, ','), 60)
        )
        WHEN coalesce(query, '') !~ '\S' AND (embedding IS NULL OR mode = 'keyword') THEN 'query is empty'
        WHEN embedding IS NULL AND mode = 'semantic' THEN 'Semantic search needs an embedding; get one from request_embedding() or `ticketsearch embed TEXT`'
        WHEN vector_norm(embedding) = 0 THEN 'embedding is all zeros'
    END;
BEGIN
    IF message IS NOT NULL THEN
        RAISE '%', message USING ERRCODE = 'TS001';
    END IF;
END $$;

COMMENT ON FUNCTION validate_search_arguments IS 'Raises SQLSTATE TS001 if an argument of search() is invalid.';

CREATE FUNCTION has_model(model_name text, model_dimensions integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN EXISTS (
        SELECT 1 FROM models WHERE coalesce(name = model_name, active) AND coalesce(dimensions = model_dimensions, true)
    );
END $$;

COMMENT ON FUNCTION has_model IS 'Whether the named model, or else an active one, exists and accepts vectors of model_dimensions.';

CREATE FUNCTION list_models() RETURNS SETOF models
LANGUAGE plpgsql STABLE ROWS 2 SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY SELECT * FROM models;
END $$;

COMMENT ON FUNCTION list_models IS 'The rows of models, for a statement that must run on the Citus coordinator.';

CREATE FUNCTION load_search_context(
    query text, embedding vector, k integer, mode text, exact boolean, model_name text,
    keyword_weight double precision, age_weight double precision
) RETURNS search_context LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    min_ef_search CONSTANT integer := 40;
    stored record;
    -- In a smaller collection, document frequencies do not tell stop words from others.
    min_idf_collection_size CONSTANT integer := 20;
    -- The mean cosine of the default model stands in for this many tickets, which stabilises a small sample.
    prior_weight CONSTANT integer := 10;
    prior_mean double precision;
    sample_fraction double precision;
    context search_context;
BEGIN
    SELECT m.*, c.ticket_count, r.ef_search, r.keyword_weight, r.age_weight INTO stored
    FROM models AS m, ranking AS r, collection AS c
    WHERE coalesce(m.name = model_name, m.active);
    IF NOT FOUND THEN
        RAISE 'This database has no model %', model_name USING ERRCODE = 'TS002';
    ELSIF vector_dims(embedding) <> stored.dimensions THEN
        RAISE 'embedding has % dimensions; the model has %', vector_dims(embedding), stored.dimensions USING ERRCODE = 'TS001';
    END IF;
    context.query := CASE WHEN query ~ '\S' THEN ltrim(query, E' \t\r\n') END;
    IF stored.ticket_count < min_idf_collection_size THEN
        context.query := remove_filler_words(context.query);
    END IF;
    context.embedding := l2_normalize(embedding);
    context.k := k;
    context.mode := CASE WHEN embedding IS NULL THEN 'keyword' ELSE mode END;
    context.exact := coalesce(exact, false);
    context.model_id := stored.id;
    prior_mean := CASE
        WHEN stored.name = 'ibm-granite/granite-embedding-97m-multilingual-r2' THEN 0.76
        WHEN stored.sample_size >= prior_weight THEN stored.mean_cosine
    END;
    sample_fraction := stored.sample_size::float8 / (stored.sample_size + prior_weight);
    context.mean_cosine := prior_mean + sample_fraction * coalesce(stored.mean_cosine - prior_mean, 0);
    context.query_baseline := prior_mean + sample_fraction * coalesce(-(context.embedding <#> stored.centroid) - prior_mean, 0);
    context.cosine_stddev := stored.cosine_stddev;
    context.language_axis := l2_normalize(stored.language_axis);  -- detoasts it once, instead of for each candidate
    context.language_midpoint := stored.language_midpoint;
    context.collection_size := stored.ticket_count;
    context.uses_lsh := stored.is_lsh_ready;
    IF NOT context.exact AND (stored.is_lsh_ready OR has_hnsw_index(stored.id, NULL)) THEN
        context.ef_search := coalesce(stored.ef_search, greatest(min_ef_search, sqrt(stored.ticket_count::float8) / 5));
    END IF;
    context.keyword_weight := coalesce(keyword_weight, stored.keyword_weight) * stored.cosine_stddev / get_reference_stddev();
    context.age_weight := coalesce(age_weight, stored.age_weight) * stored.cosine_stddev / get_reference_stddev();
    RETURN context;
END $$;

COMMENT ON FUNCTION load_search_context IS 'Reads the model and the ranking settings, and scales the weights to the model''s cosine_stddev.';

CREATE FUNCTION build_search_filter(
    status text, category text, categories text[], before timestamptz, after timestamptz, attributes jsonb, excluded_ids text[]
) RETURNS search_filter LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    filter search_filter;
BEGIN
    filter.statuses := string_to_array(replace(nullif(status, 'any'), ' ', ''), ',');
    filter.category := category;
    filter.categories := categories;
    IF category IS NULL AND cardinality(categories) = 1 AND categories[1] IS NOT NULL THEN
        filter.category := categories[1];
        filter.categories := NULL;
    END IF;
    filter.before := before;
    filter.after := after;
    IF jsonb_typeof(attributes) = 'array' THEN
        filter.attributes := ARRAY(SELECT jsonb_array_elements(attributes));
    ELSIF attributes <> '{}' THEN
        filter.attributes := ARRAY[attributes];
    END IF;
    filter.excluded_ids := nullif(array_remove(excluded_ids, NULL), '{}');
    RETURN filter;
END $$;

COMMENT ON FUNCTION build_search_filter IS 'Collects the filter arguments of search(), except ids.';

CREATE FUNCTION build_id_predicate(ids text[], use_lookups boolean) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN ids IS NULL THEN NULL
    WHEN use_lookups THEN format('c.ticket_id = ANY ((SELECT %L::text[])::text[])', ids)
    ELSE format('(c.ticket_id IN (SELECT unnest((SELECT %L::text[])))) IS TRUE', ids)
END;

COMMENT ON FUNCTION build_id_predicate IS 'The SQL predicate for a list of ids: one index lookup for each, or a hash table for a scan.';

CREATE FUNCTION has_range_filter(filter search_filter) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(filter.before, filter.after) IS NOT NULL OR 'solved' <> ALL (filter.statuses) OR filter.categories IS NOT NULL;

COMMENT ON FUNCTION has_range_filter IS 'True if build_range_predicate() may exclude many tickets. Most are assumed to be solved.';

CREATE FUNCTION build_range_predicate(filter search_filter) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' AND ',
    'true',
    'c.status = ANY (' || quote_literal(filter.statuses) || ')',
    'c.category = ANY (' || quote_literal(filter.categories) || ')',
    'c.created_at < ' || quote_literal(to_json(filter.before) #>> '{}'),
    'c.created_at >= ' || quote_literal(to_json(filter.after) #>> '{}')
);

COMMENT ON FUNCTION build_range_predicate IS 'The SQL predicate for the status, the dates and a list of categories.';

CREATE FUNCTION build_filter_predicate(filter search_filter) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' AND ',
    build_range_predicate(filter),
    'c.ticket_id <> ALL (' || quote_literal(filter.excluded_ids) || ')',
    filter.id_predicate,
    filter.exclusion_predicate,
    -- The policies of embeddings and keywords do not apply to their owner, even where that of tickets is forced.
    CASE WHEN filter.attributes IS NOT NULL OR row_security_active('ticketsearch.tickets') THEN format(
        'EXISTS (SELECT 1 FROM tickets AS t WHERE t.id = c.ticket_id AND t.attributes @> ANY (%L::jsonb[]))',
        coalesce(filter.attributes, ARRAY['{}'::jsonb])
    ) END
);

COMMENT ON FUNCTION build_filter_predicate IS 'The SQL predicate for every filter but a single category, whose form depends on the index.';

CREATE FUNCTION add_category_predicate(predicate text, filter search_filter) RETURNS text
LANGUAGE sql STABLE
RETURN concat_ws(' AND ', predicate, 'c.category = ' || quote_literal(filter.category));

COMMENT ON FUNCTION add_category_predicate IS 'Restricts an SQL predicate to the filter''s category.';

CREATE FUNCTION rescore_lsh_candidates(probe vector, target_model_id integer, ids text[], max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ARRAY(
        SELECT ticket_id FROM embeddings WHERE ticket_id = ANY (ids) AND model_id = target_model_id
        ORDER BY embedding <=> probe, ticket_id LIMIT max_results
    );
END $$;

COMMENT ON FUNCTION rescore_lsh_candidates IS 'The max_results of ids that are nearest to probe by their exact cosine, nearest first.';

CREATE FUNCTION estimate_hamming_radius(probe vector, center vector, target_model_id integer, ids text[]) RETURNS double precision
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- In standard deviations of the binomial distribution. Of the nearest n tickets it covers 98%, and 99.5% of the nearest n / 2.
    margin CONSTANT double precision := 2.5;
    bit_count CONSTANT integer := vector_dims(probe);
    centered_probe CONSTANT vector := probe - center;
    flip_probability double precision;
BEGIN
    -- The cosine distance to a zero vector is NaN, which least() turns into a right angle.
    SELECT avg(acos(1 - least((embedding - center) <=> centered_probe, 1))) / pi() INTO flip_probability
    FROM embeddings WHERE ticket_id = ANY (ids) AND model_id = target_model_id;
    RETURN bit_count * flip_probability + margin * sqrt(bit_count * flip_probability * (1 - flip_probability));
END $$;

COMMENT ON FUNCTION estimate_hamming_radius IS 'The Hamming distance within which nearly all tickets lie that are as near to probe as those of ids.';

CREATE FUNCTION find_nearest_by_lsh(probe vector, context search_context, filter search_filter, max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET parallel_setup_cost = 400 SET parallel_tuple_cost = 0.01 AS $$
DECLARE
    target_model_id CONSTANT integer := context.model_id;
    -- scale_vector() detoasts it once, instead of for each row.
    center CONSTANT vector := (SELECT scale_vector(lsh_center, 1) FROM models WHERE id = target_model_id AND lsh_center IS NOT NULL);
    -- Hybrid search scores more candidates than it returns, and its hits are among the nearest or match by keywords.
    required_count CONSTANT integer := CASE context.mode WHEN 'hybrid' THEN max_results / 4 ELSE max_results END;
    initial_count CONSTANT integer := greatest(4 * required_count::bigint, 2 * max_results::bigint);
    scan_limit CONSTANT bigint := 4 * initial_count::bigint + 2 * sqrt(context.collection_size::float8 * required_count);
    -- Unrelated vectors differ in about half of the bits. This spares four in five rows the sort and the costlier filters.
    max_distance CONSTANT integer := 0.46 * vector_dims(probe);
    ids text[];
    distances double precision[];
    nearest_ids text[];
    radius double precision;
    rescored_count integer;
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id ORDER BY distance, ticket_id), array_agg(distance ORDER BY distance) FROM (
            SELECT ticket_id, hash <~> $1 AS distance FROM lsh_hashes AS c WHERE model_id = %s AND hash <~> $1 <= %s AND %s
            ORDER BY distance, ticket_id LIMIT %s
        ) AS nearest', target_model_id, max_distance, add_category_predicate(build_filter_predicate(filter), filter), scan_limit
    ) INTO ids, distances USING compute_lsh_hash(probe, center);
    IF cardinality(ids) >= max_results THEN
        nearest_ids := rescore_lsh_candidates(probe, target_model_id, ids[:initial_count], max_results);
        radius := estimate_hamming_radius(probe, center, target_model_id, nearest_ids[:required_count]);
        rescored_count := width_bucket(radius, distances);
    END IF;
    IF radius IS NULL OR radius > max_distance OR rescored_count = scan_limit THEN
        -- Few tickets match, or the hashes do not separate the nearest from the others.
        RETURN find_nearest_tickets(probe, target_model_id, filter, max_results, NULL);
    ELSIF rescored_count > initial_count THEN
        RETURN rescore_lsh_candidates(probe, target_model_id, nearest_ids || ids[initial_count + 1:rescored_count], max_results);
    END IF;
    RETURN nearest_ids;
END $$;

COMMENT ON FUNCTION find_nearest_by_lsh IS 'The ids of the tickets nearest to probe, by scanning the hashes and rescoring the nearest exactly.';

CREATE OR REPLACE FUNCTION set_local(name text, value text) RETURNS text
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    previous_value text := current_setting(name);
BEGIN
    EXECUTE format('SET LOCAL %s = %L', name, value);
    RETURN previous_value;
END $$;

COMMENT ON FUNCTION set_local IS 'Runs SET LOCAL, and returns the previous value.';

CREATE FUNCTION find_nearest_tickets(
    probe vector, model_id integer, filter search_filter, max_results integer, ef_search integer
) RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
-- The planner costs a cosine as one addition, and would parallelise only far larger scans.
SET parallel_setup_cost = 400 SET parallel_tuple_cost = 0.01 AS $$
DECLARE
    -- Under a filter, the first few rows of an index scan may not be the nearest.
    min_index_results CONSTANT integer := 20;
    max_ef_search CONSTANT integer := 1000;
    template CONSTANT text := 'SELECT array_agg(ticket_id) FROM (SELECT ticket_id FROM embeddings AS c
        WHERE model_id = %s AND embedding IS NOT NULL AND %s ORDER BY %s LIMIT %s) AS nearest';
    predicate CONSTANT text := build_filter_predicate(filter);
    ids text[];
    previous_ef_search text;
    previous_iterative_scan text;
BEGIN
    IF ef_search IS NOT NULL THEN
        max_results := greatest(max_results, min_index_results);
        previous_ef_search := set_local('hnsw.ef_search', least(max_ef_search, greatest(ef_search, max_results))::text);
        previous_iterative_scan := set_local('hnsw.iterative_scan', 'relaxed_order');
        BEGIN
            EXECUTE format(
                template,
                model_id,
                CASE WHEN filter.category IS NOT NULL AND has_hnsw_index(model_id, filter.category)
                    -- No B-tree supports IS NOT DISTINCT FROM, so the planner takes the partial HNSW index.
                    THEN format('%s AND %s AND category IS NOT DISTINCT FROM %L', predicate, build_category_predicate(filter.category), filter.category)
                    ELSE add_category_predicate(predicate, filter)
                END,
                build_index_expression('embedding', vector_dims(probe)) || ' <#> ' || build_index_expression('$1', vector_dims(probe)),
                max_results
            ) INTO ids USING probe;
        EXCEPTION WHEN internal_error THEN
            -- A scan can reach an element that vacuum has just deleted: before pgvector 1.0.0, and on a standby before 1.0.1.
            RAISE LOG 'HNSW scan failed, scanning exactly: %', SQLERRM;
        END;
        previous_ef_search := set_local('hnsw.ef_search', previous_ef_search);
        previous_iterative_scan := set_local('hnsw.iterative_scan', previous_iterative_scan);
        -- An index scan ends early on selective filters, dead rows and many equal vectors.
        IF cardinality(ids) = max_results THEN
            RETURN ids;
        END IF;
    END IF;
    EXECUTE format(template, model_id, add_category_predicate(predicate, filter), 'embedding <=> $1, ticket_id', max_results)
    INTO ids USING probe;
    RETURN coalesce(ids, '{}');
END $$;

COMMENT ON FUNCTION find_nearest_tickets IS 'The ids of the tickets nearest to probe: by HNSW, or exactly if ef_search is null.';

CREATE FUNCTION get_vector_candidate_count(context search_context) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE context.mode WHEN 'hybrid' THEN greatest(context.k, 100) ELSE context.k END;

COMMENT ON FUNCTION get_vector_candidate_count IS 'The number of nearest tickets that a search scores.';

CREATE FUNCTION get_exact_scan_threshold(context search_context) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN 4 * sqrt(greatest(get_vector_candidate_count(context), 20) * context.collection_size::float8);

COMMENT ON FUNCTION get_exact_scan_threshold IS 'The number of matching tickets below which an exact scan is faster than filtered HNSW.';

CREATE FUNCTION find_vector_candidates(context search_context, filter search_filter, matching_count bigint) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Models embed a text nearer to its own language. A probe a little beyond the midpoint finds both languages.
    language_shift CONSTANT double precision := 1.5;
    -- With fewer dimensions, the shift would distort the query's meaning.
    min_shift_dimensions CONSTANT integer := 64;
    -- Under a date or status filter, the nearest matches lie farther from where the scan converges.
    filter_factor CONSTANT integer := CASE WHEN has_range_filter(filter) THEN 2 ELSE 1 END;
    probe vector := context.embedding;
BEGIN
    IF context.mode = 'hybrid' AND context.language_axis IS NOT NULL AND context.query IS NOT NULL
        AND vector_dims(probe) >= min_shift_dimensions THEN
        probe := probe + scale_vector(context.language_axis, -language_shift * project_on_language_axis(context, probe));
    END IF;
    IF context.uses_lsh AND context.ef_search IS NOT NULL AND matching_count >= get_exact_scan_threshold(context) THEN
        RETURN find_nearest_by_lsh(probe, context, filter, get_vector_candidate_count(context));
    END IF;
    RETURN find_nearest_tickets(
        probe, context.model_id, filter, get_vector_candidate_count(context),
        -- The last results of an index scan are the least accurate, and matter only if they are the hits themselves.
        CASE WHEN context.ef_search IS NOT NULL AND matching_count >= get_exact_scan_threshold(context)
            THEN greatest(filter_factor * context.ef_search, CASE context.mode WHEN 'semantic' THEN context.k + context.k / 2 END) END
    );
END $$;

COMMENT ON FUNCTION find_vector_candidates IS 'The ids of the tickets that a search scores for their cosine.';

CREATE TYPE term_selection AS (
    weights sparsevec,
    selective_terms integer[],  -- every ticket with one of these keys is scored
    common_terms integer[],  -- tickets with several of these are scored
    common_term_counts integer[],
    fallback_terms integer[],  -- for too few results
    all_terms integer[],  -- for too few results after that; null if selective_terms has them all
    posting_budget double precision
);

COMMENT ON TYPE term_selection IS 'A query''s weights, and its index keys grouped by how they are looked up.';

CREATE FUNCTION select_query_terms(context search_context, category_size double precision, candidate_budget integer)
RETURNS term_selection LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    collection_size CONSTANT bigint := context.collection_size;
    min_common_terms CONSTANT integer := 3;
    fallback_factor CONSTANT integer := 10;
    -- Reading more index entries than this costs more than scoring the candidates. Keyword mode has no others to rely on.
    max_postings CONSTANT double precision := CASE context.mode WHEN 'hybrid' THEN 0.8 ELSE 2.4 END * sqrt(collection_size::float8 * candidate_budget);
    posting_budget CONSTANT double precision := least(candidate_budget::float8 * collection_size / greatest(category_size, 1), max_postings);
    selection term_selection;
BEGIN
    -- In order of postings per unit of weight, terms are looked up at any weight, then at high weight only.
    -- Of the remaining whole words, those with the greatest weights are looked up in combination.
    SELECT concat('{', string_agg(term || ':' || weight::real, ','), '}/', get_term_space_size()),
        array_agg(term) FILTER (WHERE high_weight_postings <= posting_budget)
            || array_agg(-term) FILTER (WHERE postings <= posting_budget / 2),
        array_agg(term) FILTER (WHERE is_common AND (weight_rank <= min_common_terms OR common_postings <= max_postings)),
        array_agg(high_weight_count) FILTER (WHERE is_common AND (weight_rank <= min_common_terms OR common_postings <= max_postings)),
        array_agg(term) FILTER (WHERE postings <= posting_budget * fallback_factor)
            || array_agg(-term) FILTER (WHERE postings <= posting_budget * fallback_factor),
        CASE WHEN max(postings) > posting_budget / 2 THEN array_agg(term) || array_agg(-term) END,
        posting_budget
    INTO selection
    FROM (
        SELECT *, row_number() OVER by_weight AS weight_rank, sum(high_weight_count) OVER by_weight AS common_postings
        FROM (
            SELECT *, sum(ticket_count) OVER by_cost AS postings, sum(high_weight_count) OVER by_cost AS high_weight_postings,
                is_whole_word AND sum(high_weight_count) OVER by_cost > posting_budget AS is_common
            FROM compute_query_terms(context.query, collection_size, context.mode = 'hybrid')
            WINDOW by_cost AS (ORDER BY ticket_count / weight, term)
        ) AS costed
        WINDOW by_weight AS (PARTITION BY is_common ORDER BY weight DESC, term)
    ) AS ranked;
    RETURN selection;
END $$;

COMMENT ON FUNCTION select_query_terms IS 'Chooses the index keys that yield about candidate_budget tickets among category_size.';

CREATE FUNCTION build_overlap_predicate(terms integer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format('terms OPERATOR(pg_catalog.&&) (SELECT %L::integer[])', coalesce(terms, '{}'));

COMMENT ON FUNCTION build_overlap_predicate IS 'The SQL predicate for tickets with any of these index keys.';

CREATE FUNCTION build_conjunction_predicate(
    terms integer[], term_counts integer[], collection_size bigint, category_size double precision, candidate_budget integer
) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    predicate text;
    estimated_count double precision;
BEGIN
    FOR group_count IN 1..coalesce(cardinality(terms), 0) LOOP
        SELECT string_agg(build_overlap_predicate(group_terms), ' AND '),
            category_size * exp(sum(ln(least(ticket_count::float8 / collection_size, 1))))
        INTO predicate, estimated_count
        FROM (
            SELECT array_agg(term), sum(ticket_count)
            FROM unnest(terms, term_counts) WITH ORDINALITY AS t (term, ticket_count, term_index)
            GROUP BY term_index % group_count
        ) AS term_groups (group_terms, ticket_count);
        EXIT WHEN estimated_count <= candidate_budget;
    END LOOP;
    RETURN predicate;
END $$;

COMMENT ON FUNCTION build_conjunction_predicate IS
    'The SQL predicate for tickets with a term from each of the fewest groups estimated to leave candidate_budget tickets.';

CREATE FUNCTION scan_keyword_matches(query_weights sparsevec, predicate text, max_results integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (
            SELECT ticket_id, weights <#> $1 AS distance FROM keywords AS c WHERE %s ORDER BY distance, ticket_id LIMIT %s
        ) AS best WHERE distance < 0', predicate, max_results
    ) INTO ids USING query_weights;
    RETURN coalesce(ids, '{}');
END $$;

COMMENT ON FUNCTION scan_keyword_matches IS 'The ids of the best keyword matches, by scoring every ticket that meets predicate.';

CREATE FUNCTION scan_last_tickets(query_weights sparsevec, predicate text, max_results integer, ticket_count integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    first_id CONSTANT text := (SELECT ticket_id FROM keywords ORDER BY ticket_id DESC OFFSET ticket_count LIMIT 1);
BEGIN
    RETURN scan_keyword_matches(query_weights, concat_ws(' AND ', predicate, 'c.ticket_id > ' || quote_literal(first_id)), max_results);
END $$;

COMMENT ON FUNCTION scan_last_tickets IS 'scan_keyword_matches() among the ticket_count tickets with the greatest ids.';

CREATE FUNCTION probe_keyword_index(
    query_weights sparsevec, predicate text, max_results integer, unlimited_predicate text, limited_predicate text, row_limit integer
) RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
-- Any plan but a bitmap scan would compare each ticket's terms with the query's.
SET enable_seqscan = off SET enable_indexscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    template CONSTANT text := '(SELECT ticket_id, weights <#> $1 AS distance FROM keywords AS c WHERE %s AND %s LIMIT %s)';
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (%s UNION %s ORDER BY distance, ticket_id LIMIT %s) AS best',
        format(template, unlimited_predicate, predicate, 'ALL'),
        format(template, coalesce(limited_predicate, 'false'), predicate, row_limit),
        max_results
    ) INTO ids USING query_weights;
    RETURN coalesce(ids, '{}');
END $$;

COMMENT ON FUNCTION probe_keyword_index IS
    'The ids of the best matches among all tickets that meet unlimited_predicate and row_limit that meet limited_predicate.';

CREATE FUNCTION find_indexed_matches(
    selection term_selection, predicate text, conjunction_predicate text, min_results integer, max_results integer,
    candidate_budget integer
) RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    weights CONSTANT sparsevec := selection.weights;
    -- Words of one query occur together more often than the estimate of their conjunction assumes.
    conjunction_limit CONSTANT integer := candidate_budget * CASE WHEN cardinality(selection.common_terms) > 1 THEN 2 ELSE 1 END;
    ids text[] := probe_keyword_index(
        weights, predicate, max_results, build_overlap_predicate(selection.selective_terms), conjunction_predicate, conjunction_limit
    );
BEGIN
    IF cardinality(ids) < max_results AND NOT selection.fallback_terms <@ coalesce(selection.selective_terms, '{}') THEN
        ids := ARRAY(SELECT unnest(ids) UNION SELECT unnest(probe_keyword_index(
            weights, predicate, max_results, 'false', build_overlap_predicate(selection.fallback_terms), candidate_budget
        )));
    END IF;
    IF cardinality(ids) < min_results AND selection.all_terms IS NOT NULL THEN
        ids := ids || probe_keyword_index(
            weights, predicate, max_results, 'false', build_overlap_predicate(selection.all_terms), greatest(candidate_budget, min_results)
        );
    END IF;
    RETURN ids;
END $$;

COMMENT ON FUNCTION find_indexed_matches IS 'Probes the keyword index with more and more terms, until there are enough results.';

CREATE FUNCTION get_keyword_candidate_budget(context search_context) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE context.mode
    WHEN 'hybrid' THEN greatest(550, sqrt(context.collection_size::float8))
    ELSE greatest(4000, 16 * sqrt(context.collection_size::float8))
END;

COMMENT ON FUNCTION get_keyword_candidate_budget IS 'Half the number of tickets whose keyword match a search computes.';

CREATE FUNCTION find_keyword_candidates(
    context search_context, filter search_filter, matching_count bigint, min_results integer, OUT weights sparsevec, OUT ids text[]
) LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Terms that together are in this many times the budget select only a sample, after reading all their postings.
    stop_word_factor CONSTANT integer := CASE context.mode WHEN 'hybrid' THEN 20 ELSE 3 END;
    max_results CONSTANT integer := CASE context.mode WHEN 'hybrid' THEN greatest(context.k, 50) ELSE context.k END;
    candidate_budget CONSTANT integer := get_keyword_candidate_budget(context);
    predicate text := add_category_predicate(build_filter_predicate(filter), filter);
    category_size double precision := context.collection_size;
    selection term_selection;
BEGIN
    IF matching_count < 2 * candidate_budget THEN  -- only embeddings has indexes for the filters
        predicate := format(
            '%s AND c.ticket_id IN (SELECT ticket_id FROM embeddings AS c WHERE model_id = %s AND %s)',
            predicate, context.model_id, add_category_predicate(build_range_predicate(filter), filter)
        );
    END IF;
    IF context.exact OR least(context.collection_size, matching_count) < 2 * candidate_budget THEN
        weights := (select_query_terms(context, category_size, NULL)).weights;
        ids := scan_keyword_matches(weights, predicate, max_results);
        RETURN;
    END IF;
    IF filter.category IS NOT NULL THEN
        category_size := coalesce((SELECT ticket_count FROM term_statistics WHERE term = hash_category(filter.category)), 1);
        predicate := predicate || ' AND ' || build_overlap_predicate(ARRAY[hash_category(filter.category)]);
    END IF;
    selection := select_query_terms(context, category_size, candidate_budget);
    weights := selection.weights;
    IF (
        SELECT exp(sum(ln(ticket_count::float8 / context.collection_size))) FROM unnest(selection.common_term_counts) AS ticket_count
    ) * context.collection_size > stop_word_factor * selection.posting_budget THEN
        selection.common_terms := NULL;
        -- A scan finds such a sample faster. It would add nothing to vector candidates.
        ids := CASE WHEN min_results > 0 THEN scan_last_tickets(weights, predicate, max_results, candidate_budget) END;
    END IF;
    ids := ids || find_indexed_matches(
        selection, predicate,
        build_conjunction_predicate(selection.common_terms, selection.common_term_counts, context.collection_size, category_size, candidate_budget),
        CASE WHEN cardinality(ids) >= min_results THEN 0 ELSE min_results END, max_results, candidate_budget
    );
END $$;

COMMENT ON FUNCTION find_keyword_candidates IS
    'The query''s term weights, and the ids of the tickets that a search scores for them: at least min_results, if that many match.';

CREATE FUNCTION apply_filter(ids text[], filter search_filter) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    matching_ids text[];
BEGIN
    IF ids <> '{}' THEN
        EXECUTE 'SELECT array_agg(ticket_id) FROM keywords AS c WHERE ticket_id = ANY ($1) AND '
            || add_category_predicate(build_filter_predicate(filter), filter) INTO matching_ids USING ids;
    END IF;
    RETURN coalesce(matching_ids, '{}');
END $$;

COMMENT ON FUNCTION apply_filter IS 'Those of ids that pass the filter, in any order.';

CREATE FUNCTION find_queued_candidates(context search_context, filter search_filter) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_results CONSTANT integer := 100;
    target_model_id CONSTANT integer := context.model_id;
    -- The order is that of the queue's index, so that a long queue costs no more than a short one.
    ids CONSTANT text[] := ARRAY(
        SELECT ticket_id FROM (
            SELECT ticket_id, embedding IS NULL AS lacks_vector FROM embeddings WHERE model_id = target_model_id AND queued_at IS NOT NULL
            ORDER BY status = 'solved' DESC, created_at DESC NULLS LAST LIMIT max_results
        ) AS queued
        WHERE lacks_vector
    );
BEGIN
    RETURN apply_filter(ids, filter);
END $$;

COMMENT ON FUNCTION find_queued_candidates IS 'The ids of the tickets that are next to get their first vector, which both indexes can miss.';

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

CREATE FUNCTION extract_typed_query(query text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_markup_length CONSTANT integer := 2000;
    plain_query CONSTANT text := CASE WHEN length(query) < max_markup_length THEN strip_markup(query) END;
BEGIN
    RETURN CASE WHEN is_short_query(plain_query) THEN plain_query END;
END $$;

COMMENT ON FUNCTION extract_typed_query IS 'A query without markup, if that is short enough to have been typed; else null.';

CREATE FUNCTION analyze_query(query text, OUT keyword_text text, OUT model_text text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    typed_query CONSTANT text := extract_typed_query(query);
    corrected text := query;
    annotated text := query;
    correction record;
BEGIN
    IF typed_query IS NOT NULL THEN
        correction := correct_typos(remove_exclusions(typed_query));
        corrected := correction.corrected;
        annotated := correction.annotated;
    END IF;
    keyword_text := prepare_query(corrected);
    -- The model also gets the typos, since it may know a word that the tickets lack.
    model_text := restore_accents(CASE WHEN annotated = corrected THEN keyword_text ELSE prepare_query(annotated) END);
END $$;

COMMENT ON FUNCTION analyze_query IS 'A query without boilerplate and excluded words, and with typos corrected: for the keywords, and for the model.';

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

CREATE FUNCTION hash_query_text(query text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'q-' || left(encode(sha256(convert_to(
    -- lower() leaves non-ASCII letters unchanged in the C locale.
    lower(translate(
        rtrim(ltrim(regexp_replace(query COLLATE "C", '[\s\u00a0]+', ' ', 'g')), ' .,:;!?…'), 'ÁÉÍÓÖŐÚÜŰI', 'áéíóöőúüűi'
    ) COLLATE "default"),
    'UTF8'
)), 'hex'), 16);

COMMENT ON FUNCTION hash_query_text IS 'The id that Query.of() gives a text: a hash that ignores case, spacing and final punctuation.';

CREATE FUNCTION compute_query_keywords(query text, collection_size bigint, OUT terms integer[], OUT weights sparsevec)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    max_weights CONSTANT integer := 100;
    max_index_keys CONSTANT integer := 8;
BEGIN
    SELECT (array_agg(term ORDER BY weight DESC, term))[:max_index_keys],
        '{' || string_agg(term || ':' || weight::real, ',') || '}/' || get_term_space_size()
    INTO terms, weights
    FROM (SELECT term, weight FROM compute_query_terms(query, collection_size, false) WHERE weight > 0 ORDER BY weight DESC, term LIMIT max_weights) AS best;
END $$;

COMMENT ON FUNCTION compute_query_keywords IS 'A query''s term weights, and its heaviest terms as index keys. Null if it has no terms.';

CREATE FUNCTION normalize_query_vector(embedding vector, dimensions integer) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN vector_norm(embedding) > 0 AND vector_dims(embedding) = dimensions THEN l2_normalize(embedding) END;

COMMENT ON FUNCTION normalize_query_vector IS 'The unit vector of embedding; null if it is zero or has other dimensions.';

CREATE FUNCTION index_query(target_query_id text, target_model_id integer DEFAULT NULL, embedding vector DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    stored record;
    keywords record;
    new_text_hash text;
BEGIN
    PERFORM check_privilege('labels', 'INSERT');
    -- The lock keeps delete_unlabelled_query from deleting the query before its new label is committed.
    SELECT q.text, q.text_hash INTO stored FROM queries AS q WHERE q.id = target_query_id FOR KEY SHARE;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF stored.text_hash IS NULL THEN
        keywords := compute_query_keywords(ltrim(prepare_query(stored.text), E' \t\r\n'), (SELECT ticket_count FROM collection));
        new_text_hash := hash_query_text(stored.text);
        UPDATE queries SET text_hash = new_text_hash, terms = keywords.terms, weights = keywords.weights WHERE id = target_query_id;
    END IF;
    embedding := normalize_query_vector(embedding, (SELECT dimensions FROM models WHERE id = target_model_id));
    IF embedding IS NOT NULL THEN
        INSERT INTO query_embeddings VALUES (target_query_id, target_model_id, embedding) ON CONFLICT DO NOTHING;
    END IF;
    RETURN true;
END $$;

COMMENT ON FUNCTION index_query IS
    'Stores a query''s keywords, and its vector for one model, where they are missing. Returns whether the query exists.';

CREATE FUNCTION delete_query_if_unlabelled(target_query_id text) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    -- The first lock waits for other deletions of labels, and the second for insertions. Taking the second
    -- while labels remain would deadlock two judges who each replace a pending label.
    PERFORM 1 FROM queries WHERE id = target_query_id FOR NO KEY UPDATE;
    IF EXISTS (SELECT 1 FROM labels WHERE query_id = target_query_id) THEN
        RETURN;
    END IF;
    PERFORM 1 FROM queries WHERE id = target_query_id FOR UPDATE;
    IF NOT EXISTS (SELECT 1 FROM labels WHERE query_id = target_query_id) THEN
        DELETE FROM query_embeddings WHERE query_id = target_query_id;  -- on Citus there is no foreign key to cascade
        DELETE FROM queries WHERE id = target_query_id;
    END IF;
END $$;

COMMENT ON FUNCTION delete_query_if_unlabelled IS 'Deletes a query if it has no label. The caller must see every label.';

CREATE FUNCTION delete_unlabelled_query(target_query_id text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('labels', 'DELETE');
    PERFORM delete_query_if_unlabelled(target_query_id);
END $$;

COMMENT ON FUNCTION delete_unlabelled_query IS 'Deletes a query if it has no label.';

CREATE FUNCTION delete_orphaned_queries() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF TG_TABLE_NAME <> 'labels' THEN
        RETURN NULL;  -- a Citus shard, which cannot see the other shards; the repositories and the worker delete the query
    ELSIF TG_OP = 'TRUNCATE' THEN
        DELETE FROM queries;
    ELSE
        PERFORM delete_query_if_unlabelled(OLD.query_id);
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION delete_orphaned_queries FROM PUBLIC;

COMMENT ON FUNCTION delete_orphaned_queries IS 'The trigger function that deletes a query with its last label.';

CREATE TRIGGER delete_orphaned_query AFTER DELETE ON labels
FOR EACH ROW EXECUTE FUNCTION delete_orphaned_queries();

CREATE TRIGGER delete_all_queries AFTER TRUNCATE ON labels
FOR EACH STATEMENT EXECUTE FUNCTION delete_orphaned_queries();

CREATE FUNCTION delete_labels_of(ticket_ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    own_query_ids CONSTANT text[] := ARRAY(SELECT id FROM queries WHERE ticket_id = ANY (ticket_ids));
    query_ids CONSTANT text[] := own_query_ids || ARRAY(SELECT DISTINCT query_id FROM labels WHERE ticket_id = ANY (ticket_ids));
    target_query_id text;
BEGIN
    IF query_ids <> '{}' THEN
        DELETE FROM labels WHERE ticket_id = ANY (ticket_ids) OR query_id = ANY (own_query_ids);
        FOREACH target_query_id IN ARRAY query_ids LOOP
            PERFORM delete_unlabelled_query(target_query_id);
        END LOOP;
    END IF;
END $$;

COMMENT ON FUNCTION delete_labels_of IS 'Deletes the labels of these tickets and of their queries, and the queries left without one. Needed on Citus only.';

CREATE FUNCTION is_query_visible(query_id text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT 1 FROM queries WHERE id = query_id);
END $$;

COMMENT ON FUNCTION is_query_visible IS 'Whether the current role can read the query.';

CREATE FUNCTION find_nearest_queries(context search_context, predicate text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    max_results CONSTANT integer := 300;
    -- With fewer bits, too many signatures are equal.
    min_signature_bits CONSTANT integer := 128;
    ids text[];
BEGIN
    -- The signatures are read from the index alone, which is a tenth of the size of the vectors.
    EXECUTE format(
        'SELECT array_agg(query_id) FROM (
            SELECT query_id FROM query_embeddings AS e WHERE model_id = %s AND %s ORDER BY %s LIMIT %s
        ) AS nearest',
        context.model_id,
        coalesce('EXISTS (SELECT 1 FROM queries AS q WHERE q.id = e.query_id AND ' || predicate || ')', 'true'),
        CASE WHEN vector_dims(context.embedding) < min_signature_bits THEN 'embedding <=> $1' ELSE 'signature <~> $2' END,
        max_results
    ) INTO ids USING context.embedding, binary_quantize(context.embedding);
    RETURN ids;
END $$;

COMMENT ON FUNCTION find_nearest_queries IS 'The ids of the stored queries that meet predicate and whose vectors are nearest.';

CREATE FUNCTION find_queries_by_terms(terms integer[], weights sparsevec, predicate text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    max_results CONSTANT integer := 100;
    max_rows_per_term CONSTANT integer := 250;
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(id) FROM (%s ORDER BY distance, id LIMIT %s) AS best',
        (
            SELECT string_agg(format(
                '(SELECT id, weights <=> $1 AS distance FROM queries AS q WHERE %s AND %s LIMIT %s)',
                build_overlap_predicate(ARRAY[term]), coalesce(predicate, 'true'), max_rows_per_term
            ), ' UNION ') || ' UNION SELECT NULL, NULL WHERE false'
            FROM unnest(terms) AS term
        ),
        max_results
    ) INTO ids USING weights;
    RETURN ids;
END $$;

COMMENT ON FUNCTION find_queries_by_terms IS 'The ids of the stored queries that meet predicate and share the most weight with terms.';

CREATE FUNCTION compute_query_weights(context search_context, query_weights sparsevec, query_hash text, query_ids text[])
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    min_similarity CONSTANT double precision := 0.15;
    full_similarity CONSTANT double precision := 0.6;
    -- Without vectors, the keywords also stand in for the cosine.
    keyword_only_factor CONSTANT double precision := 2;
    -- Until a model is calibrated, the default model's value applies.
    mean_cosine CONSTANT double precision := least(coalesce(context.mean_cosine, 0.8), 0.99);
    centroid CONSTANT vector := (SELECT m.centroid FROM models AS m WHERE m.id = context.model_id);
    query_vector CONSTANT vector := CASE context.mode WHEN 'hybrid' THEN context.embedding END;
    centred_vector CONSTANT vector := query_vector - centroid;
BEGIN
    RETURN (
        SELECT jsonb_object_agg(id, least((similarity - min_similarity) / (full_similarity - min_similarity), 1) ^ 2)
        FROM (
            SELECT id, CASE WHEN text_hash = query_hash THEN 1
                ELSE coalesce(vector_similarity + keyword_similarity, keyword_only_factor * keyword_similarity)
            END AS similarity
            FROM (
                SELECT q.id, q.text_hash, coalesce(1 - (q.weights <=> query_weights), 0) AS keyword_similarity, least(
                    (1 - (e.embedding <=> query_vector) - mean_cosine) / (1 - mean_cosine), 1 - ((e.embedding - centroid) <=> centred_vector)
                ) AS vector_similarity
                FROM queries AS q LEFT JOIN query_embeddings AS e ON e.query_id = q.id AND e.model_id = context.model_id
                WHERE q.id = ANY (query_ids) OFFSET 0
            ) AS measured
        ) AS combined
        WHERE similarity > min_similarity
    );
END $$;

COMMENT ON FUNCTION compute_query_weights IS 'The weight of each stored query''s votes, from 0 to 1 by its similarity, as {query id: weight}.';

CREATE FUNCTION sum_votes(query_weights jsonb, judged_before timestamptz, reference_time timestamptz, scale double precision) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- One vote adds max_bonus / (1 + prior_weight), and only many that agree approach max_bonus.
    max_bonus CONSTANT double precision := 0.25;
    prior_weight CONSTANT double precision := 1.5;
    -- A wrong penalty can hide the answer, whereas a wrong bonus moves it down one rank at most.
    penalty_prior_weight CONSTANT double precision := 5;
    half_weight_days CONSTANT double precision := 120;
    query_ids CONSTANT text[] := ARRAY(SELECT jsonb_object_keys(query_weights));
BEGIN
    RETURN (
        SELECT jsonb_object_agg(ticket_id, scale * max_bonus * net / (total + CASE WHEN net < 0 THEN penalty_prior_weight ELSE prior_weight END))
        FROM (
            SELECT ticket_id, sum(direction * weight) AS net, sum(weight) AS total
            FROM (
                SELECT l.ticket_id, CASE WHEN l.relevance > 0 THEN 1 ELSE -1 END AS direction, (query_weights -> q.id)::float8 / (
                    1 + greatest(date_part('epoch', reference_time - coalesce(q.created_at, l.judged_at)), 0) / 86400 / half_weight_days
                ) AS weight
                FROM labels AS l JOIN queries AS q ON q.id = l.query_id
                WHERE l.query_id = ANY (query_ids) AND l.relevance IS NOT NULL
                    AND (judged_before IS NULL OR coalesce(q.created_at, l.judged_at) < judged_before)
            ) AS votes
            GROUP BY ticket_id
        ) AS totals
    );
END $$;

COMMENT ON FUNCTION sum_votes IS 'Sums the votes by query weight and age, and returns {ticket id: bonus}. A vote dates from its query, if that is dated.';

CREATE FUNCTION compute_vote_bonuses(context search_context, filter search_filter, query text, own_query_id text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    same_text_hash text;
    own_ids text[];
    judged_before timestamptz;
    predicate text;
    keywords record;
    query_ids text[];
BEGIN
    IF context.mode = 'semantic' OR NOT EXISTS (SELECT 1 FROM queries) THEN
        RETURN NULL;
    END IF;
    same_text_hash := hash_query_text(query);
    predicate := '(q.created_at IS NULL OR q.created_at < ' || quote_literal(to_json(filter.before) #>> '{}') || ')';
    IF own_query_id IS NULL THEN
        query_ids := ARRAY(
            SELECT id FROM queries WHERE text_hash = same_text_hash AND coalesce(created_at < filter.before, true)
        );
    ELSE
        own_ids := ARRAY(SELECT id FROM queries WHERE id = own_query_id OR text_hash = same_text_hash OR ticket_id = ANY (filter.excluded_ids));
        judged_before := least(filter.before, (SELECT min(judged_at) FROM labels WHERE query_id = ANY (own_ids)));
        predicate := concat_ws(' AND ', predicate, format('q.id <> ALL (%L)', own_ids));
    END IF;
    keywords := compute_query_keywords(context.query, context.collection_size);
    IF keywords.terms IS NOT NULL THEN
        query_ids := query_ids || find_queries_by_terms(keywords.terms, keywords.weights, predicate);
    END IF;
    IF context.mode = 'hybrid' THEN
        query_ids := query_ids || find_nearest_queries(context, predicate);
    END IF;
    RETURN sum_votes(
        compute_query_weights(context, keywords.weights, same_text_hash, query_ids), judged_before, least(filter.before, now()),
        CASE context.mode WHEN 'hybrid' THEN (SELECT cosine_stddev FROM models WHERE id = context.model_id) / get_reference_stddev() ELSE 1 END
    );
END $$;

COMMENT ON FUNCTION compute_vote_bonuses IS 'The value of hit.vote_bonus as {ticket id: bonus}; null if no vote applies. '
    'With own_query_id, that query''s labels and later ones are ignored.';

CREATE FUNCTION find_vote_candidates(vote_bonuses jsonb, filter search_filter) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_results CONSTANT integer := 50;
    min_bonus CONSTANT double precision := 0.01;
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (
            SELECT ticket_id FROM keywords AS c WHERE ticket_id = ANY ($2) AND %s ORDER BY $1 -> ticket_id DESC, ticket_id LIMIT %s
        ) AS best', add_category_predicate(build_filter_predicate(filter), filter), max_results
    ) INTO ids USING vote_bonuses, ARRAY(SELECT key FROM jsonb_each(vote_bonuses) WHERE value::float8 >= min_bonus);
    RETURN ids;
END $$;

COMMENT ON FUNCTION find_vote_candidates IS 'The ids of the tickets with the greatest vote bonuses that pass the filter.';

CREATE TYPE ranked_ticket AS (
    ticket_id text,
    score double precision,
    cosine double precision,
    keyword_match double precision,
    keyword_bonus double precision,
    age_penalty double precision,
    language_bonus double precision,
    vote_bonus double precision,
    rank_bonus double precision,  -- the part of keyword_bonus for an exact match
    strength double precision,  -- from compute_strength()
    strong boolean,
    fix_stems integer[],
    fix_reference text,
    fix_penalty double precision,
    duplicate_bonus double precision,
    original_id text,  -- the ticket that has this duplicate's fix
    same_fix_ids text[]
);

COMMENT ON TYPE ranked_ticket IS 'A candidate of a search with the components of its score. Arrays of them are ordered, best first.';

CREATE FUNCTION compute_strength(context search_context, cosine double precision, keyword_match double precision)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(
    (cosine - (context.mean_cosine + context.query_baseline) / 2) / nullif(greatest(1 - context.mean_cosine - 1e-6, 0), 0) + keyword_match,
    -- Without a vector, or with too few vectors to calibrate.
    greatest(1.65 * keyword_match, 5 * (cosine - 0.85))
);

COMMENT ON FUNCTION compute_strength IS 'The evidence that a ticket is about the query''s subject, comparable between queries.';

CREATE FUNCTION get_strength_threshold(collection_size bigint) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 0.24 + ln(greatest(collection_size, 100)::float8) / 60;

COMMENT ON FUNCTION get_strength_threshold IS 'The compute_strength() from which a hit is strong.';

CREATE FUNCTION scale_age(days double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ln(1 + days) + 2 * (1 - exp(-least(days / 60, 100)));

COMMENT ON FUNCTION scale_age IS 'The age penalty for an age_weight of 1.';

CREATE FUNCTION score_by_cosine(context search_context, candidate_ids text[]) RETURNS ranked_ticket[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    strength_threshold CONSTANT double precision := get_strength_threshold(context.collection_size);
BEGIN
    RETURN ARRAY(
        SELECT ROW(
            ticket_id, cosine, cosine, 0, 0, 0, 0, 0, 0, strength, strength >= strength_threshold, fix_stems, fix_reference, 0, 0, NULL, '{}'
        )::ranked_ticket
        FROM (
            SELECT w.ticket_id, w.fix_stems, w.fix_reference, 1 - (e.embedding <=> context.embedding) AS cosine
            FROM keywords AS w JOIN embeddings AS e ON e.ticket_id = w.ticket_id AND e.model_id = context.model_id
            WHERE w.ticket_id = ANY (candidate_ids) OFFSET 0  -- computes each cosine once
        ) AS measured, LATERAL (SELECT compute_strength(context, cosine, 0)) AS scaled (strength)
        ORDER BY cosine DESC, ticket_id
    );
END $$;

COMMENT ON FUNCTION score_by_cosine IS 'Scores the candidates of a semantic search.';

CREATE FUNCTION score_candidates(
    context search_context, query_weights sparsevec, candidate_ids text[], required_ids text[], adjustments jsonb,
    vote_bonuses jsonb, reference_time timestamptz
) RETURNS ranked_ticket[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    is_hybrid CONSTANT boolean := context.mode = 'hybrid';
    -- With this keyword_weight, the language bonus exactly cancels a difference of language.
    reference_keyword_weight CONSTANT double precision := 0.25 * context.cosine_stddev / get_reference_stddev();
    query_projection CONSTANT double precision := CASE WHEN is_hybrid AND context.query IS NOT NULL
        THEN project_on_language_axis(context, context.embedding) * context.keyword_weight / reference_keyword_weight END;
    -- One vote makes a related ticket strong; an unrelated one takes several.
    vote_strength CONSTANT double precision := 1.5;
    strength_threshold CONSTANT double precision := get_strength_threshold(context.collection_size);
    all_ids CONSTANT text[] := candidate_ids || required_ids;
    ranked ranked_ticket[];
BEGIN
    WITH measured AS (
        SELECT w.ticket_id, w.fix_stems, w.fix_reference, 1 - (e.embedding <=> context.embedding) AS cosine,
            boost_keyword_match(coalesce(0 - (w.weights <#> query_weights), 0), adjustments -> w.ticket_id) AS keyword_match,
            greatest(-query_projection * project_on_language_axis(context, e.embedding), 0) AS language_bonus,
            coalesce((adjustments -> w.ticket_id ->> 'rank_bonus')::float8, 0) AS rank_bonus,
            coalesce((vote_bonuses ->> w.ticket_id)::float8, 0) AS vote_bonus,
            CASE WHEN w.created_at IS NOT NULL
                THEN scale_age(greatest(date_part('epoch', reference_time - w.created_at), 0) / 86400) END AS scaled_age
        FROM keywords AS w LEFT JOIN embeddings AS e ON e.ticket_id = w.ticket_id AND e.model_id = context.model_id
        WHERE w.ticket_id = ANY (all_ids)
    ), components AS (
        SELECT m.*, compute_strength(context, cosine, keyword_match) AS strength,
            CASE context.mode WHEN 'keyword' THEN keyword_match
                -- A missing cosine is interpolated by keyword_match between the candidates' mean and their best.
                ELSE coalesce(cosine, mean_cosine + (best_cosine - mean_cosine) * keyword_match / nullif(best_keyword_match, 0), keyword_match)
            END AS similarity,
            CASE WHEN is_hybrid THEN context.keyword_weight * keyword_match ELSE 0 END + rank_bonus AS keyword_bonus,
            CASE WHEN is_hybrid THEN context.age_weight * coalesce(scaled_age, mean_scaled_age) ELSE 0 END AS age_penalty
        FROM measured AS m, (
            SELECT avg(cosine), max(cosine), max(keyword_match), coalesce(avg(scaled_age), 0) FROM measured
        ) AS pool (mean_cosine, best_cosine, best_keyword_match, mean_scaled_age)
        WHERE cosine IS NOT NULL OR keyword_match > 0 OR vote_bonus > 0 OR ticket_id = ANY (required_ids)
    )
    SELECT array_agg(
        ROW(
            ticket_id, score, cosine, keyword_match, keyword_bonus, age_penalty, language_bonus, vote_bonus, rank_bonus, strength,
            rank_bonus > 0 OR strength + vote_strength * greatest(vote_bonus, 0) >= strength_threshold, fix_stems, fix_reference, 0, 0, NULL, '{}'
        )::ranked_ticket ORDER BY score DESC, ticket_id
    ) INTO ranked
    FROM (SELECT *, similarity + keyword_bonus + language_bonus + vote_bonus - age_penalty AS score FROM components) AS scored;
    RETURN coalesce(ranked, '{}');
END $$;

COMMENT ON FUNCTION score_candidates IS
    'Scores the candidates that match at all, and those of required_ids in any case. Age is counted from reference_time.';

CREATE FUNCTION generate_reference_ids(reference text, referring_id text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY[
    reference,
    upper(reference),
    -- "#12" in HD-15, and "HD-12" in jira:HD-15, omit a prefix of the referring ticket's id.
    rtrim(referring_id, '0123456789') || reference,
    left(referring_id, greatest(strpos(referring_id, rtrim(upper(reference), '0123456789')) - 1, 0)) || upper(reference)
];

COMMENT ON FUNCTION generate_reference_ids IS 'The ids that a reference in a resolution can mean, most literal first.';

CREATE FUNCTION find_original(duplicate_id text, reference text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_chain_length CONSTANT integer := 4;
    possible_ids text[] := generate_reference_ids(reference, duplicate_id);
    link record;
BEGIN
    FOR chain_length IN 1..max_chain_length LOOP
        SELECT ticket_id, fix_reference, fix_stems INTO link FROM keywords
        WHERE ticket_id = ANY (possible_ids) ORDER BY array_position(possible_ids, ticket_id) LIMIT 1;
        IF link.fix_stems IS NOT NULL THEN
            RETURN nullif(link.ticket_id, duplicate_id);
        END IF;
        EXIT WHEN link.fix_reference IS NULL;
        possible_ids := generate_reference_ids(link.fix_reference, link.ticket_id);
    END LOOP;
    RETURN NULL;
END $$;

COMMENT ON FUNCTION find_original IS 'Follows a duplicate''s keywords.fix_reference to the ticket that has the fix. Null if there is none.';

CREATE FUNCTION find_originals(ranked ranked_ticket[], filter search_filter) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_duplicates CONSTANT integer := 20;
    originals jsonb;
    allowed_ids text[];
BEGIN
    SELECT jsonb_strip_nulls(coalesce(jsonb_object_agg(ticket_id, find_original(ticket_id, fix_reference)), '{}')) INTO originals
    FROM (SELECT * FROM unnest(ranked) WHERE fix_reference IS NOT NULL AND strong LIMIT max_duplicates) AS duplicates;
    allowed_ids := apply_filter(ARRAY(SELECT value FROM jsonb_each_text(originals)), filter);
    RETURN (SELECT jsonb_object_agg(key, value) FROM jsonb_each_text(originals) WHERE value = ANY (allowed_ids));
END $$;

COMMENT ON FUNCTION find_originals IS
    'Maps each strong candidate that was closed as a duplicate to the ticket that has its fix, if that passes the filter. Null if none.';

CREATE FUNCTION is_id_match(candidate ranked_ticket) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN candidate.rank_bonus >= get_id_bonus();

COMMENT ON FUNCTION is_id_match IS 'Whether the query names the ticket by its id, which keeps it a hit of its own, and first.';

CREATE FUNCTION promote_originals(ranked ranked_ticket[], originals jsonb) RETURNS ranked_ticket[]
LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    ids CONSTANT text[] := ARRAY(SELECT ticket_id FROM unnest(ranked));
    link record;
    duplicate ranked_ticket;
    original ranked_ticket;
BEGIN
    FOR link IN SELECT array_position(ids, key) AS duplicate_index, array_position(ids, value) AS original_index FROM jsonb_each_text(originals) LOOP
        duplicate := ranked[link.duplicate_index];
        original := ranked[link.original_index];
        CONTINUE WHEN is_id_match(duplicate) OR original.ticket_id IS NULL;
        duplicate.original_id := original.ticket_id;
        original.duplicate_bonus := original.duplicate_bonus + greatest(duplicate.score - original.score, 0);
        original.score := greatest(original.score, duplicate.score);
        original.rank_bonus := greatest(original.rank_bonus, duplicate.rank_bonus);
        original.strength := greatest(original.strength, duplicate.strength);
        original.strong := true;
        ranked[link.duplicate_index] := duplicate;
        ranked[link.original_index] := original;
    END LOOP;
    RETURN ranked;
END $$;

COMMENT ON FUNCTION promote_originals IS 'Gives each original at least the score of its duplicates. The result is not sorted.';

CREATE FUNCTION demote_tickets_without_fix(ranked ranked_ticket[]) RETURNS ranked_ticket[]
LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- A strong ticket with less of the best one's strength is only on a related subject.
    min_relative_strength CONSTANT double precision := 0.33;
    -- Demoted tickets keep their order, within this distance below the last relevant fix.
    demotion_margin CONSTANT double precision := 0.001;
    -- A ticket that helped with such a query is useful, whatever its resolution looks like.
    exempting_vote_bonus CONSTANT double precision := 0.05;
BEGIN
    RETURN ARRAY(
        SELECT ROW(
            ticket_id, score - penalty, cosine, keyword_match, keyword_bonus, age_penalty, language_bonus, vote_bonus, rank_bonus,
            strength, strong, fix_stems, fix_reference, penalty, duplicate_bonus, original_id, same_fix_ids
        )::ranked_ticket
        FROM (
            SELECT *, CASE WHEN (fix_stems IS NULL OR original_id IS NOT NULL) AND score >= last_fix_score AND vote_bonus < exempting_vote_bonus
                THEN score - last_fix_score + demotion_margin / (1 + score - last_fix_score) ELSE 0
            END AS penalty
            FROM (
                -- Exact matches are a tier of their own.
                SELECT r.*, min(score) FILTER (
                    WHERE fix_stems IS NOT NULL AND original_id IS NULL AND strong AND vote_bonus >= 0 AND NOT is_id_match(r)
                        AND (rank_bonus > 0 OR strength >= min_relative_strength * best.strength_limit)
                ) OVER (PARTITION BY round(rank_bonus)) AS last_fix_score
                FROM unnest(ranked) AS r, (SELECT max(strength) FROM unnest(ranked) WHERE rank_bonus = 0) AS best (strength_limit)
            ) AS tiers
        ) AS penalized
        ORDER BY score - penalty DESC, ticket_id COLLATE "C"
    );
END $$;

COMMENT ON FUNCTION demote_tickets_without_fix IS 'Moves the candidates without a fix just below the last relevant one that has a fix.';

CREATE FUNCTION is_same_fix(stems integer[], other_stems integer[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    min_cosine CONSTANT double precision := 0.7;
    min_shared_count CONSTANT integer := ceil(min_cosine * sqrt(cardinality(stems) * cardinality(other_stems)));
    max_shared_count integer := cardinality(stems);
    stem integer;
    has_shared_action boolean := false;
BEGIN
    IF cardinality(other_stems) < min_shared_count THEN
        RETURN false;
    END IF;
    FOREACH stem IN ARRAY stems LOOP
        IF stem = ANY (other_stems) THEN
            has_shared_action := has_shared_action OR stem < 0;
        ELSE
            max_shared_count := max_shared_count - 1;
            EXIT WHEN max_shared_count < min_shared_count;
        END IF;
    END LOOP;
    -- Reinstalling a client and updating it are different fixes, however many words they share.
    RETURN max_shared_count >= min_shared_count AND (has_shared_action OR 0 < ALL (stems) OR 0 < ALL (other_stems));
END $$;

COMMENT ON FUNCTION is_same_fix IS 'Whether two values of keywords.fix_stems describe the same fix.';

CREATE TYPE fix_member AS (ticket_id text, strong boolean, strength double precision, fix_stems integer[]);

COMMENT ON TYPE fix_member IS 'The fields of a ranked_ticket that grouping reads for each group.';

CREATE FUNCTION group_by_fix(ranked ranked_ticket[], max_groups integer) RETURNS ranked_ticket[]
LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- A weak ticket counts for a fix only if it is this close to the best one; it may be about another problem.
    max_strength_gap CONSTANT double precision := 0.2;
    leader ranked_ticket;
    leaders ranked_ticket[] := '{}';
    -- A duplicate has the fix of its original.
    members CONSTANT fix_member[] := ARRAY(
        SELECT ROW(r.ticket_id, r.strong, r.strength, coalesce(o.fix_stems, r.fix_stems))::fix_member
        FROM unnest(ranked) WITH ORDINALITY AS r
            LEFT JOIN LATERAL (SELECT fix_stems FROM unnest(ranked) WHERE ticket_id = r.original_id AND r.original_id IS NOT NULL LIMIT 1) AS o ON true
        WHERE coalesce(o.fix_stems, r.fix_stems) IS NOT NULL ORDER BY r.ordinality
    );
    member_ids text[];
    grouped_ids text[] := '{}';
BEGIN
    FOREACH leader IN ARRAY ranked LOOP
        CONTINUE WHEN leader.ticket_id = ANY (grouped_ids) AND (NOT is_id_match(leader) OR leader.ticket_id IN (SELECT ticket_id FROM unnest(leaders)));
        grouped_ids := grouped_ids || leader.ticket_id;
        IF leader.fix_stems IS NOT NULL THEN
            SELECT array_agg(ticket_id), coalesce(array_agg(ticket_id) FILTER (WHERE strong OR strength >= leader.strength - max_strength_gap), '{}')
            INTO member_ids, leader.same_fix_ids
            FROM unnest(members)
            WHERE fix_stems && leader.fix_stems AND ticket_id <> ALL (grouped_ids) AND is_same_fix(fix_stems, leader.fix_stems);
            grouped_ids := grouped_ids || member_ids;
        END IF;
        leaders := leaders || leader;
        EXIT WHEN cardinality(leaders) >= max_groups;
    END LOOP;
    RETURN leaders;
END $$;

COMMENT ON FUNCTION group_by_fix IS 'The best candidate for each fix, with the others in same_fix_ids. Each one without a fix is a group.';

CREATE TYPE text_candidates AS (
    weights sparsevec,  -- of the query's terms
    ids text[],
    exact_matches exact_matches
);

COMMENT ON TYPE text_candidates IS 'The candidates of a round that the query''s text alone determines.';

CREATE TYPE search_request AS (
    filter search_filter,
    typed_query text,  -- as given, if it is short enough to have operators
    matching_count bigint,  -- from count_matching_tickets()
    vote_bonuses jsonb,
    prefers_fixes boolean,
    distinct_fixes boolean,
    prefetched text_candidates  -- those of the first round, if the caller has them
);

COMMENT ON TYPE search_request IS 'What every round of a search needs besides its search_context.';

CREATE FUNCTION get_first_depth() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 50;

COMMENT ON FUNCTION get_first_depth IS 'The number of hits that the first round of a hybrid or keyword search yields.';

CREATE FUNCTION find_text_candidates(context search_context, request search_request, min_results integer) RETURNS text_candidates
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    matches record;
    candidates text_candidates;
BEGIN
    IF context.query IS NULL THEN
        RETURN NULL;
    END IF;
    matches := find_keyword_candidates(context, request.filter, request.matching_count, min_results);
    candidates.weights := matches.weights;
    candidates.ids := matches.ids;
    IF context.mode = 'hybrid' AND context.collection_size >= 2 * get_keyword_candidate_budget(context) THEN
        candidates.ids := candidates.ids || find_queued_candidates(context, request.filter);
    END IF;
    candidates.exact_matches := find_exact_matches(request.typed_query, context, request.filter, candidates.weights);
    RETURN candidates;
END $$;

COMMENT ON FUNCTION find_text_candidates IS 'The keyword and exact matches of one round: at least min_results, if that many match.';

CREATE FUNCTION recheck_candidates(candidates text_candidates, filter search_filter) RETURNS text_candidates
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    matches exact_matches := candidates.exact_matches;
BEGIN
    candidates.ids := apply_filter(candidates.ids, filter);
    filter.statuses := NULL;  -- an id matches whatever the status
    matches.ids := apply_filter(matches.ids, filter);
    candidates.exact_matches := matches;
    RETURN candidates;
END $$;

COMMENT ON FUNCTION recheck_candidates IS 'Removes the prefetched candidates that do not pass the filter.';

CREATE FUNCTION rank_candidates(context search_context, request search_request) RETURNS ranked_ticket[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    filter CONSTANT search_filter := request.filter;
    reference_time CONSTANT timestamptz := least(filter.before, now());
    text_matches text_candidates;
    exact_matches exact_matches;
    candidate_ids text[] := '{}';
    ranked ranked_ticket[];
    originals jsonb;
    original_ids text[];
BEGIN
    IF context.mode <> 'keyword' THEN
        candidate_ids := find_vector_candidates(context, filter, request.matching_count);
    END IF;
    IF context.mode = 'semantic' THEN
        RETURN score_by_cosine(context, candidate_ids);
    ELSIF cardinality(candidate_ids) < context.k THEN
        text_matches := find_text_candidates(context, request, context.k);
    ELSIF context.k = get_first_depth() AND (request.prefetched).ids IS NOT NULL THEN
        text_matches := recheck_candidates(request.prefetched, filter);
    ELSE
        text_matches := find_text_candidates(context, request, 0);
    END IF;
    exact_matches := text_matches.exact_matches;
    candidate_ids := exact_matches.ids || CASE WHEN exact_matches.is_exclusive IS NOT TRUE THEN candidate_ids || text_matches.ids END;
    IF request.vote_bonuses IS NOT NULL AND exact_matches.is_exclusive IS NOT TRUE THEN
        candidate_ids := candidate_ids || find_vote_candidates(request.vote_bonuses, filter);
    END IF;
    ranked := score_candidates(
        context, text_matches.weights, candidate_ids, NULL, exact_matches.adjustments, request.vote_bonuses, reference_time
    );
    IF NOT request.prefers_fixes THEN
        RETURN ranked;
    END IF;
    originals := CASE WHEN exact_matches.is_exclusive IS NOT TRUE THEN find_originals(ranked, filter) END;
    IF originals IS NOT NULL THEN
        original_ids := ARRAY(SELECT value FROM jsonb_each_text(originals));
        IF NOT original_ids <@ ARRAY(SELECT ticket_id FROM unnest(ranked)) THEN
            ranked := score_candidates(
                context, text_matches.weights, candidate_ids, original_ids, exact_matches.adjustments, request.vote_bonuses, reference_time
            );
        END IF;
        ranked := promote_originals(ranked, originals);
    END IF;
    RETURN demote_tickets_without_fix(ranked);
END $$;

COMMENT ON FUNCTION rank_candidates IS 'One round: finds and scores at least context.k candidates, if that many match.';

CREATE FUNCTION is_saturated_by_repeats(ranked ranked_ticket[], distinct_fixes boolean) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Of the 100 nearest tickets.
    min_strong_count CONSTANT integer := 90;
    min_fix_count CONSTANT integer := 5;
BEGIN
    IF (
        SELECT count(*) < min_strong_count
            OR CASE WHEN distinct_fixes THEN count(DISTINCT fix_stems) ELSE count(fix_stems) END >= min_fix_count
        FROM unnest(ranked) WHERE strong
    ) THEN
        RETURN false;
    END IF;
    RETURN (SELECT status FROM keywords WHERE fix_stems IS NOT NULL ORDER BY status LIMIT 1) IS NOT NULL;  -- the order selects the index
END $$;

COMMENT ON FUNCTION is_saturated_by_repeats IS 'Whether repeats of one problem fill the first round, so that more fixes may lie beyond it.';

CREATE FUNCTION rank_tickets(context search_context, request search_request) RETURNS ranked_ticket[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_results CONSTANT integer := context.k;
    growth_factor CONSTANT integer := 4;
    -- Limits the search for further fixes among repeats.
    max_fix_depth CONSTANT integer := 400;
    first_depth CONSTANT integer := get_first_depth();
    depth integer := CASE
        WHEN context.mode <> 'semantic' OR request.distinct_fixes THEN first_depth
        WHEN context.ef_search IS NOT NULL THEN 20
        ELSE max_results  -- an exact scan needs no rounds
    END;
    candidates ranked_ticket[];
    is_last_round boolean;
    candidate ranked_ticket;
    results ranked_ticket[] := '{}';
BEGIN
    LOOP
        context.k := depth;
        candidates := rank_candidates(context, request);
        IF depth = first_depth AND request.prefers_fixes AND is_saturated_by_repeats(candidates, request.distinct_fixes) THEN
            depth := max_fix_depth;
            CONTINUE;
        END IF;
        is_last_round := cardinality(candidates) < depth OR (request.distinct_fixes AND depth >= greatest(max_fix_depth, max_results));
        IF request.distinct_fixes THEN
            candidates := group_by_fix(results || candidates, least(depth, max_results));
        END IF;
        IF results = '{}' THEN
            results := candidates[:least(depth, max_results)];
        ELSE
            FOREACH candidate IN ARRAY ARRAY(
                SELECT c FROM unnest(candidates) AS c
                WHERE NOT EXISTS (SELECT FROM unnest(results) AS r WHERE r.ticket_id = c.ticket_id)
                ORDER BY c.score DESC, c.ticket_id COLLATE "C" LIMIT least(depth, max_results) - cardinality(results)
            ) LOOP
                -- A ticket that the earlier rounds missed cannot pass their hits.
                candidate.score := least(candidate.score, (results[cardinality(results)]).score);
                results := array_append(results, candidate);
            END LOOP;
        END IF;
        EXIT WHEN is_last_round OR cardinality(results) >= max_results;
        depth := depth * growth_factor;
    END LOOP;
    RETURN results;
END $$;

COMMENT ON FUNCTION rank_tickets IS 'The best context.k tickets, or one for each of the best fixes, in order.';

CREATE FUNCTION count_matching_tickets(context search_context, filter search_filter) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_count CONSTANT bigint := greatest(get_exact_scan_threshold(context), 2 * get_keyword_candidate_budget(context));
    -- Stands for max_count or more, so that later rounds, whose thresholds are higher, also use the indexes.
    unbounded_count CONSTANT bigint := 9223372036854775807;
    matching_count bigint := max_count;
BEGIN
    -- The indexes for the filters exist only together with HNSW or LSH.
    IF context.ef_search IS NOT NULL AND (
        has_range_filter(filter) OR (filter.category IS NOT NULL AND NOT has_hnsw_index(context.model_id, filter.category))
    ) THEN
        EXECUTE format(
            'SELECT count(*) FROM (SELECT 1 FROM embeddings AS c WHERE model_id = %s AND %s LIMIT %s) AS matching',
            context.model_id, add_category_predicate(build_range_predicate(filter), filter), max_count
        ) INTO matching_count;
    END IF;
    RETURN CASE WHEN matching_count < max_count THEN matching_count ELSE unbounded_count END;
END $$;

COMMENT ON FUNCTION count_matching_tickets IS 'Counts the tickets that pass a selective filter, as far as the choice of plan needs.';

CREATE FUNCTION get_id_lookup_threshold(context search_context) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(1000, 25 * sqrt(context.collection_size::float8));

COMMENT ON FUNCTION get_id_lookup_threshold IS 'The number of ids below which scoring each of them is faster than filtering a scan.';

CREATE FUNCTION build_search_request(context search_context, filter search_filter, query text) RETURNS search_request
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    request search_request;
BEGIN
    IF context.mode <> 'semantic' THEN
        request.typed_query := extract_typed_query(query);
        filter.exclusion_predicate := build_exclusion_predicate(request.typed_query);
    END IF;
    request.filter := filter;
    request.matching_count := count_matching_tickets(context, filter);
    RETURN request;
END $$;

COMMENT ON FUNCTION build_search_request IS 'The part of a search_request that selects candidates.';

CREATE FUNCTION prefetch_candidates(
    query text, keyword_text text, status text, model text, categories text[] DEFAULT NULL, before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL, attributes jsonb DEFAULT NULL, exclude_ids text[] DEFAULT NULL, exact boolean DEFAULT false
) RETURNS text LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET jit = off SET random_page_cost = 1.1 SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    filter CONSTANT search_filter := build_search_filter(status, NULL, categories, before, after, attributes, exclude_ids);
    context search_context;
BEGIN
    IF NOT has_model(model, NULL) THEN
        RETURN NULL;
    END IF;
    context := load_search_context(keyword_text, NULL, get_first_depth(), 'hybrid', exact, model, NULL, NULL);
    context.mode := 'hybrid';
    RETURN find_text_candidates(context, build_search_request(context, filter, query), 0);
END $$;

COMMENT ON FUNCTION prefetch_candidates IS
    'Does the keyword work of a hybrid search while a client embeds the query. Pass the result to search() as prefetched.';

CREATE FUNCTION search(
    query text DEFAULT NULL,
    embedding vector DEFAULT NULL,
    k integer DEFAULT 10,
    mode text DEFAULT 'hybrid',
    status text DEFAULT 'solved',
    category text DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL,
    attributes jsonb DEFAULT NULL,
    exclude text DEFAULT NULL,
    exact boolean DEFAULT false,
    model text DEFAULT NULL,
    keyword_weight double precision DEFAULT NULL,
    age_weight double precision DEFAULT NULL,
    categories text[] DEFAULT NULL,
    exclude_ids text[] DEFAULT NULL,
    ids text[] DEFAULT NULL,
    "offset" integer DEFAULT 0,
    distinct_fixes boolean DEFAULT false,
    votes boolean DEFAULT true,
    query_id text DEFAULT NULL,
    keyword_text text DEFAULT NULL,
    prefetched text DEFAULT NULL
) RETURNS SETOF hit LANGUAGE plpgsql STABLE ROWS 10
SET search_path FROM CURRENT SET jit = off SET random_page_cost = 1.1 SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- More than any collection has, and low enough that small multiples fit an integer.
    max_depth CONSTANT integer := 100000000;
    filter search_filter := build_search_filter(status, category, categories, before, after, attributes, exclude_ids || exclude);
    context search_context;
    request search_request;
    ranked ranked_ticket[];
    ranked_ids text[];
BEGIN
    PERFORM validate_search_arguments(query, embedding, k, "offset", mode, filter.statuses);
    IF mode = 'hybrid' AND embedding IS NULL THEN
        RAISE NOTICE 'There is no embedding for the query, so hits are ranked by keywords alone'
            USING HINT = 'Call ticketsearch.request_embedding(query), then pass embedding => ticketsearch.await_embedding(query).';
    END IF;
    IF mode <> 'semantic' THEN
        keyword_text := coalesce(keyword_text, (analyze_query(query)).keyword_text);
    END IF;
    context := load_search_context(
        keyword_text, embedding, least(k::bigint + coalesce("offset", 0), max_depth)::integer, mode, exact, model, keyword_weight, age_weight
    );
    IF ids IS NOT NULL THEN
        IF cardinality(ids) < get_id_lookup_threshold(context) THEN
            context.exact := true;
            context.ef_search := NULL;
        END IF;
        filter.id_predicate := build_id_predicate(ids, cardinality(ids) < get_id_lookup_threshold(context));
    END IF;
    request := build_search_request(context, filter, query);
    request.prefetched := prefetched;
    IF votes IS NOT false THEN
        request.vote_bonuses := compute_vote_bonuses(context, filter, query, query_id);
    END IF;
    request.prefers_fixes := mode = 'hybrid' AND coalesce(filter.statuses = '{solved}', false);
    request.distinct_fixes := coalesce(distinct_fixes, false);
    ranked := (rank_tickets(context, request))[least(coalesce("offset", 0), max_depth) + 1:];
    ranked_ids := ARRAY(SELECT ticket_id FROM unnest(ranked));
    RETURN QUERY
    SELECT t.id COLLATE "default", t.title, t.description, t.resolution, t.status, t.category, t.created_at, t.resolved_at,
        t.attributes, r.score, r.cosine, r.keyword_match, r.keyword_bonus, r.age_penalty, r.strong, r.language_bonus,
        r.fix_stems IS NOT NULL, r.same_fix_ids, r.fix_penalty, r.duplicate_bonus, r.vote_bonus
    FROM unnest(ranked) WITH ORDINALITY AS r JOIN tickets AS t ON t.id = r.ticket_id
    WHERE t.id = ANY (ranked_ids)
    ORDER BY r.ordinality;
END $$;

COMMENT ON FUNCTION search IS 'The k tickets that match a query best, best first. Text alone ranks by keywords; '
    'with the embedding from `ticketsearch embed`, by cosine, keywords and age. '
    'mode: hybrid, semantic or keyword. status: solved, open, rejected, several with commas, or any. '
    'before, after: bounds on created_at. attributes: JSON that the ticket''s must contain, or an array of alternatives. '
    'categories, ids: only these. exclude, exclude_ids: not these. offset: the number of hits to skip. exact: ignore indexes. '
    'distinct_fixes: one hit for each fix. votes: let the labels of similar queries count. '
    'query_id: evaluate as this labelled query, without its own labels or later ones. '
    'keyword_text, prefetched: the results of analyze_query() and prefetch_candidates(), if the caller has them already.';

CREATE FUNCTION "similar"(
    ticket_id text,
    k integer DEFAULT 10,
    mode text DEFAULT 'hybrid',
    status text DEFAULT 'solved',
    category text DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL,
    attributes jsonb DEFAULT NULL,
    exact boolean DEFAULT false,
    model text DEFAULT NULL,
    keyword_weight double precision DEFAULT NULL,
    age_weight double precision DEFAULT NULL,
    categories text[] DEFAULT NULL,
    exclude_ids text[] DEFAULT NULL,
    ids text[] DEFAULT NULL,
    "offset" integer DEFAULT 0,
    distinct_fixes boolean DEFAULT false,
    votes boolean DEFAULT true
) RETURNS SETOF hit LANGUAGE plpgsql STABLE ROWS 10 SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    model_id integer := (SELECT m.id FROM models AS m WHERE coalesce(m.name = model, m.active));
    query text;
    embedding vector;
BEGIN
    SELECT build_embedding_text(t.title, t.description), e.embedding INTO query, embedding
    FROM tickets AS t LEFT JOIN embeddings AS e ON e.ticket_id = t.id AND e.model_id = model_id
    WHERE t.id = ticket_id;
    IF NOT FOUND THEN
        RAISE 'There is no ticket %', ticket_id USING ERRCODE = 'TS001';
    ELSIF embedding IS NULL AND mode = 'semantic' THEN
        RAISE 'Ticket % has no vector yet', ticket_id USING ERRCODE = 'TS001';
    END IF;
    RETURN QUERY SELECT * FROM search(
        mark_as_pasted(query), embedding, k, mode, status, category, before, after, attributes, ticket_id, exact, model,
        keyword_weight, age_weight, categories, exclude_ids, ids, "offset", distinct_fixes, votes, keyword_text => query
    );
END $$;

COMMENT ON FUNCTION "similar" IS 'The k other tickets most similar to a stored one. The options are those of search().';

CREATE FUNCTION pack_vector(embedding vector) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN vector_send(embedding);

COMMENT ON FUNCTION pack_vector IS 'A vector in pgvector''s binary format.';

CREATE FUNCTION pack_sparse_vector(weights sparsevec) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN sparsevec_send(weights);

COMMENT ON FUNCTION pack_sparse_vector IS 'A sparse vector in pgvector''s binary format.';

CREATE FUNCTION has_active_policy(table_name regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN pg_catalog.row_security_active(table_name::pg_catalog.oid);
END $$;

COMMENT ON FUNCTION has_active_policy IS 'row_security_active(), evaluated at plan time.';

CREATE FUNCTION is_ticket_visible(ticket_id text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN ticket_id IS NULL OR EXISTS (SELECT 1 FROM tickets WHERE id = ticket_id);
END $$;

COMMENT ON FUNCTION is_ticket_visible IS 'Whether the current role can read the ticket. True for a null ticket_id.';

CREATE POLICY ticket_visibility ON embeddings USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));

CREATE POLICY ticket_visibility ON lsh_hashes USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));

CREATE POLICY ticket_visibility ON keywords USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));

CREATE POLICY ticket_visibility ON labels USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));

CREATE POLICY ticket_visibility ON queries USING (NOT has_active_policy('tickets') OR is_ticket_visible(ticket_id));

CREATE POLICY ticket_visibility ON query_embeddings USING (NOT has_active_policy('tickets') OR is_query_visible(query_id));

CREATE FUNCTION list_phrases(document jsonb) RETURNS SETOF text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT concat_ws(' ', word, lead(word) OVER scalar_words, lead(word, 2) OVER scalar_words)
    FROM jsonb_path_query(document, 'strict $.** ? (@.type() == "string" || @.type() == "number")')
        WITH ORDINALITY AS scalars (scalar, scalar_index),
        string_to_table(translate(scalar #>> '{}', E'\n\r\t.,;', '      '), ' ') WITH ORDINALITY AS words (word, word_index)
    WHERE word <> ''
    WINDOW scalar_words AS (PARTITION BY scalar_index ORDER BY word_index);
END;

COMMENT ON FUNCTION list_phrases IS 'Each word of the strings and numbers in document, with up to two words that follow it.';

CREATE FUNCTION list_added_phrases(old_fields jsonb, new_fields jsonb) RETURNS TABLE (field text, phrase text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT key, added.phrase
    FROM jsonb_each(new_fields), LATERAL (SELECT list_phrases(value) EXCEPT SELECT list_phrases(old_fields -> key)) AS added (phrase)
    WHERE value <> 'null' AND value IS DISTINCT FROM old_fields -> key;
END;

COMMENT ON FUNCTION list_added_phrases IS 'For each key of new_fields, the phrases that the same key of old_fields lacks.';

CREATE FUNCTION compute_phrase_checksum(phrase text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hashtext(phrase) & 0xFFFFF;

COMMENT ON FUNCTION compute_phrase_checksum IS 'A 20-bit hash.';

CREATE FUNCTION record_removal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET jit = off AS $$
DECLARE
    target_ticket_id CONSTANT text := coalesce(NEW.id, OLD.id);
    old_created_at CONSTANT timestamptz := OLD.created_at;
    new_checksums integer[];
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF TG_OP = 'DELETE' THEN
        INSERT INTO removals (ticket_id, deleted_at, created_at) VALUES (target_ticket_id, now(), old_created_at)
        ON CONFLICT (ticket_id) DO UPDATE SET deleted_at = excluded.deleted_at, created_at = excluded.created_at, phrase_checksums = '{}';
        RETURN NULL;
    END IF;
    new_checksums := ARRAY(
        SELECT DISTINCT ON (part, field) compute_phrase_checksum(phrase)
        FROM (VALUES
            (1, NEW.attributes, OLD.attributes),
            (2, jsonb_build_object('title', NEW.title, 'description', NEW.description, 'resolution', NEW.resolution),
                jsonb_build_object('title', OLD.title, 'description', OLD.description, 'resolution', OLD.resolution))
        ) AS parts (part, new_fields, old_fields), list_added_phrases(new_fields, old_fields)
        ORDER BY part, field, length(phrase) DESC, phrase
    );
    IF new_checksums <> '{}' THEN
        INSERT INTO removals AS r (ticket_id, phrase_checksums) VALUES (target_ticket_id, new_checksums)
        ON CONFLICT (ticket_id) DO UPDATE SET phrase_checksums = r.phrase_checksums || excluded.phrase_checksums
        WHERE NOT r.phrase_checksums @> excluded.phrase_checksums;
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION record_removal FROM PUBLIC;

COMMENT ON FUNCTION record_removal IS 'The trigger function that records a deletion, or the text that an update removed.';

CREATE TRIGGER "Record removal" AFTER UPDATE OR DELETE ON tickets FOR EACH ROW
WHEN (current_setting('ticketsearch.importing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION record_removal();

CREATE POLICY importer_visibility ON removals
USING (NOT has_active_policy('tickets') OR has_table_privilege('tickets'::regclass, 'INSERT'));

CREATE FUNCTION is_distributed() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = 'tickets'::regclass);
END $$;

COMMENT ON FUNCTION is_distributed IS 'Whether Citus has distributed the table tickets.';

CREATE FUNCTION configure_citus() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    signature regprocedure;
BEGIN
    IF NOT is_distributed() THEN
        RETURN;
    END IF;
    -- A multi-shard statement cannot have a generic plan.
    FOR signature IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace AND provolatile <> 'i'
            AND 'plan_cache_mode=force_generic_plan' = ANY (proconfig)
    LOOP
        EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', signature);
    END LOOP;
    -- It reads only the shard that is colocated with the row being checked.
    ALTER FUNCTION is_ticket_visible SET citus.allow_nested_distributed_execution = on;
    ALTER FUNCTION is_query_visible SET citus.allow_nested_distributed_execution = on;
    -- Queries on shards call it through build_embedding_text(). It reads only reference tables.
    ALTER FUNCTION clean_problem SET citus.allow_nested_distributed_execution = on;
END $$;

COMMENT ON FUNCTION configure_citus IS 'Adapts the functions'' settings if the tickets are distributed.';

CREATE FUNCTION configure_triggers() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s %s TRIGGER %I', tgrelid::regclass, CASE
            WHEN NOT is_distributed() THEN 'ENABLE ALWAYS'  -- also for rows that arrive by logical replication
            WHEN tgfoid = 'refresh_statistics_at_commit'::regproc THEN 'DISABLE'  -- a shard cannot reach the statistics
            ELSE 'ENABLE'  -- not for the rows of a shard that is being moved
        END, tgname)
        FROM pg_trigger
        WHERE tgfoid = ANY ('{sync_ticket_rows, sync_lsh_hash, refresh_statistics_at_commit, delete_orphaned_queries}'::regproc[])
            AND tgrelid = ANY ('{tickets, embeddings, labels}'::regclass[])
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

COMMENT ON FUNCTION configure_triggers IS 'Sets the mode of the triggers that maintain derived rows.';
