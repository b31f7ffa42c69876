-- Words that say nothing about a problem or a fix. A sentence of such words alone is a greeting, a plea,
-- a generic title or a closing note. A vocabulary is a JSON object, for its binary search; its keys are
-- lowercase and unaccented, and one that ends with * is a stem of 4 to 9 letters.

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
