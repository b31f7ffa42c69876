"""Time each feature through Python, SQL, the command and HTTP, and print the medians in milliseconds.

It saves, labels and deletes tickets of its own, so give it a copy of a database. The queries are made from
the stored tickets. SQL gets each query's vector, and its writes leave embedding to the worker.
"""

import argparse
import io
import json
import os
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from psycopg import sql
from sqlalchemy import Engine, func, select
from sqlalchemy.orm import Session

from benchmarks.common import (
    build_command_environment,
    format_table,
    log_progress,
    measure_seconds,
    run_command,
)
from benchmarks.web import run_web_server, send_request
from ticketsearch import LabelRepository, Query, Ticket, TicketRepository, connect, exporting
from ticketsearch.admin.health import check_health
from ticketsearch.repositories.boilerplate import list_boilerplate
from ticketsearch.trends import find_outages, find_problems

INTERFACES = ("Python", "SQL", "Command", "HTTP")
MAIL = (
    "Dear colleagues,\n\n{}\n\nThank you in advance.\n\nBest regards,\nAnn Example\nFinance\n+36 1 555 0100"
)
FILTER_ID_COUNT = 500
# Their untimed calls load the model and cache the bytecode.
WARM_UP_FEATURES = ("Search, hybrid", "Save", "Delete", "Status")


@dataclass
class Feature:
    """One call through each interface, or None where the feature does not exist there."""

    python: Callable[[TicketRepository], object] | None = None
    sql: tuple[str, list[Any]] | None = None  # a statement and its parameters
    command: list[str] | None = None
    http: tuple[str, str, Any] | None = None  # the method, the path under /api, and the body
    is_slow: bool = False  # timed once


def build_search(repository: TicketRepository, text: str, **options: Any) -> Feature:
    """Return a search for ten hits, with `options` as in `TicketRepository.search`."""
    vector = None if options.get("mode") == "keyword" else str(list(map(float, repository.embed(text))))
    arguments = {"embedding": vector, **options}
    named_arguments = sql.SQL(", ").join(sql.SQL("{} => %s").format(sql.Identifier(key)) for key in arguments)
    flags = [f"--{key}={value}" for key, value in options.items() if key != "distinct_fixes"]
    flags.append("--distinct-fixes" if options.get("distinct_fixes") else "--no-distinct-fixes")
    return Feature(
        lambda tickets: tickets.search(text, 10, **options),
        (
            f"SELECT * FROM ticketsearch.search(%s, {named_arguments.as_string()})",
            [text, *arguments.values()],
        ),
        None if "ids" in options else ["search", "-k10", *flags, "--", text],
        ("POST", "search", {"text": text, "k": 10, **options}),
    )


def build_features(
    repository: TicketRepository, ticket: Ticket, ids: list[str], directory: Path
) -> dict[str, Feature]:
    """Return the features in the order of execution, for queries made from `ticket`."""
    title = ticket.title or ticket.id
    words = title.replace('"', "").split()
    longest = max(words, key=len)
    search = partial(build_search, repository)
    python_id, sql_id, command_id, http_id = (f"benchmark-{uuid.uuid4()}" for _ in INTERFACES)
    fields: dict[str, Any] = {"title": title, "description": ticket.description, "status": "solved"}
    (path := directory / f"{command_id}.jsonl").write_text(json.dumps({"id": command_id, **fields}))
    insert = "INSERT INTO ticketsearch.tickets (id, title, description, status) VALUES (%s, %s, %s, %s)"
    return {
        **{f"Search, {mode}": search(title, mode=mode) for mode in ("hybrid", "semantic", "keyword")},
        "A typed id": search(ticket.id),
        "An identifier": search(f"{words[0]} 0x80070005"),
        "A typo": search(title.replace(longest, longest[0] + longest[2:0:-1] + longest[3:])),
        "A phrase": search(f'"{" ".join(words[:2])}" {" ".join(words[2:])}'),
        "An excluded word": search(title.replace(longest, f"-{longest}") + " error"),
        "A pasted mail": search(MAIL.format(f"{title}.\n{(ticket.description or '')[:300]}")),
        "`distinct_fixes`": search(title, distinct_fixes=True),
        "`offset` 20": search(title, offset=20),
        "`category`": search(title, category=ticket.category or ""),
        "`where`, the same category": Feature(
            lambda tickets: tickets.search(title, where=Ticket.category == ticket.category)
        ),
        f"{len(ids)} `ids`": search(title, ids=ids),
        "`search_many` of 10": Feature(
            lambda tickets: tickets.search_many(f"{title} {n}" for n in range(10))
        ),
        "`similar`": Feature(
            lambda tickets: tickets.similar(ticket.id),
            ("SELECT * FROM ticketsearch.similar(%s)", [ticket.id]),
            ["similar", "-k10", "--", ticket.id],
            ("POST", "similar", {"id": ticket.id, "k": 10}),
        ),
        "The page's search": Feature(
            http=("POST", "display/search", {"text": title, "distinct_fixes": True})
        ),
        "Save": Feature(
            lambda tickets: tickets.save(Ticket(id=python_id, **fields)),
            (insert, [sql_id, *fields.values()]),
            ["import", str(path)],
            ("PUT", f"tickets/{http_id}", fields),
        ),
        "A vote": Feature(
            lambda tickets: LabelRepository(tickets.session).judge(
                Query.of(title), python_id, 1, "benchmark"
            ),
            http=(
                "POST",
                "labels",
                {"text": f"{title}?", "ticket_id": http_id, "relevance": 1, "judge": "benchmark"},
            ),
        ),
        "Search with votes": search(title),
        "Delete": Feature(
            lambda tickets: tickets.delete(python_id),
            ("DELETE FROM ticketsearch.tickets WHERE id = %s", [sql_id]),
            ["delete", "--yes", command_id],
            ("DELETE", f"tickets/{http_id}", None),
        ),
        "Outages": Feature(find_outages, None, ["outages"], ("POST", "outages", {}), is_slow=True),
        "Problems": Feature(find_problems, None, ["problems"], ("POST", "problems", {}), is_slow=True),
        "Boilerplate listing": Feature(
            lambda tickets: list_boilerplate(tickets.session.connection()),
            ("SELECT * FROM ticketsearch.list_boilerplate()", []),
            ["boilerplate"],
            is_slow=True,
        ),
        "Status": Feature(
            lambda tickets: check_health(_get_engine(tickets)),
            None,
            ["db", "status"],
            ("GET", "status", None),
        ),
        "Export": Feature(_export_tickets, None, ["export"], is_slow=True),
    }


def time_features(
    url: str, round_count: int, interfaces: list[str], directory: Path
) -> dict[str, list[list[float]]]:
    """Return the seconds of each call, by feature and index in `interfaces`. Commands run in one round."""
    engine = connect(url)
    with Session(engine) as session:
        ids = list(session.scalars(select(Ticket.id).order_by(func.md5(Ticket.id)).limit(FILTER_ID_COUNT)))
        repository = TicketRepository(session)
        tickets = repository.get_many(ids[: round_count + 1]).values()
        warm_up, *rounds = [build_features(repository, ticket, ids, directory) for ticket in tickets]
    timings: dict[str, list[list[float]]] = {name: [[] for _ in interfaces] for name in warm_up}
    with (
        run_web_server(url) as port,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection,
    ):

        def call_python(function: Callable[[TicketRepository], object]) -> None:
            with Session(engine) as session, session.begin():
                function(TicketRepository(session))

        def call_http(request: tuple[str, str, Any]) -> None:
            with closing(HTTPConnection("127.0.0.1", port)) as http_connection:
                send_request(http_connection, *request)

        callers: dict[str, Callable[[Any], object]] = {
            "Python": call_python,
            "SQL": lambda statement: connection.execute(*statement),
            "Command": partial(
                run_command, environment=build_command_environment(directory, database_url=url)
            ),
            "HTTP": call_http,
        }
        for name, interface in product(WARM_UP_FEATURES, interfaces):
            if call := getattr(warm_up[name], interface.lower()):
                callers[interface](call)
        if "Command" in interfaces:
            callers["Command"](["problems", "--before=1970-01-01"])  # caches SciPy's bytecode
        for round_index, features in enumerate(rounds):
            log_progress(f"Round {round_index + 1} of {round_count}")
            for name, feature in features.items():
                for interface, samples in zip(interfaces, timings[name], strict=True):
                    call = getattr(feature, interface.lower())
                    if call and not (samples and (feature.is_slow or interface == "Command")):
                        samples.append(measure_seconds(partial(callers[interface], call)))
    engine.dispose()
    return timings


def _get_engine(tickets: TicketRepository) -> Engine:
    return tickets.session.get_bind().engine


def _export_tickets(tickets: TicketRepository) -> None:
    with exporting.open_snapshot(_get_engine(tickets)) as snapshot:
        exporting.write_json_lines(snapshot, io.StringIO())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a database with embedded tickets")
    parser.add_argument("--rounds", type=int, default=9, help="the number of calls of each fast feature")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    arguments = parser.parse_args()
    os.environ["TICKETSEARCH_QUERY_CACHE"] = "off"
    with TemporaryDirectory() as directory:
        timings = time_features(arguments.url, arguments.rounds, arguments.interfaces, Path(directory))
    rows = [
        (name, *(f"{median(samples) * 1e3:,.0f}" if samples else "" for samples in columns))
        for name, columns in timings.items()
    ]
    print(format_table(("Median, ms", *arguments.interfaces), rows))


if __name__ == "__main__":
    main()
