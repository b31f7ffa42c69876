"""Writing to a terminal. Users' text goes through here, so that it cannot act as an escape sequence."""

import json
import re

# C0 and C1 controls but tab and newline, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """The text with each control character spelled out, as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def format_single_line(text: str, width: int | None = None) -> str:
    line = " ".join(escape_control_characters(text).split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def format_json(value: object, indent: int | None = None) -> str:
    """JSON that keeps accents readable and is safe to show."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=str)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
