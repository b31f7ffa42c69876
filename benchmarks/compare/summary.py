"""One table of the main results: each library's time, the ratio to the faster peer, and ranking quality."""

from collections.abc import Iterator
from itertools import product
from statistics import median
from typing import NamedTuple

from benchmarks.common import format_table
from benchmarks.compare.harness import LIBRARIES, PEER_REQUIREMENTS, PROJECT
from benchmarks.compare.report import LIBRARY_LABELS, METHOD_LABELS, Report, format_number
from benchmarks.compare.workload import FILTER_MODES

type ByLibrary = dict[str, float]


class Row(NamedTuple):
    label: str
    seconds: ByLibrary
    measure: str
    quality: ByLibrary  # empty if that part has not been run


def format_summary(report: Report) -> str:
    """Return the table, with a row for each result that `report` has."""
    rows = [
        (
            row.label,
            *(_format_duration(row.seconds[library]) for library in LIBRARIES),
            f"{min(row.seconds[peer] for peer in PEER_REQUIREMENTS) / row.seconds[PROJECT]:.2f}",
            f"{row.measure} {' / '.join(f'{row.quality[name]:.3f}' for name in LIBRARIES)}"
            if row.quality
            else "",
        )
        for row in (*_iterate_mail_rows(report), *_iterate_import_rows(report), *_iterate_search_rows(report))
    ]
    return format_table(("Work", *LIBRARY_LABELS.values(), "Ratio", "Quality, in the same order"), rows)


def _iterate_mail_rows(report: Report) -> Iterator[Row]:
    if result := report.results["mails"]:
        label = f"Import of {result['size']:,} mails and forms, until fully embedded"
        quality = result["useful_first"]
        command_seconds = result["seconds"] | {PROJECT: result["command_seconds"]}
        medians = {library: median(seconds) for library, seconds in result["times"].items()}
        yield Row(label, result["seconds"], "useful first", quality["all"])
        yield Row("The same through the command", command_seconds, "useful first", quality["all"])
        yield Row("A pasted mail to hits, hybrid", medians, "useful first", quality["mails"])


def _iterate_import_rows(report: Report) -> Iterator[Row]:
    if result := report.results["import-text"]:
        size = result["total_size"]
        projected = {
            library: seconds * size / result["size"] for library, seconds in result["seconds"].items()
        }
        quality = report.results[f"quality-{size}"]
        yield Row(
            f"`import` of {size:,} tickets, until findable (peers projected from {result['size']:,})",
            projected | {PROJECT: result["command_seconds"]},
            "nDCG@10, ours by keywords alone,",
            quality and quality | {PROJECT: quality["keyword"]},
        )
    if result := report.results["import-vectors"]:
        seconds = result["seconds"] | {PROJECT: result["command_seconds"]}
        yield Row(f"`import` of {result['size']:,} tickets with vectors", seconds, "", {})


def _iterate_search_rows(report: Report) -> Iterator[Row]:
    for size in report.get_sizes("hnsw"):
        medians = report.compute_medians("hnsw", size, "hybrid short unfiltered")
        quality = report.results[f"quality-{size}"]
        yield Row(f"A short text to hits, hybrid, HNSW, {size:,} tickets", medians, "nDCG@10", quality)
    for method, method_label in reversed(METHOD_LABELS.items()):
        for size, filter_mode in product(report.get_sizes(method), FILTER_MODES):
            yield Row(
                f"Vector given, {method_label}, {size:,} tickets, {filter_mode}",
                report.compute_medians(method, size, f"vector short {filter_mode}"),
                "recall@10",
                report.get_search_results(method, size)["recall"][filter_mode],
            )


def _format_duration(seconds: float) -> str:
    return f"{format_number(seconds)} s" if seconds >= 1 else f"{format_number(seconds * 1e3)} ms"
