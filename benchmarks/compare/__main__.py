"""Run ticketsearch, langchain-postgres and pgvector-haystack on one server, and print the result tables."""

from itertools import product

from benchmarks.common import build_parser, log_progress, resolve_path
from benchmarks.compare.databases import prepare_database
from benchmarks.compare.growth import time_growth
from benchmarks.compare.harness import LIBRARIES, PROJECT, Harness
from benchmarks.compare.imports import time_text_import, time_vector_import
from benchmarks.compare.mails import measure_mails
from benchmarks.compare.report import Report
from benchmarks.compare.searches import SearchBenchmark, measure_agreement, warm_up_models
from benchmarks.compare.summary import format_summary
from benchmarks.compare.workload import FILTER_MODES, Workload
lazy from benchmarks.compare.plot import save_plot

DATABASE_PARTS = ("hnsw", "exact", "quality", "agreement", "growth")  # they search the prepared databases
PARTS = (*DATABASE_PARTS, "mails", "vectors", "text")
MIN_INDEXED_SIZE = 10_000  # smaller collections do not need HNSW


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--mails", type=resolve_path, help="a directory as for benchmarks.usefulness")
    parser.add_argument("--quick", action="store_true", help="no synthetic tickets, and fewer searches")
    parser.add_argument("--sizes", type=int, nargs="+", help="numbers of tickets")
    parser.add_argument("--only", choices=PARTS, nargs="*", default=PARTS, help="run only these parts")
    parser.add_argument("--prepare", action="store_true", help="build the databases, and measure nothing")
    arguments = parser.parse_args()

    harness = Harness(arguments.data, arguments.work)
    real_size = len(harness.collection.real_tickets)
    sizes = arguments.sizes or [1000, real_size, *([] if arguments.quick else [100_000, 1_000_000])]
    indexed_sizes = [size for size in sizes if size >= MIN_INDEXED_SIZE]
    if set(arguments.only) & set(DATABASE_PARTS):
        for size, library in product(sizes, LIBRARIES):
            prepare_database(harness, library, size)
    workload = Workload(harness.collection)
    with harness.start_adapters(LIBRARIES) as adapters:
        benchmarks = [
            SearchBenchmark(harness, workload, adapters, size, method == "hnsw", 1 if arguments.quick else 6)
            for method, size in product(("hnsw", "exact"), sizes)
            if method in arguments.only and (method == "exact" or size in indexed_sizes)
        ]
        if arguments.prepare:
            for benchmark, adapter, filter_mode in product(benchmarks, adapters, FILTER_MODES):
                if benchmark.uses_index:
                    benchmark.configure_adapter(adapter, filter_mode)
            return
        if benchmarks:
            warm_up_models(harness, workload, adapters)
            harness.results["memory"] = {
                adapter.name: adapter.call("get_peak_memory") for adapter in adapters
            }
        for benchmark in benchmarks:
            benchmark.run()
            if not benchmark.uses_index:
                harness.results[f"numpy-{benchmark.size}"] = workload.time_numpy_search(benchmark.size)
        for size in sizes if "quality" in arguments.only else ():
            if size >= real_size:  # a smaller collection lacks the relevant tickets
                SearchBenchmark(harness, workload, adapters, size, True, 0).measure_quality()
        if "agreement" in arguments.only:
            for size in indexed_sizes:
                measure_agreement(harness, workload, adapters[LIBRARIES.index(PROJECT)], size)
        if "mails" in arguments.only and arguments.mails:
            measure_mails(harness, adapters, arguments.mails)
        if "vectors" in arguments.only:
            time_vector_import(harness, adapters, min(real_size, 3000 if arguments.quick else 10_000))
        if "text" in arguments.only:
            time_text_import(harness, adapters, min(real_size, 200 if arguments.quick else 400))
    if "growth" in arguments.only and indexed_sizes:
        time_growth(harness, workload, indexed_sizes)

    report = Report(harness.results)
    tables = report.format_tables() | {"Summary": format_summary(report)}
    print("\n\n".join(f"## {title}\n\n{table}" for title, table in tables.items()))
    if report.get_sizes("exact"):
        save_plot(report, plot_path := arguments.work / "benchmarks.png")
        log_progress(f"Saved the plot to {plot_path}")


if __name__ == "__main__":
    main()
