"""Export, and importing it again."""

import csv
import io
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.postgres import run_sql
from tests.support.samples import generate_vectors, make_ticket
from ticketsearch import Ticket, exporting
from ticketsearch.importing.reader import TicketFile

EDGE_CASE_TEXTS = [
    "",
    " a ",
    "=1+1",
    "'=1",
    "''@x",
    "-",
    "\ta",
    "a\r\nb\rc",
    'x";"y',
    "\x1b[2J",
    "a\n\ufeffb",
    "ő😀",
    "null",
]
TEXT = st.sampled_from(EDGE_CASE_TEXTS) | st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0")
)
TIME = st.none() | st.datetimes(datetime(1, 1, 3), datetime(9999, 12, 30), timezones=st.just(UTC))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
TICKETS = st.builds(
    Ticket,
    id=(TEXT | st.sampled_from(["007", "1.0", "52 267", "1E+15", "total"])).filter(str.strip),
    title=TEXT.filter(str.strip),
    description=st.none() | TEXT,
    resolution=st.none() | TEXT,
    status=st.sampled_from(["solved", "open", "rejected"]),
    category=st.none() | TEXT,
    created_at=TIME,
    resolved_at=TIME,
    attributes=st.dictionaries(TEXT, JSON, max_size=2),
)


@pytest.mark.parametrize("write", [exporting.write_json_lines, exporting.write_csv])
@settings(max_examples=80)
@given(tickets=st.lists(TICKETS, min_size=1, max_size=3, unique_by=lambda ticket: ticket.id))
def test_any_ticket_round_trips(tmp_path, write, tickets):
    with exporting.open_atomic(path := tmp_path / "export", "utf-8") as file:
        write(exporting.Snapshot(each.to_dict() for each in tickets), file)
    read = TicketFile(path)
    assert [read.parser.build_ticket(row).to_dict() for row in read] == [each.to_dict() for each in tickets]


def test_command_round_trip(run_cli, tickets, session, url, tmp_path):
    tickets.save_all(
        Ticket(
            id=f"{n}{text}",
            title="t",
            description=text,
            resolution=text,
            status="rejected",
            category=text or None,
            resolved_at=datetime(2025, 3, 4, 5, 6, 7, 8, UTC),
            attributes={text: [text, None, 1.5, 2**70]},
        )
        for n, text in enumerate(EDGE_CASE_TEXTS)
    )
    session.commit()
    original = run_cli("export").out
    assert "\x1b" not in original
    cells = [
        cell for row in csv.reader(io.StringIO(run_cli("export", "--format", "csv").out)) for cell in row
    ]
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "+", "-", "@", "\t")) for cell in cells)

    for name in ("all.csv", "all.jsonl"):
        assert run_cli("export", "-o", tmp_path / name).code == 0
        run_sql(url, "TRUNCATE ticketsearch.tickets CASCADE")
        assert run_cli("import", tmp_path / name).code == 0
        assert run_cli("export").out == original
    assert "cannot be written" in run_cli("export", "-o", tmp_path / "absent" / "all.csv").err


@pytest.mark.parametrize("name", ["all.csv", "all.jsonl"])
def test_external_vectors_survive_round_trip(run_cli, tickets, session, url, tmp_path, name):
    vectors = generate_vectors(600, 3)
    tickets.save_all([make_ticket(f"{n:03}") for n in range(600)], vectors)
    tickets.save(make_ticket("without vector"))
    session.commit()
    assert "TICKETSEARCH_MODEL=external:test:3" in run_cli("export", "-o", tmp_path / name).err
    run_sql(url, "TRUNCATE ticketsearch.tickets CASCADE")
    assert run_cli("import", tmp_path / name).code == 0
    *rows, last_row = run_sql(url, "SELECT embedding::real[] FROM ticketsearch.embeddings ORDER BY ticket_id")
    expected = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert np.array([vector for (vector,) in rows]) == pytest.approx(expected, abs=1e-6)
    assert last_row == (None,)
    assert run_cli("export", "--model", "external:other:3").code == 1


def test_failed_export_preserves_existing_file(tmp_path):
    (path := tmp_path / "backup.jsonl").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), exporting.open_atomic(path, "utf-8") as file:
        file.write("half")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("backup.jsonl", "earlier")]


def test_fully_quoted_empty_cells_are_null(tmp_path):
    header = "id title description resolution status category created_at resolved_at attributes"
    with (path := tmp_path / "resaved.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(
            [header.split(), ["1", "t", "", "", "open", *[""] * 4]]
        )
    [row] = TicketFile(path)
    assert (row.fields["description"], row.fields["category"]) == (None, None)
