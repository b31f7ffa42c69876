"""Measure how often a search puts a usable fix first, on helpdesks whose problems and fixes are known.

    python -m benchmarks.usefulness DIRECTORY... [--verbose]

Each directory holds tickets.jsonl; truth.json, with each ticket's `problem` and `fix` (null if the resolution
has none); and queries.jsonl, with each query's `text` and `problem` (null if it is off topic).
`python -m tests.support.helpdesk DIRECTORY` writes one.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from sqlalchemy.orm import Session

from benchmarks.common import format_table, log_progress
from benchmarks.dataset import Record, read_jsonl
from benchmarks.quality import OFF_TOPIC_QUERIES, load_collection
from ticketsearch import TicketRepository
from ticketsearch.settings import DEFAULT_MODEL

HIT_COUNT = 5


def measure_usefulness(
    repository: TicketRepository,
    queries: Sequence[Record],
    truth: Mapping[str, Record],
    *,
    verbose: bool = False,
    **options: Any,
) -> dict[str, float]:
    """Return each measure's mean over queries. A hit is useful if it has the query's problem and a fix."""
    fixes_by_problem = defaultdict(set)
    for label in truth.values():
        if label["fix"] is not None:
            fixes_by_problem[label["problem"]].add(label["fix"])
    values = defaultdict(list)
    for query in queries:
        hits = repository.search(query["text"], HIT_COUNT, **options)
        labels = [truth[hit.ticket.id] for hit in hits]
        fixes = [label["fix"] if label["problem"] == query["problem"] else None for label in labels]
        is_useful = [fix is not None for fix in fixes]
        results: dict[str, float] = {}
        if query["problem"] is None:
            results["off topic: all weak"] = not any(hit.strong for hit in hits)
        elif expected_fixes := fixes_by_problem[query["problem"]]:
            results["useful first"] = any(is_useful[:1])
            results["useful in three"] = any(is_useful[:3])
            results["fixes shown"] = len(expected_fixes.intersection(fixes)) / len(expected_fixes)
            if results["useful first"]:
                results["useful first: strong"] = hits[0].strong
        for name, value in results.items():
            values[name].append(value)
            if verbose and not value:
                log_progress(f"{name}: {query['text']!r:.80} gives {[hit.ticket.id for hit in hits]}")
    return {name: fmean(series) for name, series in values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--verbose", action="store_true", help="list the queries that fail")
    arguments = parser.parse_args()
    variants: dict[str, dict[str, Any]] = {
        "distinct fixes": {"distinct_fixes": True},
        "tickets": {},
        "keyword": {"mode": "keyword"},
    }
    rows = []
    for directory in arguments.directories:
        truth = json.loads((directory / "truth.json").read_bytes())
        queries = read_jsonl(directory / "queries.jsonl")
        queries += [{"text": text, "problem": None} for text in OFF_TOPIC_QUERIES]
        with Session(load_collection((directory / "tickets.jsonl").read_bytes(), DEFAULT_MODEL)) as session:
            for name, options in variants.items():
                repository = TicketRepository(session)
                means = measure_usefulness(repository, queries, truth, verbose=arguments.verbose, **options)
                rows.append([directory.name, name, *(f"{mean:.2f}" for mean in means.values())])
    print(format_table(["Set", "Search", *means], rows))


if __name__ == "__main__":
    main()
