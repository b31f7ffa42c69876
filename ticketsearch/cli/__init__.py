"""The `ticketsearch` command. Its modules import lazily, so that --help loads no model or database code."""

import io
import logging
import sys
from collections.abc import Sequence

import typer

from ticketsearch.cli import (
    boilerplate,
    db,
    delete,
    evaluation,
    index,
    label,
    model,
    search,
    serve,
    transfer,
    trends,
    worker,
)
from ticketsearch.cli.common import create_group
from ticketsearch.cli.output import print_message
from ticketsearch.errors import TicketSearchError
from ticketsearch.text.escaping import format_single_line

app = create_group("Find the solved helpdesk tickets that help most.")
app.command("demo")(search.search_demo)
app.command("import")(transfer.import_files)
app.command()(transfer.export)
app.command("delete")(delete.delete_tickets)
app.command("search")(search.search_tickets)
app.command("similar")(search.find_similar)
app.command("classify")(search.classify_text)
app.command("embed")(search.embed_query)
app.command("problems")(trends.list_problems)
app.command("outages")(trends.list_outages)
app.command()(serve.serve)
app.command("worker")(worker.run_worker)
app.command("evaluate")(evaluation.evaluate_ranking)
app.command("label")(label.label_hits)
app.command("tune")(evaluation.tune_weights)
app.command("boilerplate")(boilerplate.list_boilerplate)
app.add_typer(db.app, name="db")
app.add_typer(index.app, name="index")
app.add_typer(model.app, name="model")


class _StderrHandler(logging.Handler):
    """Prints each log record as one line."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(format_single_line(record.getMessage()))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with arguments (default: sys.argv), and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    logger, handler = logging.getLogger("ticketsearch"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        status = app(arguments, prog_name="ticketsearch", standalone_mode=False)
    except typer.TyperException as error:
        message = error.format_message()
        print_message(message if message.startswith("Usage:") else format_single_line(message))
        return error.exit_code
    except typer.Abort:
        return 130
    except (TicketSearchError, OSError) as error:
        print_message(format_single_line(str(error)))
        return 1
    finally:
        logger.removeHandler(handler)
    return status if isinstance(status, int) else 0
