"""The commands that report on the whole collection: problems and outages."""

import math
from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option

from ticketsearch.cli.common import Json, open_session
from ticketsearch.cli.options import After, Before, Categories, ModelName
from ticketsearch.cli.output import print_message
from ticketsearch.cli.rendering import INDENT, format_outage, print_field
from ticketsearch.cli.search import report_unknown_categories
from ticketsearch.text.escaping import format_json, format_single_line
lazy from ticketsearch.repositories.embedding_models import get_stored_model
lazy from ticketsearch.repositories.features import count_missing_vectors
lazy from ticketsearch.repositories.tickets import TicketRepository, get_connection
lazy from ticketsearch.trends.outages import find_outages
lazy from ticketsearch.trends.problems import RecurringProblem, find_problems, list_plot_months

DEFAULT_PROBLEM_COUNT = 20
OUTAGE_EXIT_STATUS = 3  # 1 is a failure, and 2 a usage error
BARS = "·▁▂▃▄▅▆▇█"


def list_problems(
    k: Annotated[
        int | None, Option("-k", help="How many problems; by default 20, or all with --json.")
    ] = None,
    category: Categories = None,
    before: Before = None,
    after: After = None,
    as_json: Json = False,
    model: ModelName = None,
) -> None:
    """Show the recurring problems, with their trends and commonest fixes."""
    k = DEFAULT_PROBLEM_COUNT if k is None and not as_json else k
    with open_session() as session:
        tickets = TicketRepository(session, model)
        problems = find_problems(tickets, k, after=after, before=before, category=category)
        report_unknown_categories(tickets, category)
        _report_queued_tickets(tickets)
    if as_json:
        print(format_json([problem.to_dict() for problem in problems], indent=2))
        return
    if not problems:
        print_message("No recurring problem was found.")
    months = list_plot_months(problems)
    for number, problem in enumerate(problems, 1):
        print(f"{number}. {format_single_line(problem.title)}")
        _print_problem_details(problem, months)


def list_outages(
    at: Annotated[str | None, Option(metavar="TIME", help="Check this time instead of now.")] = None,
    category: Categories = None,
    check: Annotated[bool, Option("--check", help="Exit with status 3 if there is an outage.")] = False,
    as_json: Json = False,
    model: ModelName = None,
) -> None:
    """Show groups of similar tickets that arrive far faster than usual."""
    with open_session() as session:
        tickets = TicketRepository(session, model)
        outages = find_outages(tickets, at=at, category=category)
        report_unknown_categories(tickets, category)
        _report_queued_tickets(tickets)
    if as_json:
        print(format_json([outage.to_dict() for outage in outages], indent=2))
    elif not outages:
        print_message("No outage was found.")
    else:
        for outage in outages:
            print(format_outage(outage))
            period = f"{outage.first_created_at:%Y-%m-%d %H:%M} to {outage.last_created_at:%H:%M} UTC"
            print(f"{INDENT}{period} · usually {outage.expected_count:.2f} in that time")
            print_field("Tickets", ", ".join(outage.ticket_ids), max_lines=4)
            print()
    if check and outages:
        raise Exit(OUTAGE_EXIT_STATUS)


def _report_queued_tickets(tickets: TicketRepository) -> None:
    model = get_stored_model(tickets.current_model())
    if count := count_missing_vectors(get_connection(tickets.session), model.id):
        print_message(f"Tickets omitted for lack of a vector: {count:,}. `ticketsearch worker` embeds them.")


def _print_problem_details(problem: RecurringProblem, months: Sequence[str]) -> None:
    figures = [f"{problem.count:,} tickets", f"{problem.open_count:,} open"]
    if problem.share_without_fix is not None:
        figures.append(f"{problem.share_without_fix:.0%} closed without a fix")
    print(INDENT + " · ".join(figures))
    counts = [problem.monthly_counts.get(month, 0) for month in months]
    if peak := max(counts, default=0):
        plot = "".join(BARS[math.ceil(count * (len(BARS) - 1) / peak)] for count in counts)
        print_field("Trend", f"{months[0]} {plot} {months[-1]}, peak {peak:,} a month", max_lines=3)
    for fix in problem.fixes:
        mark = "[internal note] " if fix.is_internal else ""
        print_field("Fix", f"{fix.count:,} × {fix.source_id}: {mark}{fix.resolution}", max_lines=2)
    print_field("Tickets", ", ".join(problem.ticket_ids), max_lines=1)
    print()
