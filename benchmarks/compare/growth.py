"""Time ticketsearch's indexed searches and saves at several sizes, interleaved to cancel CPU speed drift."""

import random
from collections import defaultdict

from benchmarks.common import execute_statements, log_progress
from benchmarks.compare.harness import PROJECT, Harness, rotate_adapters
from benchmarks.compare.searches import MAX_TIMED_QUERIES, QUERIES_PER_ROUND
from benchmarks.compare.workload import Workload

SAVES_PER_ROUND = 40
ROUND_COUNT = MAX_TIMED_QUERIES // QUERIES_PER_ROUND


def time_growth(harness: Harness, workload: Workload, sizes: list[int]) -> None:
    """Store the timings at each of `sizes`. Vectors are precomputed, so the model's time is excluded."""
    log_progress("Searching and saving at every size, interleaved")
    # Each run saves different tickets, because an HNSW graph retains rolled-back entries.
    start = max(*sizes, len(harness.collection.real_tickets)) + random.randrange(100_000)
    tickets, vectors = harness.collection.generate_batch(start)
    queries = workload.build_queries("short", "unfiltered", with_vectors=True)
    timings: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with harness.start_adapters([PROJECT] * len(sizes)) as adapters:
        for adapter, size in zip(adapters, sizes, strict=True):
            adapter.name = str(size)
            adapter.call("open_database", url := harness.get_url(PROJECT, size))
            execute_statements(
                url,
                "CREATE EXTENSION IF NOT EXISTS pg_prewarm",
                "SELECT pg_prewarm(indexrelid, 'read') FROM pg_stat_user_indexes",
            )
        for mode in ("semantic", "hybrid"):
            for round_index in range(ROUND_COUNT):
                batch = queries[round_index * QUERIES_PER_ROUND : (round_index + 1) * QUERIES_PER_ROUND]
                for adapter in adapters:
                    adapter.time_searches(mode, batch)  # warms the buffer cache
                for adapter in rotate_adapters(adapters, round_index):
                    timings[adapter.name][mode] += adapter.time_searches(mode, batch)
        for round_index in range(ROUND_COUNT):
            rows = slice(round_index * SAVES_PER_ROUND, (round_index + 1) * SAVES_PER_ROUND)
            for adapter in rotate_adapters(adapters, round_index):
                seconds = adapter.call("time_rolled_back_save", tickets[rows], vectors[rows].tolist())
                timings[adapter.name]["save"].append(seconds / SAVES_PER_ROUND)
    for name, size_timings in timings.items():
        harness.results[f"growth-{name}"] = size_timings
