"""Measure the write path: a deferred save, the latency until its vector exists, and worker throughput."""

import os
import random
import subprocess
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from statistics import median, quantiles
from typing import Any

import psycopg
from sqlalchemy import Engine
from sqlalchemy.orm import Session

from benchmarks.common import (
    TICKETSEARCH_COMMAND,
    ResultStore,
    build_parser,
    execute_statements,
    format_table,
    log_progress,
    measure_seconds,
    recreate_database,
)
from benchmarks.dataset import Record, build_embedding_texts, read_tickets
from ticketsearch import Ticket, TicketRepository, connect
from ticketsearch.encoders import load_encoder
from ticketsearch.settings import DEFAULT_MODEL
from ticketsearch.worker import Worker

BACKLOG_SIZE = 1280
LATENCY_SAMPLE_SIZE = 40


def build_ticket(record: Record) -> Ticket:
    """Return `record` as a Ticket with parsed timestamps."""
    timestamps: dict[str, Any] = {
        name: datetime.fromisoformat(record[name])
        for name in ("created_at", "resolved_at")
        if record.get(name)
    }
    return Ticket(**record | timestamps)


def save_deferred(engine: Engine, record: Record) -> None:
    """Save and commit `record`, and leave its embedding to the worker."""
    with Session(engine) as session, session.begin():
        TicketRepository(session).save(build_ticket(record), defer=True)


def insert_with_orm(engine: Engine, record: Record) -> None:
    """Insert and commit `record` without the repository."""
    with Session(engine) as session, session.begin():
        session.add(build_ticket(record))


def time_saves(engine: Engine, url: str, records: list[Record]) -> dict[str, float]:
    """Return the median seconds of a deferred save, and of an insert into a table without triggers."""
    execute_statements(
        url,
        "CREATE SCHEMA baseline",
        "CREATE TABLE baseline.tickets (LIKE ticketsearch.tickets INCLUDING DEFAULTS INCLUDING INDEXES)",
    )
    baseline_engine = engine.execution_options(schema_translate_map={"ticketsearch": "baseline"})
    writers: dict[str, Callable[[Record], None]] = {
        "baseline": partial(insert_with_orm, baseline_engine),
        "deferred": partial(save_deferred, engine),
    }
    rounds = [
        {name: measure_seconds(partial(write, record)) for name, write in writers.items()}
        for record in records
    ]
    return {name: median(timings[name] for timings in rounds) for name in writers}


def measure_worker_throughput(engine: Engine, texts: list[str]) -> dict[str, float]:
    """Return tickets per second. The encoder alone gets half of `texts` before the worker, and half after."""
    encode = load_encoder(DEFAULT_MODEL).encode_documents
    encode(texts[:64])  # compiles the model
    seconds_before = measure_seconds(lambda: encode(texts[::2]))
    worker_seconds = measure_seconds(Worker(engine).drain)
    seconds_after = measure_seconds(lambda: encode(texts[1::2]))
    return {"encoder": len(texts) / (seconds_before + seconds_after), "worker": len(texts) / worker_seconds}


def measure_queue_latency(engine: Engine, url: str, records: list[Record]) -> dict[str, float]:
    """Return the seconds from a commit to its vector, minus the embedding time, with an idle worker."""
    encode, rng = load_encoder(DEFAULT_MODEL).encode_documents, random.Random(0)
    latencies = []
    with (
        subprocess.Popen([*TICKETSEARCH_COMMAND, "worker"]) as worker,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        try:
            for record, text in zip(records, build_embedding_texts(url, records), strict=True):
                embedding_seconds = measure_seconds(partial(encode, [text]))
                time.sleep(rng.uniform(0.05, 0.25))  # jitter against the worker's polling interval
                save_deferred(engine, record)
                start = time.perf_counter()
                while connection.execute("SELECT FROM ticketsearch.queue").rowcount:
                    if worker.poll() is not None:
                        raise SystemExit(f"The worker exited with status {worker.returncode}.")
                    time.sleep(0.005)
                latencies.append(time.perf_counter() - start - embedding_seconds)
        finally:
            worker.terminate()
    del latencies[0]  # includes the worker's startup
    return {"median": median(latencies), "p95": quantiles(latencies, n=20)[-1], "max": max(latencies)}


def format_results(results: dict[str, Any]) -> str:
    """Return the results as a Markdown table."""
    saves, latency, throughput = results["saves"], results["latency"], results["throughput"]
    rows = [
        (
            "A deferred `save` and its commit",
            f"{saves['deferred'] * 1e3:.2f} ms",
            f"a plain ORM insert: {saves['baseline'] * 1e3:.2f} ms",
        ),
        (
            "Queue latency with an idle worker",
            f"median {latency['median'] * 1e3:.0f} ms, maximum {latency['max'] * 1e3:.0f} ms",
            "",
        ),
        (
            "Draining a backlog",
            f"{throughput['worker']:.1f} tickets/s",
            f"the encoder alone: {throughput['encoder']:.1f}",
        ),
    ]
    return format_table(("Operation", "Measured", "Baseline"), rows)


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    url = recreate_database(arguments.work, "written")
    os.environ |= {"TICKETSEARCH_DATABASE_URL": url, "TICKETSEARCH_MODEL": DEFAULT_MODEL}
    subprocess.run([*TICKETSEARCH_COMMAND, "db", "upgrade"], stdout=subprocess.DEVNULL, check=True)
    engine = connect()
    records = random.Random(0).sample(read_tickets(arguments.data), BACKLOG_SIZE + LATENCY_SAMPLE_SIZE + 1)
    backlog = records[:BACKLOG_SIZE]
    log_progress(f"Saving {BACKLOG_SIZE:,} tickets one by one, then embedding them")
    results = ResultStore(arguments.work)["writing"] = {
        "saves": time_saves(engine, url, backlog),
        "throughput": measure_worker_throughput(engine, build_embedding_texts(url, backlog)),
        "latency": measure_queue_latency(engine, url, records[BACKLOG_SIZE:]),
    }
    print(format_results(results))


if __name__ == "__main__":
    main()
