"""Time imports of a JSON Lines file: through each library's Python interface, and through the command."""

import json
from collections.abc import Iterable
from pathlib import Path

from benchmarks.common import build_command_environment, log_progress, measure_seconds, run_command
from benchmarks.compare.harness import ADAPTER_ENVIRONMENT, PROJECT, AdapterProcess, Harness
from benchmarks.dataset import Record

WARM_UP_TICKET_COUNT = 8


def time_library_imports(harness: Harness, adapters: list[AdapterProcess], path: Path) -> dict[str, float]:
    """Return each library's seconds to import `path` into its scratch database, with its model loaded."""
    seconds = {}
    for adapter in adapters:
        harness.open_scratch_database(adapter)
        adapter.call("warm_up_import", harness.collection.real_tickets[:WARM_UP_TICKET_COUNT])
        harness.open_scratch_database(adapter)
        seconds[adapter.name] = adapter.call("time_import", str(path))
    return seconds


def time_import_command(harness: Harness, path: Path, *options: str) -> float:
    """Return the seconds of the whole process `ticketsearch import` for `path`, on an empty database."""
    url = harness.recreate_database(PROJECT, "command")
    environment = build_command_environment(harness.work_directory, database_url=url) | ADAPTER_ENVIRONMENT
    run_command(["db", "upgrade"], environment)
    warm_up_path = write_tickets(harness, "warm-up", harness.collection.real_tickets[:1])
    run_command(["import", "--dry-run", str(warm_up_path)], environment)  # caches the bytecode
    return measure_seconds(lambda: run_command(["import", *options, str(path)], environment))


def time_vector_import(harness: Harness, adapters: list[AdapterProcess], size: int) -> None:
    """Store the seconds to import `size` real tickets with their vectors."""
    log_progress(f"Importing {size:,} tickets with vectors")
    records = (
        ticket | {"vector": [float(str(component)) for component in vector]}  # float32's shortest digits
        for tickets, vectors in harness.collection.iterate_batches(size)
        for ticket, vector in zip(tickets, vectors, strict=True)
    )
    path = write_tickets(harness, "vectors", records)
    harness.results["import-vectors"] = {
        "size": size,
        "seconds": time_library_imports(harness, adapters, path),
        "command_seconds": time_import_command(harness, path),
    }


def time_text_import(harness: Harness, adapters: list[AdapterProcess], sample_size: int) -> None:
    """Store the seconds to embed `sample_size` real tickets, and until keywords find all real tickets."""
    log_progress(f"Importing {sample_size:,} tickets from text, and all without embedding")
    collection = harness.collection
    sample = (ticket for tickets, _ in collection.iterate_batches(sample_size) for ticket in tickets)
    harness.results["import-text"] = {
        "size": sample_size,
        "seconds": time_library_imports(harness, adapters, write_tickets(harness, "sample", sample)),
        "memory": {adapter.name: adapter.call("get_peak_memory") for adapter in adapters},
        "total_size": len(collection.real_tickets),
        # A default import does exactly this, and then embeds.
        "command_seconds": time_import_command(
            harness, collection.data_directory / "tickets.jsonl", "--defer"
        ),
    }


def write_tickets(harness: Harness, name: str, tickets: Iterable[Record]) -> Path:
    """Write `tickets` to `name`.jsonl in the work directory, and return its path."""
    path = harness.work_directory / f"{name}.jsonl"
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(ticket, ensure_ascii=False) + "\n" for ticket in tickets)
    return path
