"""Property-based and fuzz tests of the file readers."""

import json
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.export_files import build_csv, build_jira_comment, build_jira_issue, build_xlsx
from ticketsearch import InputError
from ticketsearch.evaluation.files import read_qrels, read_queries
from ticketsearch.importing.vocabulary import JSON_KEYS
from ticketsearch.text.csv_escaping import escape_formula, unescape_formula

TITLES = st.text(st.sampled_from("aő€😀 ,;|\"'<&>=\n\\"), max_size=12).map("a{}z".format)
KEYS = st.sampled_from(
    sorted(
        {key for keys in JSON_KEYS.values() for key in keys}
        | {
            "status",
            "summary",
            "comment",
            "resolution",
            "names",
            "marks",
            "attrs",
            "statusCategory",
            "properties",
        }
    )
)
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from([1.5, "", " ", "doc", "Closed", "2025-03-04", "²"]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=6,
)
ROWS = [["ID", "Subject", "Status", "Created", "Comment"], ["1", "Tű", "Closed", "2025-03-04", "Reset it."]]
VALID_FILES = [
    build_csv(ROWS).encode(),
    build_csv(ROWS).encode("utf-16"),
    build_xlsx({"A": ROWS}),
    json.dumps({"total": 1, "issues": [build_jira_issue("A-1", build_jira_comment("Reset it."))]}).encode(),
    b"<bugzilla><bug><bug_id>1</bug_id><short_desc>t</short_desc><bug_status>NEW</bug_status></bug></bugzilla>",
    b"<table><tr><td>id<td>title<td>status<tr><td>1<td>t<td>open</table>",
]


@st.composite
def corrupt_files(draw, originals):
    content = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        replacement = draw(
            st.binary(max_size=2) | st.sampled_from([b'"', b"\n", b"[", b"{", b"<", b",", b"\0"])
        )
        content[start : start + draw(st.sampled_from([0, 1, 5, 10_000]))] = replacement
    return bytes(content)


def iter_containers(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iter_containers(child)


@settings(max_examples=25)
@given(titles=st.lists(TITLES, min_size=1, max_size=4), separator=st.sampled_from(",;\t|"))
def test_titles_round_trip_in_every_format(read_export, titles, separator):
    rows = [
        ["bug_id", "short_desc", "bug_status"],
        *([str(n), title, "NEW"] for n, title in enumerate(titles)),
    ]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    bugs = ("".join(f"<{key}>{escape(value)}</{key}>" for key, value in each.items()) for each in records)
    xml = f"<bugzilla><bug>{'</bug><bug>'.join(bugs)}</bug></bugzilla>"
    for content in (build_csv(rows, delimiter=separator), build_xlsx({"A": rows}), {"bugs": records}, xml):
        assert [ticket["title"] for ticket in read_export(content).tickets] == titles


@settings(max_examples=150)
@given(content=corrupt_files(VALID_FILES))
def test_corrupt_export_gives_tickets_or_input_error(read_export, content):
    with suppress(InputError):
        assert all(ticket["id"].strip() for ticket in read_export(content).tickets)


@settings(max_examples=150)
@given(data=st.data())
def test_restricted_text_is_removed_whatever_else_a_reply_contains(read_export, data):
    issue = build_jira_issue("A-1", build_jira_comment("Reset it."))
    reply = {"issues": [issue]}
    containers, comments = list(iter_containers(reply)), issue["fields"]["comment"]["comments"]
    for _ in range(2):
        container = data.draw(st.sampled_from(containers))
        container[data.draw(st.sampled_from(list(container)) | KEYS)] = data.draw(JSON_VALUES)
    comments.append(build_jira_comment("Set it to tulip77.", visibility={"value": "admins"}))
    with suppress(InputError):
        assert "tulip77" not in json.dumps(read_export(reply).tickets)


@pytest.mark.parametrize("read_file", [read_queries, read_qrels])
@settings(max_examples=60)
@given(
    content=corrupt_files(
        [
            b"id,text,date\nq1,No sound,2025-03-04\n",
            b'{"id": "q1", "text": "No sound"}\n',
            b"q1 0 T1 1\nq1 0 T2 0\n",
        ]
    )
)
def test_corrupt_evaluation_file_gives_rows_or_input_error(tmp_path, read_file, content):
    (path := tmp_path / "input.txt").write_bytes(content)
    with suppress(InputError):
        assert read_file(path)


@given(st.text(st.sampled_from("'=+-@ \t\na")))
def test_formula_escaping_is_reversible(text):
    cell = escape_formula(text)
    assert unescape_formula(cell) == text
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
