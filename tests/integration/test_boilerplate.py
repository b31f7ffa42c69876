"""Removing the wrapping of tickets and queries: by rules, by learning and by a DBA's patterns."""

import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from tests.support import helpdesk
from tests.support.postgres import run_sql
from tests.support.samples import make_ticket
from ticketsearch import ImportOptions, Ticket, import_files
from ticketsearch.testing import TEST_MODEL
from ticketsearch.text.markup import render_markup
from ticketsearch.worker import Worker

pytestmark = pytest.mark.model(TEST_MODEL)

PROBLEM = "A plotter nem húzza be a papírt"
WRAPPED_PROBLEMS = [
    f"Azzal a kéréssel keresem Önöket, hogy {PROBLEM}.",
    f"Kedves Tamás!\n\n{PROBLEM}.\n\nElőre is köszönöm,\nFekete Júlia\nmérlegképes könyvelő\n06 20 555 0199",
    f"Hi John,\nI am writing to report that {PROBLEM}. Please advise.\nCheers, Ann",
    f"{PROBLEM}\n-- \nAnn Example\nHead of things",
    f"{PROBLEM}.\n\nFekete Júlia | Pénzügy\njulia@example.com",
    f"FYI\n\nFrom: Ann <ann@example.com>\nSent: Monday\nSubject: RE: [EXT] urgent\n\n> {PROBLEM}",
    f"{PROBLEM}. This email is confidential and intended only for the named recipient.",
    f"{PROBLEM}.\nBest regards,\nAnn Example\n\n"
    "The content of this message is privileged, and may not "
    "be read or\ncopied by anybody other than the person to whom it was sent, in\nwhole or in part.",
    f"Name: Ann Example\nDepartment: Sales\nPriority: low\nProblem description: {PROBLEM}",
    f"IT support form\nBuilding: North\nAffected users: 2\nDescribe what happens: {PROBLEM}",
    f"Hibabejelentő űrlap\nEmelet: 3.\nÉrintettek száma: 2\nÍrja le a hibát: {PROBLEM}",
]
UNWRAPPED_TEXTS = [
    "Bizalmas levelet nem tudok megnyitni, a feladó szerint titkosított.",
    "I cannot open a confidential message from this sender.",
    "Microsoft Teams\nnem indul",
    "Date: the invoice prints it in the wrong format",
    "Telefon: nem csörög",
    "Kapcsolat hiba",
    "Keresés hiba\nnincs találat",
    "Please help!",
    "if (x) {\n    run();\n}",
]
MARKUP = [
    "<div><p>The <b>R&amp;D</b> share is&nbsp;gone.</p></div>",
    "&#60;p&#62;Nem indul a g&#38;eacute;p.&#60;/p&#62;&#60;p&#62;R&#38;amp;D&#60;/p&#62;",
    "&lt;div&gt;T&amp;uuml;k&amp;ouml;r&lt;br&gt;fúró&lt;/div&gt;",
    "<html><head><style>p {color: red}</style></head><body><p>one</p><script>x()</script></body></html>",
    "<table><tr><td>Host</td><td>pc-12</td></tr></table>",
    "h2. Steps\n{code:sh}\nls -l\n{code}\n{color:red}fails{color}",
    "at java.io.File.<init>(File.java:277), {code: 503, message: throttled}",
    "if a < b and c > d then &amp; stays",
]


def save_helpdesk(tickets, **options):
    rows, truth = helpdesk.generate_tickets(200)
    tickets.save_all([Ticket(**row) for row in rows], **options)
    tickets.session.commit()
    return rows, truth


def list_boilerplate(run_cli):
    return {(entry["kind"], entry["content"]) for entry in json.loads(run_cli("boilerplate", "--json").out)}


def test_rules_remove_wrapping(tickets):
    assert [tickets.prepare_query(query) for query in WRAPPED_PROBLEMS] == [PROBLEM] * len(WRAPPED_PROBLEMS)


def test_rules_preserve_problems(tickets):
    assert [tickets.prepare_query(query) for query in UNWRAPPED_TEXTS] == UNWRAPPED_TEXTS
    postscript = "Nyomtató gond\nKöszönöm,\nFekete Júlia\nUi.: a kijelzőn E52 villog"
    assert "E52" in tickets.prepare_query(postscript)


def test_inline_images_and_formal_sign_offs_are_removed(tickets):
    mail = f"Dear Service Desk,\n{PROBLEM}\n[cid:image001.png@01DA]\nYours sincerely,\nJ. Example"
    assert tickets.prepare_query(mail) == PROBLEM


def test_generic_title_is_replaced(tickets):
    problems = tickets.extract_problems(
        [
            make_ticket("1", "RE: Fwd: Sürgős kérdés", description=f"{PROBLEM}.\nE52"),
            make_ticket("2", "Help!"),
        ]
    )
    assert problems == [(PROBLEM, "E52"), ("Help!", "")]


def test_cleaning_never_empties_or_invents_text(tickets):
    pieces = [
        "Hi",
        "Ann Example",
        "Thanks,",
        "\n",
        "--",
        "> ",
        "From: a",
        "RE:",
        ". ",
        "hogy ",
        ": ",
        "é",
        "x",
    ]

    @given(st.lists(st.sampled_from(pieces), min_size=1, max_size=15).map(" ".join).filter(str.strip))
    def check_query(query):
        cleaned = tickets.prepare_query(query)
        assert cleaned.strip()
        assert set(re.findall(r"\w+", cleaned.lower())) <= set(re.findall(r"\w+", query.lower()))

    check_query()


def test_sql_and_python_markup_agree(session):
    for content in MARKUP:
        stripped = session.scalar(text("SELECT ticketsearch.strip_markup(:content)"), {"content": content})
        assert stripped.split() == render_markup(content).split()


def test_learning_leaves_only_problems(tickets, url, run_cli):
    rows, truth = save_helpdesk(tickets)
    wordings = {problem["name"]: problem.get("tickets") for problem in helpdesk.DATA["problems"]}
    for row, problem in zip(rows, tickets.extract_problems(Ticket(**row) for row in rows), strict=True):
        if expected := wordings[truth[row["id"]]["problem"]]:
            assert " ".join(problem).strip().lower() in map(str.lower, expected)
    assert tickets.get(rows[0]["id"]).description == rows[0]["description"]
    assert run_sql(url, "TABLE ticketsearch.queue") == []
    form = helpdesk.wrap_problem(PROBLEM, "form", random.Random(1))
    assert tickets.prepare_query(form) == PROBLEM
    assert {("field", "Épület és szoba:"), ("lead-in", "Mit tapasztal?:")} <= list_boilerplate(run_cli)

    tickets.delete_all(row["id"] for row in rows)
    tickets.session.commit()
    assert list_boilerplate(run_cli) == set() and run_sql(url, "TABLE ticketsearch.boilerplate") == []


@pytest.mark.one_server("compares the transaction ids of rows")
def test_import_indexes_each_ticket_once(engine, session, tmp_path):
    rows, _ = helpdesk.generate_tickets(60)
    (path := tmp_path / "tickets.jsonl").write_text("\n".join(map(json.dumps, rows)))
    import_files(engine, path, ImportOptions(defer=True))
    count_rewritten = text("""
        SELECT count(*) FROM ticketsearch.tickets AS t JOIN ticketsearch.keywords AS k ON k.ticket_id = t.id
        WHERE NOT k.xmin = t.xmin
    """)
    assert session.scalar(count_rewritten) == 0
    select_versions = text("SELECT hash, kind, xmin::text FROM ticketsearch.boilerplate ORDER BY 1, 2")
    refresh = text("SELECT ticketsearch.refresh_statistics(true)")
    learned = session.execute(select_versions).all()
    session.execute(refresh)
    assert session.execute(select_versions).all() == learned != []
    session.execute(text("DELETE FROM ticketsearch.boilerplate"))
    session.execute(refresh)
    assert [row[:2] for row in session.execute(select_versions)] == [row[:2] for row in learned]


def test_pattern_requeues_only_affected_tickets(tickets, engine, url, run_cli):
    description = "plotter offline\nQueue: north wing desk"
    own_vector = tickets.embed("something else")
    tickets.save_all([make_ticket("affected", description=description), make_ticket("other", "plotter jam")])
    tickets.save(make_ticket("supplied", description=description), own_vector)
    tickets.session.commit()
    read_vectors = "SELECT ticket_id, embedding::text FROM ticketsearch.embeddings"
    old_vectors = dict(run_sql(url, read_vectors))

    assert "regular expression" in run_cli("boilerplate", "--add", "(").err
    assert "empty text" in run_cli("boilerplate", "--add", "x*").err
    assert run_cli("boilerplate", "--add", "^queue: .*$").code == 0
    assert ("pattern", "^queue: .*$") in list_boilerplate(run_cli)
    assert run_sql(url, "SELECT ticket_id FROM ticketsearch.queue") == [("affected",)]
    assert dict(run_sql(url, read_vectors)) == old_vectors
    assert tickets.extract_problems([tickets.get("affected")]) == [("Plotter offline", "")]

    assert Worker(engine).drain() == 1
    changed = dict(run_sql(url, read_vectors)).items() - old_vectors.items()
    assert [ticket_id for ticket_id, _ in changed] == ["affected"]
    assert tickets.search("plotter offline", 1, mode="semantic")[0].cosine == pytest.approx(1)


def test_worker_preserves_foreign_vector_of_unknown_origin(tickets, engine, url):
    tickets.save(make_ticket("1", "plotter"), -tickets.embed("plotter"))
    tickets.session.commit()
    run_sql(
        url,
        "UPDATE ticketsearch.embeddings SET is_supplied = NULL",  # as an upgrade leaves it
        "SELECT ticketsearch.requeue_ticket('1')",
    )
    assert Worker(engine).drain() == 1
    assert tickets.search("plotter", mode="semantic")[0].cosine == pytest.approx(-1)
    assert run_sql(url, "TABLE ticketsearch.queue") == []
