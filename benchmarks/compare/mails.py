"""The workload of mails and forms. Every library gets the raw text, of the tickets and of the queries."""

import json
from pathlib import Path
from statistics import fmean

from benchmarks.common import log_progress
from benchmarks.compare.harness import AdapterProcess, Harness, rotate_adapters
from benchmarks.compare.imports import time_import_command, time_library_imports
from benchmarks.dataset import Record, read_jsonl

ROUND_COUNT = 5


def measure_mails(harness: Harness, adapters: list[AdapterProcess], directory: Path) -> None:
    """Store the import and search times, and useful first, for a `directory` as in benchmarks.usefulness."""
    log_progress("Importing and searching mails and forms")
    truth = json.loads((directory / "truth.json").read_bytes())
    queries = read_jsonl(directory / "queries.jsonl")
    mails = [query for query in queries if "\n" in query["text"]]
    import_seconds = time_library_imports(harness, adapters, directory / "tickets.jsonl")
    useful_first = {
        name: {adapter.name: compute_useful_first(adapter, subset, truth) for adapter in adapters}
        for name, subset in {"all": queries, "mails": mails}.items()
    }
    timings: dict[str, list[float]] = {adapter.name: [] for adapter in adapters}
    for round_index in range(ROUND_COUNT):
        for adapter in rotate_adapters(adapters, round_index):
            timings[adapter.name] += adapter.time_searches("hybrid", _build_searches(mails))
    harness.results["mails"] = {
        "size": len(truth),
        "seconds": import_seconds,
        "command_seconds": time_import_command(harness, directory / "tickets.jsonl"),
        "times": timings,
        "useful_first": useful_first,
    }


def compute_useful_first(adapter: AdapterProcess, queries: list[Record], truth: dict[str, Record]) -> float:
    """Return the fraction of `queries`, of those with a fix, whose first hit has their problem and a fix."""
    problem_by_useful_id = {key: label["problem"] for key, label in truth.items() if label["fix"] is not None}
    rankings = adapter.rank_tickets("hybrid", _build_searches(queries))
    return fmean(
        bool(ranking) and problem_by_useful_id.get(ranking[0]) == query["problem"]
        for query, ranking in zip(queries, rankings, strict=True)
        if query["problem"] is not None and query["problem"] in problem_by_useful_id.values()
    )


def _build_searches(queries: list[Record]) -> list[Record]:
    return [{"text": query["text"], "status": "solved"} for query in queries]
