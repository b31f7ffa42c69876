"""The steps that every revision after 0001 runs, from its frozen files in sql/REVISION/."""

import re
from collections.abc import Iterable
from pathlib import Path

from alembic import op
from sqlalchemy import DDL

SQL_DIRECTORY = Path(__file__).parent / "sql"
# Only the first keyword of a statement, and the outermost block of a function body, start in column 0.
STATEMENT_SEPARATOR = re.compile(r";(?: *--.*)?\n+(?=(?:--.*\n+)*(?!BEGIN|EXCEPTION|END)[A-Z])")


def read_statements(paths: Iterable[Path]) -> list[str]:
    """Return the statements of the SQL files at paths, each with its leading comment."""
    scripts = (path.read_text(encoding="utf-8").rstrip(";\n") for path in paths)
    return [statement for script in scripts if script for statement in STATEMENT_SEPARATOR.split(script)]


def run_revision(revision: str, direction: str) -> None:
    """Run a revision. direction is "up" or "down"."""
    directory = SQL_DIRECTORY / revision
    paths = [
        directory / "prepare.sql",
        *directory.glob(f"prepare.{direction}.sql"),
        directory / "generated" / f"drop.{direction}.sql",
        *sorted(directory.glob(f"tables/*.{direction}.sql"), reverse=direction == "down"),
        directory / "generated" / f"create.{direction}.sql",
        *sorted(directory.glob(f"data/*.{direction}.sql")),
        directory / "finish.sql",
    ]
    # Citus accepts one statement at a time.
    for statement in read_statements(paths):
        op.execute(DDL(statement.replace("%", "%%")))  # type: ignore[no-untyped-call]
