"""Parsing of model names. The database stores the name, which must suffice to load the model."""

import re
from pathlib import Path

from ticketsearch.errors import InputError

MAX_DIMENSIONS = 16_000  # pgvector's limit


def normalize_model_name(name: str) -> str:
    """Return `name` as the database stores it, with local paths made absolute.

    Raises:
        InputError: `name` is empty or malformed.
    """
    name = name.strip()
    if not name or not name.isprintable():
        raise InputError(f"A model name must be one line of text; got {name!r}.")
    if pair := parse_pair_name(name):
        return "query={},document={}".format(*map(normalize_model_name, pair))
    if parse_external_dimensions(name) or parse_hosted_name(name) or parse_hashing_dimensions(name):
        return name
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if name.startswith((".", "~/")) or path.is_absolute() or path.exists(follow_symlinks=False):
        return str(path.resolve())
    return name


def parse_external_dimensions(name: str) -> int | None:
    """Return DIMENSIONS from `external:NAME:DIMENSIONS`, or None for any other kind of model."""
    if not name.startswith("external:"):
        return None
    if not (match := re.fullmatch(r"external:.+:([0-9]{1,9})", name)):
        raise InputError(f"An external model name must have the form external:NAME:DIMENSIONS; got {name!r}.")
    return _parse_dimensions(match[1])


def parse_hashing_dimensions(name: str) -> int | None:
    """Return DIMENSIONS from `hashing:DIMENSIONS`, or None for any other kind of model."""
    if not name.startswith("hashing:"):
        return None
    if not (match := re.fullmatch(r"hashing:([0-9]{1,9})", name)):
        raise InputError(f"A hashing model name must have the form hashing:DIMENSIONS; got {name!r}.")
    return _parse_dimensions(match[1])


def parse_hosted_name(name: str) -> tuple[str, int | None] | None:
    """Split `openai:MODEL[:DIMENSIONS]`. MODEL may contain colons, as Ollama's tags do."""
    if not name.startswith("openai:"):
        return None
    if not (match := re.fullmatch(r"openai:([^:].*?)(?::([0-9]{1,9}))?", name)):
        raise InputError(f"A hosted model name must have the form openai:MODEL[:DIMENSIONS]; got {name!r}.")
    return match[1], _parse_dimensions(match[2]) if match[2] else None


def parse_pair_name(name: str) -> tuple[str, str] | None:
    """Return the two model names in `query=MODEL,document=MODEL`."""
    if not name.startswith(("query=", "document=")):
        return None
    if not (match := re.fullmatch(r"query=(?!query=|external:)(.+?),\s*document=(?!external:)(.+)", name)):
        raise InputError(f"A model pair must be query=MODEL,document=MODEL, neither external; got {name!r}.")
    return match[1], match[2]


def _parse_dimensions(digits: str) -> int:
    if not 1 <= int(digits) <= MAX_DIMENSIONS:
        raise InputError(f"A model must have 1 to {MAX_DIMENSIONS:,} dimensions; got {digits}.")
    return int(digits)
