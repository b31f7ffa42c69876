"""Importing over stored tickets: newer data, solutions, deletions and redactions are preserved."""

import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.postgres import run_program, run_sql
from tests.support.samples import make_ticket

HEADER = "ID,Subject,Status,Created,Updated,Solution\n"
SECRET = "Tavasz2031!x"
TICKET = {
    "id": "1",
    "title": f"Belépés: {SECRET}",
    "description": f"Nem tudok belépni. Próbáltam ezt: {SECRET} de nem megy.",
    "resolution": f"Új belépési adat: {SECRET}",
    "status": "solved",
    "attributes": {"notes": [{"text": f"elküldtem neki ezt: {SECRET} levélben"}], "site": "Pécs"},
}
REDACT_IN_SQL = f"""
    UPDATE ticketsearch.tickets SET title = replace(title, '{SECRET}', 'X'), description = '[törölve]',
        resolution = NULL, attributes = replace(attributes::text, '{SECRET}', 'X')::jsonb
"""


@pytest.fixture
def run_import(run_cli, url):
    def run(content, *options):
        return run_cli(
            "import", "-", *options, input=content if isinstance(content, str) else json.dumps(content)
        )

    return run


@pytest.fixture
def get_rows(url):
    return lambda columns: run_sql(url, f"SELECT {columns} FROM ticketsearch.tickets ORDER BY id")


@pytest.mark.parametrize(
    "update_times",
    [
        ("2026-03-01 09:00", "2026-03-01 09:30", "2026-03-01 10:00"),
        ("28/Feb/26 9:00 AM", "01/Mar/26 1:00 PM", "02/Apr/26 8:00 AM"),
        ("20/02/2026", "13/03/2026", "02/04/2026"),
    ],
)
def test_newest_row_wins_in_any_order(run_import, get_rows, update_times):
    states = [("Open", ""), ("Closed", "First fix."), ("Closed", "Second fix.")]
    orders = list(permutations(zip(states, update_times, strict=True)))
    for step in range(3):
        rows = [
            f"{index},Fan {index},{status},2026-01-15,{updated},{solution}\n"
            for index, order in enumerate(orders)
            for (status, solution), updated in [order[step]]
        ]
        result = run_import(HEADER + "".join(rows))
    assert get_rows("status, resolution") == [("solved", "Second fix.")] * 6
    assert "older than the stored ticket: 4" in result.err


def test_newer_row_reopens_and_restore_accepts_older_row(run_import, get_rows):
    build_file = (HEADER + "1,Fan,{},2026-01-15,{},{}\n").format
    run_import(build_file("Closed", "2026-02-01", "Oiled."))
    run_import(build_file("Open", "2026-02-02", ""))
    assert get_rows("status, resolution") == [("open", "Oiled.")]
    run_import(build_file("Closed", "2026-01-20", ""), "--overwrite")
    assert get_rows("status, resolution") == [("open", "Oiled.")]
    run_import(build_file("Closed", "2026-01-20", ""), "--restore", "*")
    assert get_rows("status, resolution") == [("solved", None)]


def test_solution_added_in_sql_is_preserved(run_import, get_rows, url):
    content = HEADER + "1,Fan,Closed,2026-01-15,2026-02-01,\n2,Mouse,Open,2026-01-15,2026-02-01,\n"
    run_import(content)
    run_sql(
        url,
        "UPDATE ticketsearch.tickets SET resolution = 'Fixed', status = 'solved', resolved_at = '2026-02-03'",
    )
    assert run_import(content).code == 0
    assert get_rows("status, resolution") == [("solved", "Fixed")] * 2


def test_undated_row_with_other_title_is_rejected(run_import, get_rows):
    run_import(HEADER + "1,Fan,Closed,2026-01-15,,Oiled.\n")
    for content in (HEADER + "1,Mouse,Open,,,\n", "ID,Subject,Status\n1,Mouse,Open\n"):
        result = run_import(content)
        assert result.code == 1 and "--overwrite" in result.err
    assert run_import("ID,Status\n1,Open\n").code == 0
    assert run_import("ID,Subject,Description\n1,Fan,See subject.\n").code == 0
    assert run_import("ID,Subject,Description\n1,Mouse,See subject.\n").code == 1
    assert get_rows("title, status") == [("Fan", "open")]


@pytest.mark.parametrize("is_remembered", [True, False])
def test_omitted_prefix_and_timezone_change_nothing(run_import, get_rows, url, is_remembered):
    content = HEADER + "1,Fan,Open,2026-01-15 09:00,,\n"
    run_import(content, "--id-prefix", "A-", "--timezone", "Europe/Budapest")
    expected = get_rows("id, created_at")
    if is_remembered:
        assert "--id-prefix A- --timezone Europe/Budapest" in run_import(content).err
        assert "--id-prefix ''" in run_import(content.replace("1,Fan", "2,Mouse")).err
    else:  # as after an upgrade, or with other headers
        run_sql(url, "DELETE FROM ticketsearch.import_mappings")
        assert "Add --id-prefix 'A-'" in run_import(content).err
        assert "from 2026-01-15 08:00 UTC to 2026-01-15 09:00" in run_import(content, "--id-prefix", "A-").err
    assert get_rows("id, created_at") == expected
    run_import(content, "--id-prefix", "A-", "--timezone", "UTC")
    assert get_rows("extract(hour FROM created_at AT TIME ZONE 'UTC')") == [(9,)]


def test_two_systems_with_the_same_headers(run_import, get_rows):
    first, second = HEADER + "1,Fan,Open,2026-01-15 09:00,,\n", HEADER + "1,Mouse,Open,2026-02-20 09:00,,\n"
    run_import(first)
    run_import(second, "--id-prefix", "B-", "--timezone", "Europe/Budapest")
    expected = get_rows("id, title, created_at")
    assert [run_import(*each).code for each in ([first], [second], [second, "--id-prefix", "B-"])] == [
        0,
        1,
        0,
    ]
    assert get_rows("id, title, created_at") == expected


def test_deleted_ticket_returns_only_with_restore(run_import, run_cli, get_rows, url):
    content = HEADER + "".join(f"{n},Fan {n},Open,2026-01-15,,\n" for n in (1, 2, 3))
    run_import(content)
    run_cli("delete", "1")
    run_sql(url, "DELETE FROM ticketsearch.tickets WHERE id = '2'")
    result = run_import(content)
    assert (result.code, get_rows("id")) == (0, [("3",)]) and "--restore" in result.err
    run_import(content, "--restore", "1")
    assert get_rows("id") == [("1",), ("3",)]
    run_import(HEADER + "2,Another ticket,Open,2026-06-01,,\n")
    assert get_rows("id") == [("1",), ("2",), ("3",)]


@pytest.mark.parametrize("method", ["sql", "repository"])
def test_redaction_survives_later_exports(run_import, get_rows, tickets, session, url, method):
    run_import(TICKET | {"vector": [1, 0, 0]})
    if method == "sql":
        run_sql(url, REDACT_IN_SQL)
    else:
        tickets.save(make_ticket(**json.loads(json.dumps(TICKET).replace(SECRET, ""))))
        session.commit()
    notes = [{"text": "Köszönöm."}, *TICKET["attributes"]["notes"]]
    newer = {"description": f"{TICKET['description']} Sürgős", "attributes": {"notes": notes, "site": "Győr"}}
    for row in (TICKET | {"vector": [1, 0, 0]}, TICKET | newer | {"category": "Fiók"}):
        result = run_import(row)
        assert result.code == 0 and "redacted" in result.err
        assert SECRET not in run_program("pg_dump", url)
        assert run_sql(url, "SELECT embedding FROM ticketsearch.embeddings") == [(None,)]
    assert get_rows("category, attributes ->> 'site'") == [("Fiók", "Győr")]

    run_import(TICKET | {"resolution": "Feloldottam a fiókot."})
    assert get_rows("resolution") == [("Feloldottam a fiókot.",)]
    run_import(TICKET, "--restore", "1")
    assert get_rows("title, description, resolution") == [tuple(TICKET.values())[1:4]]


@given(words=st.lists(st.text('aáb1!"\\', min_size=1, max_size=3), min_size=1, max_size=8), data=st.data())
def test_phrases_match_reference(url, words, data):
    content = "".join(word + data.draw(st.sampled_from([" ", ". ", "\r\n", ","])) for word in words)
    phrases = run_sql(url, f"SELECT ticketsearch.list_phrases($json${json.dumps([content, 7, None])}$json$)")
    expected = [" ".join(words[index : index + 3]) for index in range(len(words))]
    assert sorted(phrase for (phrase,) in phrases) == sorted([*expected, "7"])


def test_changes_by_import_are_not_redactions(run_import, get_rows):
    for description in ("The fan is loud.", "It stopped.", "The fan is loud."):
        run_import({"id": "1", "title": "Noise", "status": "solved", "description": description})
    assert get_rows("description") == [("The fan is loud.",)]
