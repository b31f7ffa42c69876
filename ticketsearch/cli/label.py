"""The `label` command: interactive relevance judgements."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option
lazy from sqlalchemy import Engine

from ticketsearch.cli.common import open_session
from ticketsearch.cli.options import Options, with_search_options
from ticketsearch.cli.output import print_message
from ticketsearch.cli.rendering import INDENT, format_heading, format_metadata, print_field, print_ticket_text
lazy from ticketsearch import evaluation
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.models import Ticket
lazy from ticketsearch.repositories.labelling import LabellingQueue, compute_ticket_digest
lazy from ticketsearch.repositories.labels import LabelRepository, Query
lazy from ticketsearch.repositories.masking import mask_texts, mask_tickets
lazy from ticketsearch.repositories.tickets import TicketRepository


@with_search_options
def label_hits(
    options: Options,
    queries_file: Annotated[
        Path | None,
        Argument(metavar="[QUERIES]", help="Queries to add. Without it, go on where you stopped."),
    ] = None,
    k: Annotated[int, Option("-k", help="How many hits of each query to judge.")] = 3,
    judge: Annotated[str | None, Option(metavar="NAME", help="Who judges; else your login name.")] = None,
    again: Annotated[
        bool, Option("--again", help="Search for known queries again, and add their new hits.")
    ] = False,
) -> None:
    """Judge whether hits help: 1 yes, 0 no, s skip, b back, q stop."""
    engine = connect()
    with open_session(engine) as session:
        labels = LabelRepository(session)
        queries = evaluation.read_queries(queries_file) if queries_file else labels.queries() if again else []
        known_ids = set() if again else {label.query_id for label in labels.labels()}
        labels.pool([query for query in queries if query.id not in known_ids], k, **options)

    judge = judge or getpass.getuser()
    try:
        _judge_pending_pairs(engine, judge)
    finally:
        with open_session(engine) as session:
            LabellingQueue(session).release(judge)
            judged, total = LabelRepository(session).progress()
    if not total:
        print_message("There is nothing to judge. Give a file of queries, one on each line.")
    else:
        next_step = "`ticketsearch label` goes on" if judged < total else "`ticketsearch evaluate` uses them"
        print_message(f"{judged:,} of {total:,} hits are judged; {next_step}.")


def _judge_pending_pairs(engine: Engine, judge: str) -> None:
    """Prompt for each pair. Each step is a transaction, so that an interrupt loses no judgement."""
    shown: list[tuple[Query, Ticket]] = []
    index = 0
    while True:
        with open_session(engine) as session:
            judged, total = LabelRepository(session).progress()
            if index == len(shown):
                seen = [(query.id, ticket.id) for query, ticket in shown]
                if (pair := LabellingQueue(session).lease_next(judge, seen)) is None:
                    return
                shown.append(pair)
            query, ticket = shown[index]
            [query_text], [masked] = mask_texts(session, [query.text]), mask_tickets(session, [ticket])
        print(f"\n── {judged} of {total} judged " + "─" * 40)
        print_field("Query", query_text, max_lines=15)
        print(f"\n{INDENT}{format_heading(masked)}\n{INDENT}{' · '.join(format_metadata(ticket))}")
        print_ticket_text(masked, max_problem_lines=10, max_solution_lines=12)
        print("\nDoes this ticket help?  1 yes   0 no   s skip   b back   q stop", flush=True)
        if (key := _read_key()) == "q":
            return
        if key in "01":
            with open_session(engine) as session:
                if (current := TicketRepository(session).get(ticket.id)) is None:
                    print_message("That ticket has been deleted.")
                elif compute_ticket_digest(current) != compute_ticket_digest(ticket):
                    print_message("That ticket has been edited; judge its new text.")
                    shown[index] = query, current
                    continue
                else:
                    LabelRepository(session).judge(query, ticket.id, int(key), judge)
        index = max(index - 1, 0) if key == "b" else index + 1


def _read_key() -> str:
    """Return the next valid key. End of input and Ctrl-C count as "q"."""
    while True:
        try:
            key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1))[:1].lower() or "q"
        except KeyboardInterrupt, EOFError:
            return "q"
        if key in ("0", "1", "s", "b", "q"):
            return key
