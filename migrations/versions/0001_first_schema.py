"""Tickets, their keywords and vectors, and the functions that rank them."""

import re
from pathlib import Path

from alembic import op
from sqlalchemy import DDL, Integer, Text, bindparam, text

revision = "0001"
down_revision = None

SQL_DIRECTORY = Path(__file__).parent.parent / "sql" / revision
TABLES = ("prepare", "tables")
FUNCTIONS = (
    "text",
    "terms",
    "writing",
    "queue",
    "calibration",
    "statistics",
    "models",
    "nearest",
    "matches",
    "search",
)
# Citus takes one statement at a time. Only a statement's first word stands at the start of a line.
STATEMENT_SEPARATOR = re.compile(r";\n+(?=(?:--.*\n+)*(?:CREATE|ALTER|DROP|DO|COMMENT|REVOKE|INSERT) )")


def run_scripts(*names: str) -> None:
    for name in names:
        script = (SQL_DIRECTORY / f"{name}.sql").read_text(encoding="utf-8")
        for statement in STATEMENT_SEPARATOR.split(script.rstrip(";\n")):
            op.execute(DDL(statement.replace("%", "%%")))  # type: ignore[no-untyped-call]


def upgrade() -> None:
    run_scripts(*TABLES, *FUNCTIONS, "policies", "citus")
    name, dimensions = op.get_context().opts["initial_model"]
    op.execute(
        text("INSERT INTO models (name, dimensions, active) VALUES (:name, :dimensions, true)").bindparams(
            bindparam("name", name, Text), bindparam("dimensions", dimensions, Integer)
        )
    )


def downgrade() -> None:
    run_scripts("drop")
