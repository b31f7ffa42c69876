"""Invented texts for int8 calibration and for validating a conversion."""

CALIBRATION_TEXTS = [
    "ok",
    "VPN",
    "jelszó csere",
    "nem mukodik a wifi a targyaloban",
    "Outlook keeps asking for my password",
    "How do I share a folder with someone outside the company?",
    "SÜRGŐS!!! LEÁLLT A SZÁMLÁZÓ, NEM TUDUNK ÁRUT KIADNI!!!",
    "Lassú a gép\nJó reggelt kívánok! A tegnapi frissítés óta tíz percig tart, mire elindul a laptopom, és a "
    "ventilátor folyamatosan zúg. Újraindítottam, töröltem az ideiglenes fájlokat, de semmi sem változott. "
    "Délután ügyfélhez megyek, ezért megköszönném, ha addig valaki ránézne.\n\nÜdvözlettel,\nPénzügy",
    "Új belépő jogosultságai\nHétfőn kezd az új kolléga a raktárban. Kérek neki felhasználói fiókot, "
    "postafiókot, belépőkártyát és olvasási jogot a közös meghajtó „Szállítólevelek” mappájához.",
    "A képernyő fényerejét a Beállítások ablak Energiagazdálkodás lapján módosíthatja. Ha külső monitort "
    "használ, válassza ki a kijelzőt, majd kattintson az Alkalmaz gombra. Előfordulhat, hogy egyes "
    "eszközökön ez a lehetőség nem érhető el.",
    "Second monitor flickers after docking\nSince the dock's firmware was updated, the right-hand screen "
    "goes black for a second or two every few minutes. Another cable made no difference.\n\nSteps:\n"
    "1. Close the lid.\n2. Plug in the dock.\n3. Start a video call.\n\nExpected: both screens stay on.",
    "RE: FW: invoice 2031/00418\n> On Tuesday at 09:14, billing@example.com wrote:\n> > Please find the "
    "corrected invoice attached (total: 1,249.90 EUR).\n\nThis message is confidential. If you are not the "
    "intended recipient, delete it.\n--\nSent from my phone",
    "App crashes on launch in release builds\njava.lang.NullPointerException: Attempt to invoke virtual "
    "method 'int android.view.View.getWidth()' on a null object reference\n\tat com.example.ui.ListAdapter"
    ".onBind(ListAdapter.java:212)\n\tat android.os.Handler.dispatchMessage(Handler.java:106)\n\t... 14 more",
    "[ERROR] 03:12:45.118 pid=4471 ORA-01017: invalid username/password; logon denied\n[WARN]  retry 3/5 in "
    "8000ms host=10.20.0.14:1521 id=7f3c9a2e-41bd-4c0a-9e55-d01b6f2a88c3\n[INFO]  exit code 0xC0000005",
    '<div class="note"><p>The <b>Save</b> button does nothing&nbsp;in Safari.</p><pre><code>var win = '
    "ui.createWindow({title: 'Test', width: 320});\nwin.addEventListener('click', function (e) {\n    "
    'console.log(JSON.stringify(e));\n});</code></pre><a href="https://example.com/a?b=1&c=2">log</a></div>',
    "SELECT count(*) FROM orders WHERE paid_at IS NULL;\n$ sudo systemctl restart nginx\n"
    "C:\\Program Files\\Backup\\agent.exe /quiet\n| disk | used |\n|------|------|\n| /var | 98%  |\n=======",
    "Der Scanner im dritten Stock zieht das Papier schief ein. Impossible de me connecter à la messagerie "
    "depuis hier. No puedo abrir el archivo adjunto. Nie działa drukarka w księgowości.",
    "Не могу войти в систему после смены пароля. 更新之后无法连接到服务器。画面が固まって動きません。"
    "لا أستطيع فتح البريد. 🙏😡",
]

VALIDATION_TEXTS = [
    "printer",
    "Nem tudok belépni a levelezésbe.",
    "elfelejtettem a jelszavam",
    "The shared calendar shows every meeting one hour late",
    "Akadozik a hang\nA megbeszéléseken a többiek nem hallanak, pedig a fejhallgató mikrofonja be van "
    "kapcsolva. Otthonról és az irodából is ugyanez történik. Mit állítsak át?",
    'Export to CSV fails with HTTP 500\nTraceback (most recent call last):\n  File "report.py", line 88, in '
    "write\nUnicodeEncodeError: 'ascii' codec can't encode character '\\u0151' in position 4",
    "<p>After the upgrade to 7.2.1 the map view stays blank on tablets, though phones are fine.</p>",
    "Das Passwort ist abgelaufen. 无法打印。",
]
# Each set includes one text that exceeds the token limit.
CALIBRATION_TEXTS.append("\n".join(CALIBRATION_TEXTS[::-1]))
VALIDATION_TEXTS.append("\n".join(VALIDATION_TEXTS * 3))
