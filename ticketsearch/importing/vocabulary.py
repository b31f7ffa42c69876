"""Load the TOML data tables of this package."""

import tomllib
from importlib.resources import files
from typing import Any

from ticketsearch.text.folding import fold_names


def load_table(name: str) -> dict[str, Any]:
    """Parse the package's file `name`.toml."""
    return tomllib.loads((files(__package__) / f"{name}.toml").read_text("utf-8"))


COLUMNS = load_table("columns")
HINTS = {hint: fold_names(names) for hint, names in COLUMNS["hints"].items()}
JSON_KEYS: dict[str, list[str]] = COLUMNS["json"]
STATUS_TABLE = load_table("statuses")
FORMATS = load_table("formats")
