"""Compare exact search, LSH and HNSW on a scratch copy of a loaded database on this machine.

It drops and builds that database's indexes. Times are the server's CPU time, without parallel workers.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from psycopg.conninfo import make_conninfo
from sqlalchemy import Engine, event, func, select, text
from sqlalchemy.orm import Session

from benchmarks.common import format_table, get_cpu_seconds, log_progress
from ticketsearch import Ticket, TicketRepository, connect, index
from ticketsearch.index.definitions import Method
from ticketsearch.models import Embedding

WRITE_COUNT = 1000
SESSION_OPTIONS = (
    "-c max_parallel_workers_per_gather=0 -c max_parallel_maintenance_workers=0 -c maintenance_work_mem=2GB"
)
REPLACE_VECTORS = text("""
    UPDATE ticketsearch.embeddings AS e SET embedding = l2_normalize(embedding + m.centroid)
    FROM ticketsearch.models AS m WHERE m.active AND e.model_id = m.id AND e.ticket_id = ANY (:ids)
""")

type Options = dict[str, Any]


class CpuTimer:
    """Measures the CPU time of the server processes behind an engine's connections."""

    def __init__(self, engine: Engine) -> None:
        self.pids: list[int] = []
        event.listen(engine, "connect", lambda connection, _: self.pids.append(connection.info.backend_pid))

    def measure[R](self, function: Callable[[], R]) -> tuple[R, float]:
        """Return the result of function, and its CPU seconds."""
        start = sum(map(get_cpu_seconds, self.pids))
        return function(), sum(map(get_cpu_seconds, self.pids)) - start


def list_workloads(session: Session) -> dict[str, Options]:
    """Return the search options of each row of the report."""
    workloads: dict[str, Options] = {"No filter": {}}
    for fraction in (0.5, 0.2, 0.02):
        cutoff = session.scalar(select(func.percentile_disc(fraction).within_group(Ticket.created_at)))
        workloads[f"Oldest {fraction:.0%}"] = {"before": cutoff}
    return workloads | {"Hybrid, no filter": {"mode": "hybrid"}}


def run_searches(engine: Engine, ticket_ids: list[str], options: Options) -> list[set[str]]:
    """Return the top 10 for the vector of each ticket, and in hybrid mode for its title."""
    with Session(engine) as session:
        queries = session.execute(
            select(Ticket.id, Ticket.title, Embedding.embedding)
            .join(Embedding)
            .where(Ticket.id.in_(ticket_ids))
            .order_by(Ticket.id)
        ).all()
        search = TicketRepository(session).search
        options = {"mode": "semantic", "status": "any", **options}
        return [
            {hit.ticket.id for hit in search(title or key, vector=vector, exclude=key, **options)}
            for key, title, vector in queries
        ]


def replace_vectors(engine: Engine, ticket_ids: list[str]) -> None:
    """Write another vector for each ticket, and roll back."""
    with engine.connect() as connection:
        connection.execute(REPLACE_VECTORS, {"ids": ticket_ids})


def main() -> None:
    """Print one column for each method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a database with one model, whose indexes may be replaced")
    parser.add_argument("--queries", type=int, default=100, help="the number of tickets to search for")
    parser.add_argument("--methods", nargs="+", choices=["lsh", "hnsw"], default=["lsh", "hnsw"])
    arguments = parser.parse_args()
    timer = CpuTimer(engine := connect(make_conninfo(arguments.url, options=SESSION_OPTIONS)))
    with Session(engine) as session:
        workloads = list_workloads(session)
        embedded_ids = select(Embedding.ticket_id).where(Embedding.embedding.is_not(None))
        sample = list(
            session.scalars(embedded_ids.order_by(func.hashtext(Embedding.ticket_id)).limit(WRITE_COUNT))
        )
    methods: list[Method | None] = [None, *arguments.methods]
    expected: dict[str, list[set[str]]] = {}
    columns = []
    for method in methods:
        index.disable(engine)
        build_seconds = timer.measure(partial(index.enable, engine, method=method))[1] if method else 0
        column = [f"{build_seconds:.1f} s", f"{index.status(engine, 0).bytes / 1e6:.0f} MB"]
        for name, options in workloads.items():
            run_searches(engine, sample[-3:], options)
            hits, seconds = timer.measure(partial(run_searches, engine, sample[: arguments.queries], options))
            exact_hits = expected.setdefault(name, hits)
            found_count = sum(len(a & b) for a, b in zip(hits, exact_hits, strict=True))
            column.append(
                f"{1000 * seconds / len(hits):.1f} ms, {found_count / sum(map(len, exact_hits)):.3f}"
            )
        write_seconds = timer.measure(partial(replace_vectors, engine, sample))[1]
        columns.append([*column, f"{1000 * write_seconds / len(sample):.2f} ms"])
        log_progress(f"{method or 'exact'}: {columns[-1]}")
    row_names = ["Build", "Size", *workloads, "Writing a vector"]
    print(
        format_table(["", *(method or "exact" for method in methods)], zip(row_names, *columns, strict=True))
    )


if __name__ == "__main__":
    main()
