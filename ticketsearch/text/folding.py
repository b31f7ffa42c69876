"""Case and accent folding, for comparing headers and status names."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_COMBINING_MARKS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = re.compile(r"[^\w#]|_")


def fold_text(text: str) -> str:
    """Return `text` in lower case and without accents."""
    if text.isascii():
        return text.lower()
    return _COMBINING_MARKS.sub("", unicodedata.normalize("NFKD", text)).casefold()


@lru_cache(maxsize=8192)
def fold_name(name: str) -> str:
    """Return the comparison key of `name`: lower case, without accents, whitespace or punctuation."""
    name = fold_text(name).strip()
    sign = "-" if name[:1] == "-" and name[1:].isdigit() else ""  # status codes can be negative
    return sign + _PUNCTUATION.sub("", name) or name


def fold_names(names: Iterable[str]) -> frozenset[str]:
    """Return the comparison keys of `names`."""
    return frozenset(map(fold_name, names))
