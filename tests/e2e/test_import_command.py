"""`ticketsearch import`: stored tickets, output and errors."""

import json
from pathlib import Path

import pytest

EXPORTS = Path(__file__).parents[3] / "shared" / "exports"
JIRA = """Summary,Issue key,Status,Resolution,Created,Priority,Description,Comment
No sound,A-1,Done,Done,03/Feb/25 9:00 AM,Low,Since Monday.,04/Feb/25 9:00 AM;desk;Replaced the headset.
New chair,A-2,Done,Won't Do,05/Feb/25 9:00 AM,High,Mine squeaks.,
"""
FINNISH = "ID,Aihe,Tila,Luotu\n1,Ei verkkoa,Suljettu,03/04/2025\n"
MAPPING = [
    "--map", "title=Aihe", "--map", "status=tila", "--map", "created_at=Luotu", "--solved", "Suljettu",
    "--date-order", "dmy",
]  # fmt: skip

pytestmark = pytest.mark.usefixtures("url")


@pytest.fixture
def run_import(run_cli):
    return lambda content, *options: run_cli("import", "-", *options, input=content)


@pytest.fixture
def export_tickets(run_cli):
    return lambda: {row["id"]: row for row in map(json.loads, run_cli("export").out.splitlines())}


@pytest.mark.skipif(not EXPORTS.is_dir(), reason="the sample exports are not here")
def test_sample_exports(run_cli, export_tickets):
    for name, expected in json.loads((EXPORTS / "expected.json").read_text("utf-8")).items():
        assert run_cli("import", EXPORTS / name, "--restore", "*").code == 0
        tickets = export_tickets()
        assert tickets.keys() == expected.keys(), name
        for key, ticket in tickets.items():
            expected_ticket = expected[key]
            assert (ticket["title"], ticket["created_at"][:10]) == (
                expected_ticket["title"],
                expected_ticket["created"],
            )
            assert (ticket["status"] == "solved") == expected_ticket["solved"]
            solution = expected_ticket["resolution_contains"]
            assert solution in ticket["resolution"] if solution else ticket["resolution"] is None
        assert run_cli("delete", *tickets).code == 0


def test_dry_run_then_import(run_import, export_tickets):
    dry_run = run_import(JIRA.replace("No sound", "No \x1b[2Jsound"), "--dry-run")
    assert (dry_run.code, export_tickets()) == (0, {})
    for expected_text in (
        "← Issue key",
        "Replaced the headset.",
        "Done as Won't Do",
        r"No \x1b[2Jsound",
        "2 added",
    ):
        assert expected_text in dry_run.out
    result = run_import(JIRA)
    assert (result.code, result.out) == (0, "Tickets: 2 added, 0 updated, 0 unchanged.\n")
    assert "← Issue key" in result.err
    assert run_import(JIRA).out == "Tickets: 0 added, 0 updated, 2 unchanged.\n"


def test_update_preserves_fields_without_column(run_import, export_tickets):
    run_import(JIRA)
    before = export_tickets()
    update = "Issue key,Summary,Status,Team\nA-1,No audio,Done,Desk\nA-2,New chair,Done,\n"
    assert run_import(update, "--overwrite").code == 0
    first = before["A-1"] | {
        "title": "No audio",
        "attributes": before["A-1"]["attributes"] | {"Team": "Desk"},
    }
    assert export_tickets() == {"A-1": first, "A-2": before["A-2"]}

    result = run_import("Issue key,Description\nA-1,\nA-3,Unknown here\n")
    assert export_tickets()["A-1"] == first | {"description": None}  # an empty cell does clear its field
    assert result.code == 3
    assert "line 3 is left out: it is a new ticket" in result.err


def test_saved_mapping_applies_until_forget(run_import, export_tickets):
    assert "--map title=COLUMN" in run_import(FINNISH).err
    assert run_import(FINNISH, *MAPPING, "--dry-run").code == 0
    assert run_import(FINNISH).code == 1
    assert run_import(FINNISH, *MAPPING).code == 0
    repeated = run_import(FINNISH.replace("1,Ei verkkoa", "2,Ei valoa"))
    assert repeated.code == 0
    assert "--solved Suljettu" in repeated.err
    second = export_tickets()["2"]
    assert (second["title"], second["status"], second["created_at"][:10]) == (
        "Ei valoa",
        "solved",
        "2025-04-03",
    )
    run_import(FINNISH, "--forget")
    assert "Remembered" not in run_import(FINNISH).err


def test_id_conflict_is_refused(run_import, export_tickets):
    build_sheet = "ID,Subject,Status,Created\n200,Fan,new,2025-01-01\n201,{},new,{}\n".format
    run_import("ID,Subject,Status,Created\n201,Mouse,new,2025-03-04 10:00:30\n")
    refused = run_import(build_sheet("Printer", "2025-03-04 11:00"))
    assert (refused.code, list(export_tickets())) == (1, ["201"])
    assert all(part in refused.err.splitlines()[-1] for part in ("line 3", "'Mouse'", "--id-prefix"))

    assert run_import(build_sheet("Printer", "2024-01-01"), "--id-prefix", "B-").code == 0
    assert (export_tickets()["201"]["title"], export_tickets()["B-201"]["title"]) == ("Mouse", "Printer")
    for title, created in [("Left button", "2025-03-04 10:00"), ("Left  BUTTON", "2025-03-05")]:
        assert run_import(build_sheet(title, created)).code == 0
    assert run_import(build_sheet("Printer", "2024-01-01"), "--overwrite").code == 0
    assert export_tickets()["201"]["title"] == "Printer"


def test_invalid_rows_are_reported_and_valid_rows_stored(run_import, export_tickets):
    rows = ["1,Fan,new,2025-07-01 12:00", "2,,new,", ",,,", f"{'x' * 501},Long,new,"]
    rows += [f"p{n},Mouse,Parked," for n in range(25)]
    result = run_import("\n".join(["ID,Subject,Status,Created", *rows]), "--timezone", "Europe/Budapest")
    assert (result.code, result.out) == (3, "Tickets: 1 added, 0 updated, 0 unchanged; 27 rows left out.\n")
    for expected_text in ("line 3 is left out", "line 5 is left out", "'Parked' is unknown", "5 more rows"):
        assert expected_text in result.err
    assert [row["created_at"] for row in export_tickets().values()] == ["2025-07-01T10:00:00+00:00"]


def test_closed_ticket_without_text_is_imported(run_import, export_tickets):
    row = {"id": "1", "title": "", "description": "", "status": "solved", "created_at": "2025-01-01"}
    assert run_import(json.dumps(row)).code == 3
    result = run_import(json.dumps(row | {"resolved_at": "2025-01-02"}))
    assert (result.code, export_tickets()["1"]["title"]) == (0, "1")
    assert "id as the title" in result.err


def test_error_is_one_line(run_cli, run_import, tmp_path):
    for result, expected_message in [
        (run_cli("import", tmp_path / "absent.csv"), "No such file"),
        (run_cli("import", tmp_path), "directory"),
        (run_import(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0"), "a PNG image"),
        (run_import(JIRA, "--map", "title"), "FIELD=COLUMN"),
        (run_import(JIRA, "--map", "colour=Summary"), "no field 'colour'"),
        (run_import(JIRA, "--solved", "x", "--open", "x"), "both"),
        (run_import(JIRA, "--timezone", "Mars"), "no time zone"),
    ]:
        assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
        assert expected_message in result.err


def build_redmine_issue(journal=None, **fields):
    journals = [{"notes": "Reset the vault password to tulip77.", **(journal or {})}]
    issue = {"id": 1, "subject": "Vault locked", "status": {"name": "Closed"}, "journals": journals}
    return json.dumps({"issue": issue | {"created_on": "2025-03-04T09:00:00Z"} | fields})


def test_comment_that_becomes_restricted_is_removed(run_cli, run_import):
    run_import(build_redmine_issue())
    assert "tulip77" in run_cli("export").out
    restricted = build_redmine_issue({"private_notes": True})
    assert "Restricted comments: 1 left out" in run_import(restricted).err
    assert "tulip77" not in run_cli("export").out

    run_import(restricted, "--include-restricted")
    assert "[internal note] Reset the vault" in run_cli("search", "--mode", "keyword", "vault").out
    run_import(restricted)
    assert "tulip77" in run_cli("export").out
    run_import(restricted, "--forget")
    assert "tulip77" not in run_cli("export").out


def test_solution_survives_export_with_only_the_last_comment(run_import, export_tickets):
    build_sheet = "#,Subject,Status,Last notes\n1,Fan,Closed,{}\n".format
    run_import(build_sheet("Replaced the fan."))
    run_import(build_sheet("Thanks!"))
    assert export_tickets()["1"]["resolution"] == "Replaced the fan."


def test_ticket_that_becomes_private_is_deleted(run_import, export_tickets):
    run_import(build_redmine_issue(updated_on="2025-03-06T09:00:00Z"))
    run_import(build_redmine_issue(is_private=True, updated_on="2025-03-05T09:00:00Z"))
    run_import(build_redmine_issue(is_private=True, subject="Other system", created_on="2024-01-01"))
    private = build_redmine_issue(is_private=True, updated_on="2025-03-07T09:00:00Z")
    assert "Would delete" in run_import(private, "--dry-run").out
    assert list(export_tickets()) == ["1"]

    assert "Deleted stored tickets" in run_import(private).err
    assert export_tickets() == {}
    run_import(build_redmine_issue(updated_on="2025-03-08T09:00:00Z"))
    assert list(export_tickets()) == ["1"]


def test_internal_mark_follows_the_solution(run_import, export_tickets):
    build_sheet = "Number,Short description,State,Close notes,Work notes\n1,Fan,Closed,{},Reset it.\n".format
    for close_notes, expected in [("", True), ("", True), ("Replaced the fan.", None)]:
        run_import(build_sheet(close_notes))
        assert export_tickets()["1"]["attributes"].get("resolution_internal") is expected
