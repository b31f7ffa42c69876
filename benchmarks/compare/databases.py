"""Load and index the databases that persist between runs, and record the cost of doing so."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from benchmarks.common import execute_statements, get_cpu_seconds, get_memory_bytes, log_progress
from benchmarks.compare.harness import Harness

MAINTENANCE_WORK_MEM = "3GB"  # fits every library's HNSW graph of a million vectors


def prepare_database(harness: Harness, library: str, size: int) -> None:
    """Load `size` tickets for `library` and build its index, skipping steps that an earlier run completed."""
    key, url = f"database-{library}-{size}", harness.get_url(library, size)
    if not (result := harness.results[key]):
        log_progress(f"Loading {size:,} tickets for {library}")
        harness.recreate_database(library, size)
        result["load"] = _measure_step(harness, library, size, "load_collection", url, size)
        execute_statements(url, "VACUUM ANALYZE")
        result["bytes"] = _fetch_relation_sizes(url)
        harness.results[key] = result
    if "build_index" not in result:
        log_progress(f"Building HNSW over {size:,} tickets for {library}")
        # Serial builds for every library, since parallel builds can overflow before pgvector 0.8.2.
        execute_statements(
            url,
            f"ALTER DATABASE {library}_{size} SET max_parallel_maintenance_workers = 0",
            f"ALTER DATABASE {library}_{size} SET maintenance_work_mem = '{MAINTENANCE_WORK_MEM}'",
        )
        result["build_index"] = _measure_step(harness, library, size, "build_index", url)
        execute_statements(url, "ANALYZE")
        result["indexed_bytes"] = _fetch_relation_sizes(url)
        harness.results[key] = result


def set_index_validity(url: str, is_valid: bool) -> None:
    """Set `indisvalid` of the HNSW indexes, so that one database serves exact and indexed runs."""
    execute_statements(
        url,
        f"UPDATE pg_index SET indisvalid = {is_valid} FROM pg_class, pg_am WHERE indexrelid = pg_class.oid"
        f" AND relam = pg_am.oid AND amname = 'hnsw' AND indisvalid <> {is_valid}",
    )


def _measure_step(
    harness: Harness, library: str, size: int, method: str, *arguments: Any
) -> dict[str, float]:
    """Call `method` in a new adapter process, and return its CPU time, which system load does not distort."""
    with harness.start_adapters([library]) as [adapter]:
        adapter.call("get_peak_memory")  # blocks until the adapter has finished its imports
        startup_seconds = get_cpu_seconds(adapter.process.pid)
        with _monitor_backends(harness, f"{library}_{size}") as usage:
            adapter.call(method, *arguments)
        client_seconds = get_cpu_seconds(adapter.process.pid) - startup_seconds
        return {
            "cpu_seconds": client_seconds + sum(seconds for seconds, _ in usage.values()),
            "client_memory": adapter.call("get_peak_memory"),
            "server_memory": max((memory for _, memory in usage.values()), default=0),
        }


@contextmanager
def _monitor_backends(harness: Harness, database: str) -> Iterator[dict[int, tuple[float, int]]]:
    """Yield the CPU seconds and the peak private memory of each backend of `database`, by process id."""
    usage: dict[int, tuple[float, int]] = {}
    stop_event = threading.Event()

    def poll_backends() -> None:
        statement = "SELECT pid FROM pg_stat_activity WHERE datname = %s"
        with psycopg.connect(harness.server.get_url("postgres"), autocommit=True) as connection:
            is_last_poll = False
            while not is_last_poll:
                is_last_poll = stop_event.wait(0.2)
                for (pid,) in connection.execute(statement, [database]):
                    with suppress(OSError):  # the backend has exited
                        peak_memory = max(get_memory_bytes("RssAnon", pid), usage.get(pid, (0, 0))[1])
                        usage[pid] = get_cpu_seconds(pid), peak_memory

    thread = threading.Thread(target=poll_backends)
    thread.start()
    try:
        yield usage
    finally:
        stop_event.set()
        thread.join()


def _fetch_relation_sizes(url: str) -> dict[str, int]:
    """Return the bytes of each table, including TOAST, and of each index."""
    with psycopg.connect(url) as connection:
        return dict(
            connection.execute(
                "SELECT relname, pg_table_size(relid) FROM pg_stat_user_tables UNION ALL"
                " SELECT indexrelname, pg_relation_size(indexrelid) FROM pg_stat_user_indexes"
            ).fetchall()
        )
