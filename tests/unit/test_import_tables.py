"""CSV files, spreadsheets and HTML tables."""

import csv

import pytest

from tests.support.export_files import (
    build_csv,
    build_excel_xml,
    build_html,
    build_xlsx,
)

SHEET = [
    ["Sorszám", "Bejelentve", "Hiba", "Részletek", "Elvégzett munka", "Státusz", "Iroda"],
    [
        "7",
        "2025.03.04",
        "Nem működő egér",
        "Az első hűtő mellett; lásd\na képet.",
        "Elemcsere.",
        "Kész",
        "12",
    ],
    ["8", "2025.03.20", 'Törött "Ő" betű', "Beszorult, nem ír.", "", "Alkatrészre vár", "3"],
]


def test_manually_edited_sheet(read_export):
    tickets = read_export(build_csv(SHEET)).tickets
    assert tickets[0] == {
        "id": "7",
        "title": "Nem működő egér",
        "description": "Az első hűtő mellett; lásd\na képet.",
        "resolution": "Elemcsere.",
        "status": "solved",
        "category": None,
        "created_at": "2025-03-04T00:00:00+00:00",
        "resolved_at": None,
        "attributes": {"Iroda": "12"},
    }
    assert tickets[1]["status"] == "open"


@pytest.mark.parametrize(
    "content",
    [
        build_csv(SHEET, delimiter=";").encode("cp1250"),
        build_csv(SHEET, delimiter="\t").encode("utf-16"),
        build_csv(SHEET, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
        build_csv(SHEET).replace("\n", "\r\n"),
        "sep=;\nHibák, 2025\n\n" + build_csv([*SHEET, [""] * 7, SHEET[0], ["Összesen", "2"]], delimiter=";"),
        build_csv(SHEET).replace("Sorszám", " SORSZAM ").replace("Kész", "KÉSZ"),
        build_csv(SHEET).replace("2025.03.04", "4/3/2025").replace("2025.03.20", "20/3/2025"),
        build_csv(SHEET).replace("2025.03.04", "3/4/25").replace("2025.03.20", "3/20/25"),
        build_csv(SHEET).replace("2025.03.04", "45720").replace("\n7,", "\n7.0,"),
        build_xlsx({"Összesítő": [["Hónap", "Darab"]], "A": [["Hibák"], *SHEET[:2]], "B": SHEET[::2]}),
        ("Tickets of the first half of the year, by date\n" * 2 + build_csv(SHEET)).encode("utf-16"),
        build_html(SHEET),
        build_excel_xml(SHEET),
    ],
    ids=range(13),
)
def test_equivalent_files_give_equal_tickets(read_export, content):
    assert read_export(content)[:2] == read_export(build_csv(SHEET))[:2]


def test_encoding_with_late_first_accent(read_export):
    rows = "".join(f"{n},{'plain text ' * 20},open\n" for n in range(2000))
    assert read_export(f"id,title,status\n{rows}x,Gyűrődés,open\n").tickets[-1]["title"] == "Gyűrődés"


@pytest.mark.parametrize(
    ("title", "encoding"),
    [("Nem működő hűtő a szerverszobában", "cp1250"), ("Can’t open the café menu – €5", "cp1252")],
)
def test_encoding_with_one_accented_row(read_export, title, encoding):
    rows = "".join(f"{n},The printer on the second floor is out of paper,open\n" for n in range(20))
    assert (
        read_export(f"id,title,status\n{rows}x,{title},open\n".encode(encoding)).tickets[-1]["title"] == title
    )
