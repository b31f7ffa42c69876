-- Whether a resolution says what was done, and which resolutions describe the same fix.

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
