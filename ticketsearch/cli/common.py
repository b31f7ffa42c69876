"""Options, database sessions and progress output shared by the commands."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
lazy from rich import console, progress
lazy from sqlalchemy import Engine
lazy from sqlalchemy.orm import Session

lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.database.statements import translate_errors

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Sql = Annotated[bool, typer.Option("--sql", help="Print the SQL for a DBA, and change nothing.")]


def create_group(help_text: str) -> typer.Typer:
    """Return a command group with plain-text help."""
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


@contextmanager
def open_session(engine: Engine | None = None) -> Iterator[Session]:
    """Yield a session on engine (default: a new one), commit on success, and dispose of the engine."""
    engine = engine or connect()
    try:
        with translate_errors(), Session(engine) as session, session.begin():
            yield session
    finally:
        engine.dispose()


def print_sql(statements: Iterable[str]) -> None:
    """Print statements as a script, terminating each that is not a comment."""
    for statement in statements:
        print(statement if statement.startswith("--") else f"{statement};")


@contextmanager
def show_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that advances a progress bar, which is shown only if stderr is a terminal."""
    terminal = console.Console(stderr=True)
    with progress.Progress(console=terminal, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(description, total=total)
        yield lambda increment: bar.advance(task, increment)
