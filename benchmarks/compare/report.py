"""Format the stored results as Markdown tables. Ratios are relative to the faster peer in the same run."""

from collections.abc import Iterator
from itertools import product
from statistics import median
from typing import Any

import numpy as np

from benchmarks.common import ResultStore, format_table
from benchmarks.compare.harness import LIBRARIES, PEER_REQUIREMENTS, PROJECT
from benchmarks.compare.searches import CASES
from benchmarks.compare.workload import FILTER_MODES

LIBRARY_LABELS = {PROJECT: "ticketsearch", "langchain": "LangChain", "haystack": "Haystack"}
METHOD_LABELS = {"exact": "exact", "hnsw": "HNSW"}


class Report:
    """A view of a ResultStore. `method` is a key of METHOD_LABELS throughout."""

    def __init__(self, results: ResultStore) -> None:
        self.results = results

    def format_tables(self) -> dict[str, str]:
        """Return every table, by its title."""
        return {
            "Ratios": self._format_ratios(),
            **{f"Times, {label}": self._format_times(method) for method, label in METHOD_LABELS.items()},
            "Recall": self._format_recall(),
            "Agreement with exact search": self._format_agreement(),
            "Throughput": self._format_throughput(),
            "Import": self._format_imports(),
            "Growth": self._format_growth(),
            "Building": self._format_build_costs(),
        }

    def get_sizes(self, method: str) -> list[int]:
        """Return the collection sizes that have search results for `method`, in ascending order."""
        return self.find_sizes(f"searches-{method}")

    def compute_medians(self, method: str, size: int, case: str) -> dict[str, float]:
        """Return each library's median seconds for `case`, such as "hybrid long filtered"."""
        timings = self.get_search_results(method, size)["times"][case]
        return {library: median(seconds) for library, seconds in timings.items()}

    def get_search_results(self, method: str, size: int) -> Any:
        """Return what `SearchBenchmark.run` stored."""
        return self.results[f"searches-{method}-{size}"]

    def find_sizes(self, key_prefix: str) -> list[int]:
        """Return the sizes that have a result under `key_prefix`, in ascending order."""
        paths = self.results.directory.glob(f"{key_prefix}-*.json")
        return sorted(int(path.stem.rpartition("-")[2]) for path in paths)

    def _iterate_runs(self) -> Iterator[tuple[str, int]]:
        return ((method, size) for method in METHOD_LABELS for size in self.get_sizes(method))

    def _format_ratio(self, method: str, size: int, case: str) -> str:
        medians = self.compute_medians(method, size, case)
        return f"{min(medians[peer] for peer in PEER_REQUIREMENTS) / medians[PROJECT]:.1f}"

    def _format_ratios(self) -> str:
        rows = [
            (
                f"{size:,}, {METHOD_LABELS[method]}",
                *(
                    " / ".join(
                        self._format_ratio(method, size, f"{mode} {length} {filter_mode}")
                        for filter_mode in FILTER_MODES
                    )
                    for mode, length in CASES
                ),
            )
            for method, size in self._iterate_runs()
        ]
        return format_table(("Tickets", *(_format_case(*case) for case in CASES)), rows)

    def _format_times(self, method: str) -> str:
        """Each cell has the median in milliseconds, and the 95th percentile in parentheses."""
        rows = []
        for size, (mode, length) in product(self.get_sizes(method), CASES):
            timings = self.get_search_results(method, size)["times"]
            samples = (
                timings[f"{mode} {length} {filter_mode}"][library]
                for filter_mode, library in product(FILTER_MODES, LIBRARIES)
            )
            cells = (
                f"{_format_ms(median(sample))} ({_format_ms(np.percentile(sample, 95))})"
                for sample in samples
            )
            rows.append((f"{size:,}" if mode == "vector" else "", _format_case(mode, length), *cells))
            if mode == "vector" and method == "exact" and (numpy_seconds := self.results[f"numpy-{size}"]):
                padding = [""] * (2 * len(LIBRARIES) - 1)
                rows.append(("", "NumPy in memory", _format_ms(median(numpy_seconds)), *padding))
        labels = LIBRARY_LABELS.values()
        return format_table(("Tickets", "Search", *labels, *(f"{label}, filtered" for label in labels)), rows)

    def _format_recall(self) -> str:
        rows = []
        for size, filter_mode in product(self.get_sizes("hnsw"), FILTER_MODES):
            result = self.get_search_results("hnsw", size)
            recalls, ef_searches = result["recall"][filter_mode], result["ef_search"][filter_mode]
            cells = (
                f"{recalls[library]:.3f}" + (f" ({ef_searches[library]})" if ef_searches[library] else "")
                for library in LIBRARIES
            )
            rows.append((f"{size:,}, {filter_mode}", *cells))
        return format_table(("Recall@10 (`ef_search`)", *LIBRARY_LABELS.values()), rows)

    def _format_agreement(self) -> str:
        by_size = {size: self.results[f"agreement-{size}"] for size in self.find_sizes("agreement")}
        rows = [
            (f"{size:,}", *(f"{overlap:.2f}" for overlap in overlaps.values()))
            for size, overlaps in by_size.items()
        ]
        return format_table(("Tickets", *next(iter(by_size.values()), ())), rows)

    def _format_throughput(self) -> str:
        rows = [
            _format_rate_row(f"{size:,}, {METHOD_LABELS[method]}", rates)
            for method, size in self._iterate_runs()
            if (rates := self.get_search_results(method, size).get("throughput"))
        ]
        return format_table(("Searches per second", *LIBRARY_LABELS.values(), "Ratio"), rows)

    def _format_imports(self) -> str:
        rows = [
            _format_rate_row(
                f"Tickets per second, {label} ({result['size']:,} tickets)",
                {name: result["size"] / seconds for name, seconds in result["seconds"].items()},
            )
            for source, label in (("text", "from text"), ("vectors", "vectors given"))
            if (result := self.results[f"import-{source}"])
        ]
        peaks = {"searching": self.results["memory"], "importing": self.results["import-text"].get("memory")}
        rows += [
            (f"Peak memory {activity}, MB", *(f"{peak[library] / 1e6:,.0f}" for library in LIBRARIES), "")
            for activity, peak in peaks.items()
            if peak
        ]
        return format_table(("", *LIBRARY_LABELS.values(), "Ratio"), rows)

    def _format_growth(self) -> str:
        rows = [
            (f"{size:,}", *(_format_ms(median(sample)) for sample in self.results[f"growth-{size}"].values()))
            for size in self.find_sizes("growth")
        ]
        header = ("Tickets", "Semantic search, ms", "Hybrid search, ms", "Saving a ticket, ms")
        return format_table(header, rows)

    def _format_build_costs(self) -> str:
        """Times and sizes are per ticket."""
        rows = []
        for size in self.find_sizes(f"database-{PROJECT}"):
            builds = [self.results[f"database-{library}-{size}"] for library in LIBRARIES]
            if not all("build_index" in build for build in builds):
                continue
            load = builds[0]["load"]
            rows.append(
                (
                    f"{size:,}",
                    f"{load['cpu_seconds'] / size * 1e3:.2f}",
                    f"{load['client_memory'] / 1e6:,.0f} + {load['server_memory'] / 1e6:,.0f}",
                    " / ".join(f"{build['build_index']['cpu_seconds'] / size * 1e3:.2f}" for build in builds),
                    *(
                        " / ".join(f"{sum(build[key].values()) / size:,.0f}" for build in builds)
                        for key in ("bytes", "indexed_bytes")
                    ),
                )
            )
        header = (
            "Tickets",
            "ticketsearch import, CPU ms",
            "Its memory, client + server, MB",
            "HNSW build, CPU ms",
            "Bytes",
            "With HNSW",
        )
        return format_table(header, rows)


def _format_case(mode: str, length: str) -> str:
    return "vector given" if mode == "vector" else f"{mode}, {length}"


def _format_rate_row(label: str, rates: dict[str, float]) -> tuple[str, ...]:
    ratio = rates[PROJECT] / max(rates[peer] for peer in PEER_REQUIREMENTS)
    return label, *(format_number(rates[library]) for library in LIBRARIES), f"{ratio:.1f}"


def _format_ms(seconds: float) -> str:
    return format_number(seconds * 1e3)


def format_number(value: float) -> str:
    """Return `value` with about three significant digits."""
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}"
