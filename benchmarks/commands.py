"""Time one-off commands as whole processes, on the embedded database with the default model and warm caches.

With --baseline, another checkout runs the same commands in this interpreter, interleaved. Each checkout
first imports DATA into a new database, so use a few hundred tickets.
"""

import os
import shutil
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.common import (
    REPOSITORY_ROOT,
    build_command_environment,
    build_parser,
    format_table,
    log_progress,
    measure_seconds,
    resolve_path,
    run_command,
)
from benchmarks.dataset import read_jsonl, read_tickets

ROUND_COUNT = 7


def build_commands(query: str, ticket_id: str) -> dict[str, list[str]]:
    """Return the arguments of each timed command, by its label."""
    return {
        "search": ["search", "--", query],
        "search --mode keyword": ["search", "--mode", "keyword", "--", query],
        "similar": ["similar", "--", ticket_id],
        "db status": ["db", "status"],
        "--help": ["--help"],
    }


def time_commands(data_directory: Path, environments: list[dict[str, str]]) -> dict[str, list[float]]:
    """Return each command's median seconds in each of `environments`. Each round has another query."""
    queries, ticket_id = read_jsonl(data_directory / "queries.jsonl"), read_tickets(data_directory)[0]["id"]
    timings: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in environments])
    for round_index in range(ROUND_COUNT + 1):
        query = queries[round_index * len(queries) // (ROUND_COUNT + 1)]["text"]
        for label, arguments in build_commands(query, ticket_id).items():
            for samples, environment in zip(timings[label], environments, strict=True):
                samples.append(measure_seconds(partial(run_command, arguments, environment)))
    # The first round warms the bytecode and file caches.
    return {label: [median(samples[1:]) for samples in columns] for label, columns in timings.items()}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--baseline", type=resolve_path, help="the root of another checkout")
    arguments = parser.parse_args()
    for name in ("DATABASE_URL", "MODEL"):
        os.environ.pop(f"TICKETSEARCH_{name}", None)
    checkouts = {"current": REPOSITORY_ROOT} | (
        {"baseline": arguments.baseline} if arguments.baseline else {}
    )
    environments = [
        build_command_environment(arguments.work, home=str(arguments.work / f"home-{name}"))
        | {"PYTHONPATH": str(checkout)}
        for name, checkout in checkouts.items()
    ]
    try:
        for environment in environments:
            shutil.rmtree(environment["TICKETSEARCH_HOME"], ignore_errors=True)
            log_progress(f"Importing with {environment['PYTHONPATH']}")
            run_command(["import", str(arguments.data / "tickets.jsonl")], environment)
        medians = time_commands(arguments.data, environments)
    finally:
        for environment in environments:
            run_command(["db", "stop"], environment)
    rows = [
        (f"`{label}`", *(f"{value:.2f} s" for value in seconds), f"{seconds[-1] / seconds[0]:.2f}")
        for label, seconds in medians.items()
    ]
    print(format_table(("Command", *map(str.capitalize, checkouts), "Ratio"), rows))


if __name__ == "__main__":
    main()
