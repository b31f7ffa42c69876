"""Time searches at one collection size, interleaving the libraries."""

import time
from dataclasses import dataclass
from itertools import product
from typing import Any

from benchmarks.common import log_progress
from benchmarks.compare.databases import set_index_validity
from benchmarks.compare.harness import PROJECT, AdapterProcess, Harness, rotate_adapters
from benchmarks.compare.workload import FILTER_MODES, QUERY_LENGTHS, Workload

TARGET_RECALL = 0.98
EF_SEARCH_VALUES = (40, 60, 80, 100, 150, 200, 300, 400, 600, 1000)
MAX_TIMED_QUERIES = 60  # per case
AGREEMENT_QUERY_COUNT = 30
QUERIES_PER_ROUND = 5  # consecutive searches by one library
SLOW_SCAN_THRESHOLD = 100_000  # above this size, a peer's exact search takes seconds
# (mode, query length). With a precomputed vector, the query's length does not affect the time.
CASES = [("vector", "short"), *product(("semantic", "hybrid"), QUERY_LENGTHS)]


def warm_up_models(harness: Harness, workload: Workload, adapters: list[AdapterProcess]) -> None:
    """Embed every timed query once, because the runtimes compile a kernel for each new input length."""
    for adapter in adapters:
        harness.open_scratch_database(adapter)
        for length in QUERY_LENGTHS:
            queries = workload.build_queries(length, "unfiltered", with_vectors=False)
            adapter.time_searches("semantic", queries[:MAX_TIMED_QUERIES])


def measure_agreement(harness: Harness, workload: Workload, adapter: AdapterProcess, size: int) -> None:
    """Store the overlap of ticketsearch's hybrid and keyword hits with those of `exact=True`."""
    log_progress(f"Comparing with exact search, {size:,} tickets")
    adapter.call("open_database", harness.get_url(PROJECT, size))
    harness.results[f"agreement-{size}"] = {
        f"{mode}, {length}": adapter.call(
            "compute_agreement",
            mode,
            workload.build_queries(length, "unfiltered", with_vectors=True)[:AGREEMENT_QUERY_COUNT],
        )
        for mode, length in product(("hybrid", "keyword"), QUERY_LENGTHS)
    }


@dataclass
class SearchBenchmark:
    """All search cases at one size, with or without HNSW."""

    harness: Harness
    workload: Workload
    adapters: list[AdapterProcess]
    size: int
    uses_index: bool
    seconds_per_case: float  # the time budget of all libraries together

    def run(self) -> None:
        """Measure and store latency, recall and throughput."""
        method = "hnsw" if self.uses_index else "exact"
        log_progress(f"Searching {self.size:,} tickets, {method}")
        result: dict[str, Any] = {"times": {}, "recall": {}, "ef_search": {}}
        try:
            self._set_index_validity(self.uses_index)
            for filter_mode in FILTER_MODES:
                recalls = result["recall"][filter_mode] = {}
                ef_searches = result["ef_search"][filter_mode] = {}
                for adapter in self.adapters:
                    name = adapter.name
                    ef_searches[name], recalls[name] = self.configure_adapter(adapter, filter_mode)
                    self._warm_up_buffers(adapter, "hybrid", "long", filter_mode, slice(self._probe_count))
                for mode, length in CASES:
                    timings = self._time_case(mode, length, filter_mode)
                    result["times"][f"{mode} {length} {filter_mode}"] = timings
                if filter_mode == "unfiltered" and not self._is_slow_scan:
                    result["throughput"] = self._measure_throughput()
        finally:
            self._set_index_validity(True)
        self.harness.results[f"searches-{method}-{self.size}"] = result

    def measure_quality(self) -> None:
        """Store each library's nDCG@10 for short hybrid queries, and ticketsearch's in keyword mode."""
        log_progress(f"Measuring nDCG@10, {self.size:,} tickets")
        queries, result = self.workload.build_labelled_queries(), {}
        for adapter in self.adapters:
            self.configure_adapter(adapter, "unfiltered")
            result[adapter.name] = self.workload.compute_ndcg(adapter.rank_tickets("hybrid", queries))
            if adapter.name == PROJECT:
                result["keyword"] = self.workload.compute_ndcg(adapter.rank_tickets("keyword", queries))
        self.harness.results[f"quality-{self.size}"] = result

    def configure_adapter(self, adapter: AdapterProcess, filter_mode: str) -> tuple[int | None, float]:
        """Open the database in `adapter`, and return its ef_search and its recall.

        A peer gets the lowest ef_search that reaches TARGET_RECALL. ticketsearch keeps its defaults.
        """
        url = self.harness.get_url(adapter.name, self.size)
        if adapter.name == PROJECT or not self.uses_index:
            adapter.call("open_database", url)
            query_count = None if self.uses_index else self._probe_count
            return None, self._measure_recall(adapter, filter_mode, query_count)
        key = f"recalls-{adapter.name}-{self.size}-{filter_mode}"
        if not (recalls := self.harness.results[key]):
            for ef_search in EF_SEARCH_VALUES:
                adapter.call("open_database", url, ef_search)
                recalls[str(ef_search)] = self._measure_recall(adapter, filter_mode, None)
                if recalls[str(ef_search)] >= TARGET_RECALL:
                    break
            self.harness.results[key] = recalls
        # A peer that misses the target gets the lowest ef_search within 0.005 of its best recall.
        best_recall = max(recalls.values())
        min_recall = TARGET_RECALL if best_recall >= TARGET_RECALL else best_recall - 0.005
        ef_search = min(int(value) for value, recall in recalls.items() if recall >= min_recall)
        adapter.call("open_database", url, ef_search)
        return ef_search, recalls[str(ef_search)]

    @property
    def _is_slow_scan(self) -> bool:
        return not self.uses_index and self.size > SLOW_SCAN_THRESHOLD

    @property
    def _probe_count(self) -> int:
        """The number of untimed queries for warming up, and for checking the recall of exact search."""
        return 1 if self._is_slow_scan else QUERIES_PER_ROUND

    def _set_index_validity(self, is_valid: bool) -> None:
        for adapter in self.adapters:
            set_index_validity(self.harness.get_url(adapter.name, self.size), is_valid)

    def _measure_recall(self, adapter: AdapterProcess, filter_mode: str, query_count: int | None) -> float:
        recalls = []
        for length in QUERY_LENGTHS:
            queries = self.workload.build_queries(length, filter_mode, with_vectors=True)[:query_count]
            rankings = adapter.rank_tickets("semantic", queries)
            recalls.append(self.workload.compute_recall(self.size, length, filter_mode, rankings))
        return sum(recalls) / len(recalls)

    def _warm_up_buffers(
        self, adapter: AdapterProcess, mode: str, length: str, filter_mode: str, batch: slice
    ) -> None:
        """Load the pages that the queries in `batch` read into the server's buffer cache."""
        queries = self.workload.build_queries(length, filter_mode, with_vectors=True)
        adapter.time_searches(mode, queries[batch])

    def _time_case(self, mode: str, length: str, filter_mode: str) -> dict[str, list[float]]:
        queries = self.workload.build_queries(length, filter_mode, with_vectors=mode == "vector")
        mode = mode.replace("vector", "semantic")
        timings: dict[str, list[float]] = {adapter.name: [] for adapter in self.adapters}
        min_query_count = QUERIES_PER_ROUND * (1 if self._is_slow_scan else 4)
        deadline = time.monotonic() + self.seconds_per_case
        for start in range(0, MAX_TIMED_QUERIES, QUERIES_PER_ROUND):
            if start >= min_query_count and time.monotonic() > deadline:
                break
            batch = slice(start, start + QUERIES_PER_ROUND)
            # Three large indexes exceed the buffer cache, which would favour the most recently read one.
            for adapter in self.adapters if self.uses_index else ():
                self._warm_up_buffers(adapter, mode, length, filter_mode, batch)
            for adapter in rotate_adapters(self.adapters, start // QUERIES_PER_ROUND):
                timings[adapter.name] += adapter.time_searches(mode, queries[batch])
        return timings

    def _measure_throughput(self) -> dict[str, float]:
        """Return hybrid searches per second, including the model. Half of the queries are short."""
        short, long = (
            self.workload.build_queries(length, "unfiltered", with_vectors=False)[:MAX_TIMED_QUERIES]
            for length in QUERY_LENGTHS
        )
        # The length changes after every third query, so that every client gets both lengths.
        queries = [(short, long)[index // 3 % 2][index] for index in range(len(short))]
        rounds: dict[str, list[list[float]]] = {adapter.name: [] for adapter in self.adapters}
        durations = 0, self.seconds_per_case / 4, self.seconds_per_case / 4  # the first opens connections
        for round_index, duration in enumerate(durations):
            for adapter in rotate_adapters(self.adapters, round_index):
                rounds[adapter.name].append(adapter.call("run_load_test", "hybrid", queries, duration))
        return {
            name: sum(count for count, _ in timed) / sum(seconds for _, seconds in timed)
            for name, (_, *timed) in rounds.items()
        }
