"""Invalid rows, and files that are refused."""

import gzip
import io
import zipfile

import pytest

from tests.support.export_files import build_xlsx
from ticketsearch import InputError
from ticketsearch.evaluation.files import read_queries


def test_date_order_is_never_guessed(read_export):
    content = "id,title,status,created,updated\n1,t,new,03/04/2025,{}\n".format
    with pytest.raises(InputError, match=r"03/04/2025.*--date-order dmy or --date-order mdy"):
        read_export(content(""))
    assert read_export(content(""), date_order="mdy").tickets[0]["created_at"].startswith("2025-03-04")
    assert read_export(content("13/04/2025")).tickets[0]["created_at"].startswith("2025-04-03")
    with pytest.raises(InputError, match="mixes"):
        read_export(content("") + "2,t,new,13/04/2025,\n3,t,new,04/13/2025,\n")


def test_invalid_rows_report_line_numbers(read_export):
    rows = ['1,"two\nlines",new,', ",t,new,", "3,t,Parked,", "4,t,new,31 Feb 2025", "5,a,b,new,2025-01-01"]
    rows += ['6,"a"b,new,', "2.02508E+15,t,new,", "1,another,new,2025-01-01", ",,,", "9,t,new,"]
    tickets, bad_rows, _ = read_export("\n".join(["id,title,status,created", *rows]))
    assert [ticket["id"] for ticket in tickets] == ["1", "9"]
    assert [row.place for row in bad_rows] == [f"line {n}" for n in range(4, 11)]
    for row, expected_message in zip(
        bad_rows, ["no id", "--solved", "not a date", "cells", "quot", "rounded", "line 2"], strict=True
    ):
        assert expected_message in row.reason


def test_invalid_json_rows_report_line_numbers(read_export):
    valid_row = '{"id": "1", "title": "t", "status": "open"}'
    tickets, bad_rows, _ = read_export(f'{{"id":\n{valid_row}\n\n7\n{"[" * 100_000}\n', "a.jsonl")
    assert (len(tickets), [row.place for row in bad_rows]) == (1, ["line 1", "line 4", "line 5"])
    _, bad_rows, _ = read_export(f'{{"tickets": [\n{valid_row},\n\n{{"title": "t"}}\n]}}', "a.json")
    assert [row.place for row in bad_rows] == ["line 4"]


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", {}, "empty"),
        ("Subject,Status\nt,new", {}, "--map id=COLUMN"),
        ("id,title\n1,t", {"columns": {"status": "Estado"}}, "only 'id', 'title'"),
        ("id,title\n1,t", {"encoding": "klingon"}, "no encoding"),
        ("id,title\n1,t", {"timezone": "../Mars"}, "no time zone"),
        ("id,title\n1,é".encode("latin-1"), {"encoding": "utf-8"}, "--encoding"),
        ('id,title\n1,"' + "x" * 10_000_100, {}, "limit of 10,000,000"),
        ('[{"id": 1,\n"title": ', {}, "not valid JSON.*line 2"),
        ("[" * 100_000, {}, "nested"),
        ("<?xml version='1.0'?><inventory><part/></inventory>", {}, "root element <inventory>"),
        ("<table><tr><td>id<td>title<tr><td>1<td>cut sho", {}, "middle of a table"),
        (b"PK\x03\x04 and no more", {}, "spreadsheet"),
        (build_xlsx({"A": '<row><c r="A1"><v>1</v></c><c r="XFD1048576"><v>1</v></c></row>'}), {}, "as CSV"),
    ],
    ids=range(13),
)
def test_invalid_file_is_refused(read_export, content, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_export(content, **options)


def build_zip(member_name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member_name, "id,title,status")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ("From MAILER-DAEMON Fri Jul  8 12:08:34 2011\nSubject: Fan\n\nIt rattles.", "mailbox"),
        ("Subject: Fan\r\nFrom: a@example.com\r\nTo: b@example.com\r\n\r\nIt rattles.", "mail message"),
        ("-- dump\n\nCREATE TABLE tickets (id int, title text);", "SQL dump"),
        ("tickets:\n  - id: 1\n    title: Fan\n", "YAML"),
        (b"%PDF-1.7\n", "PDF"),
        (gzip.compress(b"id,title", mtime=0), "gzip"),
        (build_zip("tickets.csv"), "ZIP archive"),
        (build_zip("word/document.xml"), "Word"),
        ("<entity-engine-xml><Issue/></entity-engine-xml>", "Jira backup"),
        ("<!DOCTYPE html><html><body>Sign in</body></html>", "HTML page"),
    ],
    ids=range(10),
)
def test_unsupported_format_is_named(read_export, content, format_name):
    with pytest.raises(InputError, match=f"{format_name}.*not a supported format"):
        read_export(content)


@pytest.mark.parametrize("title", ["From January to March", "Subject: open tickets", "--- Report ---"])
def test_title_row_is_not_taken_for_another_format(read_export, title):
    assert read_export(f"{title}\nid,title,status\n1,t,open").get_outcomes() == [("1", "open", None)]


@pytest.mark.parametrize(
    "content",
    [
        "<bugzilla><bug><bug_id>1</bug_id>",
        '<!DOCTYPE bugzilla [<!ENTITY e SYSTEM "absent.txt">]>'
        "<bugzilla><bug><bug_id>&e;</bug_id></bug></bugzilla>",
        "<bugzilla><bug>" + "<a>" * 100,
    ],
    ids=["truncated", "external-entity", "nested"],
)
def test_invalid_xml_is_refused(read_export, content):
    with pytest.raises(InputError, match=r"not valid XML|nested"):
        read_export(content)


def test_query_table_without_text_column_is_refused(tmp_path):
    (path := tmp_path / "queries.csv").write_text("id,created_at\nq1,2025-03-04\n")
    with pytest.raises(InputError, match="no column for the text"):
        read_queries(path)
