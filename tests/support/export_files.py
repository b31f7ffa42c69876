"""Build export files in each format, and read them without a database."""

import csv
import io
import json
import zipfile
from typing import NamedTuple
from xml.sax.saxutils import escape

from ticketsearch.importing.options import ImportOptions
from ticketsearch.importing.reader import TicketFile
from ticketsearch.text.records import BadRow


class ParsedExport(NamedTuple):
    tickets: list[dict]
    bad_rows: list[BadRow]
    report: str

    def get_outcomes(self):
        """Return each ticket's id, status and resolution. The file must have no invalid rows."""
        assert self.bad_rows == []
        return [(ticket["id"], ticket["status"], ticket["resolution"]) for ticket in self.tickets]


def parse_export(directory, content, name="export.csv", **options):
    """Write `content` (text, bytes or a JSON value) to a file in `directory`, and parse it."""
    if not isinstance(content, str | bytes):
        content, name = json.dumps(content, indent=1), "export.json"
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    file = TicketFile(directory / name, ImportOptions(**options))
    rows = list(file)
    return ParsedExport(
        [file.parser.build_ticket(row).to_dict() for row in rows if not isinstance(row, BadRow)],
        [row for row in rows if isinstance(row, BadRow)],
        "\n".join([*file.describe_layout(), *file.summarize_rows()]),
    )


def build_jira_issue(key, *comments, status="Closed", category="done", resolution="Done", **fields):
    """Return an issue as Jira's REST API does. Its reporter is "user"."""
    return {
        "id": "10" + key[-1],
        "key": key,
        "fields": {
            "summary": "No sound",
            "issuetype": {"name": "Bug"},
            "status": {"name": status, "statusCategory": {"key": category}},
            "resolution": resolution and {"name": resolution},
            "reporter": {"accountId": "user"},
            "created": "2025-03-04T09:30:00.000+0100",
            "comment": {"comments": list(comments), "total": len(comments)},
            **fields,
        },
    }


def build_jira_comment(body, author="agent", **properties):
    return {"author": {"accountId": author}, "body": body, **properties}


def build_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def build_xlsx(sheets):
    """Return a minimal workbook. A sheet is a list of rows, or the XML of its rows."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as book:
        names = links = ""
        for n, (name, rows) in enumerate(sheets.items()):
            names += f'<sheet name="{name}" sheetId="{n + 1}" r:id="s{n}"/>'
            links += f'<Relationship Id="s{n}" Type="{office}/worksheet" Target="worksheets/{n}.xml"/>'
            cell = '<c t="inlineStr"><is><t>{}</t></is></c>'.format
            if not isinstance(rows, str):
                rows = "".join(f"<row>{''.join(cell(escape(text)) for text in row)}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{n}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
        main = f'<Relationship Id="w" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{main}</Relationships>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{office}"><sheets>{names}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
    return content.getvalue()


def build_html(rows):
    cells = ("".join(f"<td>\n {escape(text).replace('\n', '<br/>\n')} </td>" for text in row) for row in rows)
    caption = "<table><tr><td colspan=7>Generated on Monday</td></tr></table>"
    return f"<html><style>td {{}}</style>{caption}<table><tr>{'</tr><tr>'.join(cells)}</tr></table>{caption}"


def build_excel_xml(rows):
    cell = '<Cell ss:Index="{}"><Data ss:Type="String">{}</Data></Cell>'.format
    cells = ("".join(cell(n, escape(text)) for n, text in enumerate(row, 1) if text) for row in rows)
    styles = '<Styles><Style ss:ID="a"/><Style ss:ID="b"><Font/></Style></Styles>'
    return f'<?xml version="1.0"?><Workbook>{styles}<Table><Row>{"</Row><Row>".join(cells)}</Row></Table>'
