"""Compare a Citus cluster with a single server that holds the same tickets.

    python -m benchmarks.cluster QUERIES SERVER_URL COORDINATOR_URL [--add-worker HOST PORT]

Compares hits and scores. With --add-worker, that node then joins the cluster and the shards are rebalanced
during concurrent writes and searches; the written tickets are deleted afterwards.
"""

import argparse
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from ticketsearch import DatabaseError, Query, Ticket, TicketRepository, connect
from ticketsearch.evaluation import read_queries

type Ranking = list[tuple[str, float]]  # ticket ids with their scores

SEARCH_OPTIONS: dict[str, dict[str, Any]] = {
    "exact": {"mode": "semantic", "exact": True},
    "keyword": {"mode": "keyword"},
    "hybrid": {"mode": "hybrid"},
}
COUNT_SHARDS = text("""
    SELECT nodeport, count(*) FROM citus_shards WHERE table_name = 'ticketsearch.tickets'::regclass GROUP BY 1
""")
COUNT_COMPLETE_TICKETS = text("""
    SELECT count(*) FROM ticketsearch.tickets AS t JOIN ticketsearch.keywords AS k ON k.ticket_id = t.id
    JOIN ticketsearch.embeddings AS e ON e.ticket_id = t.id
    WHERE t.id = ANY (:ids) AND embedding IS NOT NULL
""")


def fetch_ranking(engine: Engine, query: Query, search_type: str) -> Ranking:
    """Return the top 10 for `query`, with the options of `search_type` in SEARCH_OPTIONS."""
    with Session(engine) as session:
        hits = query.search(TicketRepository(session), 10, status="any", **SEARCH_OPTIONS[search_type])
    return [(hit.ticket.id, hit.score) for hit in hits]


def rebalance_under_load(
    cluster: Engine, host: str, port: int, expected: list[tuple[Query, Ranking]]
) -> None:
    """Add the worker at `host` and `port`, and count lost writes and rankings that differ from `expected`."""
    stop_event = threading.Event()
    outcome_counts = Counter[str]()
    written_ids: list[str] = []

    def write_ticket(iteration: int) -> None:
        ticket_id = f"rebalance-{iteration}"
        ticket = Ticket(id=ticket_id, title=f"written as {ticket_id}", status="open")
        with Session(cluster) as session, session.begin():
            TicketRepository(session).save(ticket)
        written_ids.append(ticket_id)

    def check_search(iteration: int) -> None:
        query, ranking = expected[iteration % len(expected)]
        is_correct = fetch_ranking(cluster, query, "exact") == ranking
        outcome_counts["correct searches" if is_correct else "incorrect searches"] += 1

    def repeat_until_stopped(operation: Callable[[int], None]) -> None:
        iteration = 0
        while not stop_event.wait(0.05):
            try:
                operation(iteration := iteration + 1)
            except (DatabaseError, DBAPIError) as error:
                outcome_counts[f"{operation.__name__}: {str(error).splitlines()[0]}"] += 1

    autocommit_engine = cluster.execution_options(isolation_level="AUTOCOMMIT")
    with ThreadPoolExecutor() as pool, autocommit_engine.connect() as connection:
        futures = [pool.submit(repeat_until_stopped, operation) for operation in (write_ticket, check_search)]
        try:
            connection.execute(
                text("SELECT citus_add_node(:host, CAST(:port AS int))"), {"host": host, "port": port}
            )
            connection.execute(text("SELECT rebalance_table_shards()"))
        finally:
            stop_event.set()
        print("shards by port:", sorted(map(tuple, connection.execute(COUNT_SHARDS))))
        for future in futures:
            future.result()
        complete_count = connection.scalar(COUNT_COMPLETE_TICKETS, {"ids": written_ids})
    with Session(cluster) as session, session.begin():
        repository = TicketRepository(session)
        repository.delete_all(written_ids)
        print(f"{len(written_ids)} writes committed, {complete_count} complete; {repository.count()} others")
    print(dict(outcome_counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("queries", type=Path)
    parser.add_argument("server")
    parser.add_argument("coordinator")
    parser.add_argument("--every", type=int, default=5, help="use every nth query")
    parser.add_argument("--add-worker", nargs=2, metavar=("HOST", "PORT"))
    arguments = parser.parse_args()
    queries = read_queries(arguments.queries)[:: arguments.every]
    server, cluster = connect(arguments.server), connect(arguments.coordinator)
    for search_type in SEARCH_OPTIONS:
        equal_count = sum(
            fetch_ranking(server, query, search_type) == fetch_ranking(cluster, query, search_type)
            for query in queries
        )
        print(f"{search_type}: equal hits and scores for {equal_count} of {len(queries)} queries", flush=True)
    if arguments.add_worker:
        host, port = arguments.add_worker
        expected = [(query, fetch_ranking(server, query, "exact")) for query in queries[:20]]
        rebalance_under_load(cluster, host, int(port), expected)


if __name__ == "__main__":
    main()
