"""The commands that search: demo, search, similar, classify and embed."""

import difflib
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

from ticketsearch.cli.common import Json, open_session
from ticketsearch.cli.options import K, ModelName, Offset, Options, parse_json_option, with_search_options
from ticketsearch.cli.output import print_message
from ticketsearch.cli.rendering import (
    format_heading,
    format_outage,
    print_hit_json,
    print_hits,
    print_open_matches,
)
from ticketsearch.text.escaping import format_json, format_single_line
lazy from ticketsearch.demo import DEMO_QUERY, create_demo_engine
lazy from ticketsearch.encoders.loading import preload_default_encoder
lazy from ticketsearch.models.hit import Hit
lazy from ticketsearch.models.ticket import MAX_TEXT_LENGTH, Ticket
lazy from ticketsearch.repositories.masking import mask_hits
lazy from ticketsearch.repositories.overview import count_tickets
lazy from ticketsearch.repositories.tickets import TicketRepository
lazy from ticketsearch.trends.outages import find_matching_outage

Text = Annotated[str, Argument(metavar="TEXT", help="The problem, or - to read it from standard input.")]
Explain = Annotated[bool, Option("--explain", help="Say why each hit ranks where it does.")]
DistinctFixes = Annotated[
    bool | None,
    Option(
        "--distinct-fixes/--no-distinct-fixes",
        help="One hit for each fix. The default for solved tickets, except with --json.",
        show_default=False,
    ),
]


@with_search_options
def search_demo(
    options: Options,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="The problem.")] = None,
    k: K = 3,
    distinct_fixes: DistinctFixes = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Search invented sample tickets, kept apart from your own."""
    text = DEMO_QUERY if text is None else _read_text(text)
    with open_session(create_demo_engine()) as session:
        tickets = TicketRepository(session)
        distinct_fixes = _resolve_distinct_fixes(distinct_fixes, as_json, options)
        hits = tickets.search(text, k, distinct_fixes=distinct_fixes, **options)
        report_unknown_categories(tickets, options["category"], hits)
        print_message(f"Searched {tickets.count()} invented tickets for: {format_single_line(text, 200)}\n")
        _show_hits(tickets, hits, as_json, text if explain else None)
        print_open_matches(mask_hits(session, tickets.find_open_matches(text, hits, **options)))


@with_search_options
def search_tickets(
    options: Options,
    text: Text,
    k: K = 5,
    offset: Offset = 0,
    distinct_fixes: DistinctFixes = None,
    explain: Explain = False,
    as_json: Json = False,
    model: ModelName = None,
    vector: Annotated[str | None, Option(metavar="JSON", help="Your own vector for the text.")] = None,
) -> None:
    """Show the solved tickets that help most with a problem."""
    if vector is None:
        _preload_encoder(model, options["mode"])
    text = _read_text(text)
    query_vector = None if vector is None else parse_json_option("--vector", vector)
    with open_session() as session:
        tickets = TicketRepository(session, model)
        distinct_fixes = _resolve_distinct_fixes(distinct_fixes, as_json, options)
        hits = tickets.search(
            text, k, vector=query_vector, offset=offset, distinct_fixes=distinct_fixes, **options
        )
        report_unknown_categories(tickets, options["category"], hits)
        _show_hits(tickets, hits, as_json, text if explain else None, offset)
        open_hits = tickets.find_open_matches(text, hits, vector=query_vector, offset=offset, **options)
        print_open_matches(mask_hits(session, open_hits))
        if outage := find_matching_outage(tickets, text, vector=query_vector, mode=options["mode"]):
            print_message(f"{format_outage(outage)}\n`ticketsearch outages` lists them.")
        if not hits and not tickets.count():
            print_message("There are no tickets yet; `ticketsearch import FILE` reads some.")


@with_search_options
def find_similar(
    options: Options,
    id: Annotated[str, Argument(metavar="ID", help="A stored ticket's id.")],
    k: K = 5,
    offset: Offset = 0,
    distinct_fixes: DistinctFixes = None,
    explain: Explain = False,
    as_json: Json = False,
    model: ModelName = None,
) -> None:
    """Show the solved tickets most like a stored one."""
    with open_session() as session:
        tickets = TicketRepository(session, model)
        distinct_fixes = _resolve_distinct_fixes(distinct_fixes, as_json, options)
        hits = tickets.similar(id, k, offset=offset, distinct_fixes=distinct_fixes, **options)
        report_unknown_categories(tickets, options["category"], hits)
        source = tickets.get(id) if explain else None
        _show_hits(tickets, hits, as_json, _join_problem_text(source) if source else None, offset)


@with_search_options
def classify_text(
    options: Options,
    text: Text,
    k: Annotated[int, Option("-k", help="How many tickets vote.")] = 20,
    as_json: Json = False,
) -> None:
    """Suggest a category from the nearest tickets of any status."""
    _preload_encoder(None, options["mode"])
    with open_session() as session:
        tickets = TicketRepository(session)
        suggestions = tickets.classify(_read_text(text), k, **options)
        report_unknown_categories(
            tickets, options["category"], [suggestion.voters[0] for suggestion in suggestions]
        )
        voters = [] if as_json else [mask_hits(session, suggestion.voters) for suggestion in suggestions[:3]]
    if as_json:
        print(format_json([suggestion.to_dict() for suggestion in suggestions], indent=2))
        return
    if not suggestions:
        print_message("None of the nearest tickets has a category.")
    elif not any(hit.strong for suggestion in suggestions for hit in suggestion.voters):
        print("Nothing similar was found, so this is only a guess:\n")
    for suggestion, hits in zip(suggestions, voters, strict=False):
        print(f"{format_single_line(suggestion.category)}: {suggestion.share:.0%} of the vote")
        for hit in hits:
            print(f"   {format_single_line(format_heading(hit.ticket), 100)}")


def embed_query(text: Text, model: ModelName = None) -> None:
    """Print a query's vector, for ticketsearch.search() in psql."""
    _preload_encoder(model, "semantic")
    with open_session() as session:
        vector = TicketRepository(session, model).embed(_read_text(text))
    print(f"[{','.join(map(str, vector))}]")


def _preload_encoder(model: str | None, mode: str) -> None:
    if model is None and mode != "keyword":
        preload_default_encoder()


def _resolve_distinct_fixes(distinct_fixes: bool | None, as_json: bool, options: Options) -> bool:
    is_default = not as_json and options["status"] in (None, "solved", ["solved"], ("solved",))
    return is_default if distinct_fixes is None else distinct_fixes


def _show_hits(
    tickets: TicketRepository, hits: list[Hit], as_json: bool, explained_query: str | None, offset: int = 0
) -> None:
    """Print hits, with the reasons for their scores if explained_query is given. JSON is not masked."""
    hits = hits if as_json else mask_hits(tickets.session, hits)
    words = None if explained_query is None else _find_matching_words(tickets, explained_query, hits)
    if explained_query is not None:
        print_message(f"Searched for: {format_single_line(tickets.prepare_query(explained_query), 500)}\n")
    if as_json:
        print_hit_json(hits, words)
    else:
        print_hits(hits, tickets.extract_problems(hit.ticket for hit in hits), words, offset)


def _read_text(text: str) -> str:
    """Return text, or standard input if text is "-"."""
    return sys.stdin.buffer.read(4 * MAX_TEXT_LENGTH + 1).decode(errors="replace") if text == "-" else text


def report_unknown_categories(
    tickets: TicketRepository, names: Sequence[str] | None, hits: Sequence[Hit] = ()
) -> None:
    """Name each `--category` that no ticket has, with the most similar existing one."""
    if unmatched_names := set(names or ()) - {hit.ticket.category for hit in hits}:
        known_names = count_tickets(tickets.session).by_category
        for name in sorted(unmatched_names - known_names.keys()):
            message = f"Unknown category {name!r:.80}: no ticket has it."
            if close_names := difflib.get_close_matches(name, known_names, n=1):
                message += f" Did you mean {close_names[0]!r:.80}?"
            print_message(message)


def _join_problem_text(ticket: Ticket) -> str:
    return f"{ticket.title or ''}\n{ticket.description or ''}"


def _find_matching_words(tickets: TicketRepository, text: str, hits: Sequence[Hit]) -> list[list[str]]:
    return tickets.matching_words(
        text, [f"{_join_problem_text(hit.ticket)}\n{hit.ticket.resolution or ''}" for hit in hits]
    )
