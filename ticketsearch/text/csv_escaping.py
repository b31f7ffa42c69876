"""Reversible escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Leading apostrophes are matched too, which makes the escaping reversible.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it."""
    return "'" + text if _FORMULA.match(text) else text


def unescape_formula(cell: str | None) -> str | None:
    """Invert `escape_formula`. A null `cell` is returned unchanged."""
    return cell[1:] if cell and cell[0] == "'" and _FORMULA.match(cell) else cell
