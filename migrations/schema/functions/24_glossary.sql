-- Hungarian and English words of IT support. Small multilingual models often miss that a short query and a
-- ticket in the other language are about the same thing, and keywords alone never match them.

-- Words are folded. A Hungarian stem that changes, or has under four letters, is listed in its frequent forms.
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
