"""Write the newest revision's SQL for functions, their types, triggers, policies and comments.

    python -m migrations.generate

It compares schema/ with the result of the earlier revisions. SQL for tables and data is written by hand.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from migrations.revision_steps import SQL_DIRECTORY, read_statements

SCHEMA_DIRECTORY = Path(__file__).parent / "schema"
# In the order in which revision 0001 runs them.
INITIAL_FILES = (
    "tables", "text", "terms", "writing", "queue", "calibration", "statistics", "models", "nearest",
    "matches", "search", "policies", "citus",
)  # fmt: skip
HEADER = "-- Generated from migrations/schema by `python -m migrations.generate`. Do not edit.\n\n"

_LEADING_COMMENT = re.compile(r"\A(?:--.*\n+)*")
# The groups of the matching alternative identify the object, as DROP or COMMENT names it.
# The type hit is altered by hand, since users' objects may depend on it.
_KEY = re.compile(
    r"""(?:CREATE|DROP)\ (FUNCTION\ [\w"]+ | TYPE\ (?!hit\b)\w+)
    | (?:CREATE|DROP)\ (?:CONSTRAINT\ )? ((?:TRIGGER|POLICY)\ (?:"[^"]+"|\w+)) .*?\s (ON\ [\w.]+)
    | (COMMENT\ ON\ .+?)\ IS\b""",
    re.DOTALL | re.VERBOSE,
)


@dataclass
class Definition:
    """An object that holds no data, so that it can be dropped and created again."""

    key: str  # such as "FUNCTION search" or "COMMENT ON TABLE tickets"
    sql: str
    privileges: str = ""

    @property
    def drop_sql(self) -> str:
        return f"{self.key} IS NULL" if self.key.startswith("COMMENT") else f"DROP {self.key}"

    @property
    def signature(self) -> tuple[str, str]:
        """The part that CREATE OR REPLACE cannot change."""
        return re.split(r"\sLANGUAGE ", self.sql)[0], self.privileges

    def depends_on(self, other: Definition) -> bool:
        """Return whether dropping other requires dropping this. A quoted body records no dependency."""
        kind, _, name = other.key.partition(" ")
        usage = {"FUNCTION": rf"\b{name}\(", "TYPE": rf"\b{name}\b"}.get(kind)
        header = self.sql.partition(" AS $$")[0]
        return self.key == f"COMMENT ON {other.key}" or bool(usage and re.search(usage, header))


type Definitions = dict[str, Definition]


def read_definitions(paths: Iterable[Path]) -> Definitions:
    """Return the objects that exist after running the files at paths, in dependency order."""
    definitions: Definitions = {}
    for statement in read_statements(paths):
        sql = _LEADING_COMMENT.sub("", statement).replace("CREATE OR REPLACE ", "CREATE ", 1)
        if grant := re.match(r'(?:GRANT|REVOKE) EXECUTE ON (FUNCTION [\w"]+)', sql):
            definitions[grant[1]].privileges += f";\n{sql}"
        elif match := _KEY.match(sql):
            definition = Definition(" ".join(filter(None, match.groups())), sql)
            if sql == definition.drop_sql:
                del definitions[definition.key]
            else:
                definitions[definition.key] = definition
    return definitions


def build_scripts(old: Definitions, new: Definitions) -> dict[str, list[str]]:
    """Return the "drop" and "create" statements that turn old into new."""
    dropped: Definitions = {}
    for key, definition in old.items():
        if (
            key not in new
            or new[key].signature != definition.signature
            or any(definition.depends_on(other) for other in dropped.values())
        ):
            dropped[key] = definition
    create = []
    for key, definition in new.items():
        if key in dropped or key not in old:
            create.append(definition.sql + definition.privileges)
        elif definition.sql != old[key].sql:
            create.append(definition.sql.replace("CREATE ", "CREATE OR REPLACE ", 1))
    return {"drop": [definition.drop_sql for definition in reversed(dropped.values())], "create": create}


def generate_files() -> dict[Path, str]:
    """Return the content of each generated file of the newest revision."""
    initial, *released, newest = sorted(SQL_DIRECTORY.glob("[0-9]*"))
    history = [initial / f"{name}.sql" for name in INITIAL_FILES]
    history += [each / "generated" / f"{step}.up.sql" for each in released for step in ("drop", "create")]
    previous = read_definitions(history)
    current = read_definitions(list_schema_files())
    return {
        newest / "generated" / f"{step}.{direction}.sql": (
            HEADER + "\n".join(f"{statement};\n" for statement in statements) if statements else ""
        )
        for direction, old, new in (("up", previous, current), ("down", current, previous))
        for step, statements in build_scripts(old, new).items()
    }


def list_schema_files() -> list[Path]:
    """Return the files of the current schema, in the order in which they run."""
    parts = ("prepare.sql", "tables/*.sql", "functions/*.sql")
    return [path for pattern in parts for path in sorted(SCHEMA_DIRECTORY.glob(pattern))]


if __name__ == "__main__":
    for output_path, content in generate_files().items():
        output_path.parent.mkdir(exist_ok=True)
        output_path.write_text(content, encoding="utf-8")
