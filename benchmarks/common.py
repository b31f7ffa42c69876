"""Shared by all benchmarks: argument parsing, scratch databases, result storage and measurement.

The peer libraries' environments import this module, so it imports ticketsearch lazily.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

lazy import psycopg

lazy from ticketsearch.database.embedded.server import EmbeddedServer
lazy from ticketsearch.settings import get_cache_directory

REPOSITORY_ROOT = Path(__file__).parents[1]
TICKETSEARCH_COMMAND = (sys.executable, "-m", "ticketsearch")


def build_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the `data` argument and the `--work` option."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=resolve_path, help="a directory with tickets.jsonl and queries.jsonl")
    parser.add_argument(
        "--work",
        type=resolve_path,
        default=get_cache_directory() / "benchmarks",
        help="the directory for databases and results",
    )
    return parser


def log_progress(message: str) -> None:
    """Print `message` with a timestamp to standard error."""
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


class ResultStore:
    """One JSON file per key, so that each part of a run can be repeated alone. A missing key reads as {}."""

    def __init__(self, work_directory: Path) -> None:
        self.directory = work_directory / "results"
        self.directory.mkdir(parents=True, exist_ok=True)

    def __getitem__(self, key: str) -> Any:
        path = self.directory / f"{key}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def __setitem__(self, key: str, value: Any) -> None:
        (self.directory / f"{key}.json").write_text(json.dumps(value))


def start_server(work_directory: Path) -> EmbeddedServer:
    """Start the benchmarks' own embedded server under `work_directory`, unless it is running."""
    server = EmbeddedServer(work_directory / "home")
    server.start()
    return server


def execute_statements(url: str, *statements: str) -> None:
    """Execute `statements` in autocommit mode on the database at `url`."""
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement.encode())


def recreate_database(work_directory: Path, name: str) -> str:
    """Drop and create the database `name` on the benchmarks' server, and return its URL."""
    server = start_server(work_directory)
    execute_statements(
        server.get_url("postgres"), f"DROP DATABASE IF EXISTS {name} WITH (FORCE)", f"CREATE DATABASE {name}"
    )
    return server.get_url(name)


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of one call of `function`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def build_command_environment(work_directory: Path, **settings: str) -> dict[str, str]:
    """Return an environment with TICKETSEARCH_`settings`, that caches bytecode as an installation does."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return (
        inherited
        | {"PYTHONPYCACHEPREFIX": str(work_directory / "bytecode"), "PYTHONPATH": str(REPOSITORY_ROOT)}
        | {f"TICKETSEARCH_{name.upper()}": value for name, value in settings.items()}
    )


def run_command(arguments: Sequence[str], environment: dict[str, str]) -> None:
    """Run `ticketsearch` with `arguments`, discarding its output. Exits with its message if it fails."""
    process = subprocess.run(
        [*TICKETSEARCH_COMMAND, *arguments],
        env=environment | {"PYTHONSAFEPATH": "1"},  # PYTHONPATH selects the checkout
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if process.returncode:
        raise SystemExit(f"`ticketsearch {arguments[0]}` exited with {process.returncode}: {process.stderr}")


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    lines = (f"| {' | '.join(map(str, row))} |" for row in rows)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def get_fastest_model_options() -> dict[str, Any]:
    """Return sentence-transformers options: float32, unless the CPU has bfloat16 instructions."""
    return {} if "_bf16" in Path("/proc/cpuinfo").read_text() else {"model_kwargs": {"dtype": "float32"}}


def get_cpu_seconds(pid: int) -> float:
    """Return the user and system CPU time of process `pid`."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def get_memory_bytes(field: str, pid: int | str = "self") -> int:
    """Return `field` of /proc/PID/status: VmHWM for peak memory, RssAnon for current private memory."""
    match = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 if match else 0


def resolve_path(path: str) -> Path:
    """Return the absolute form of a path argument."""
    return Path(path).resolve()
