"""The PostgreSQL binaries, downloaded on first use and updated monthly, and the OS account that runs them."""

import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
lazy import pwd

import platformdirs
lazy from filelock import FileLock

from ticketsearch.errors import DatabaseError
from ticketsearch.settings import get_cache_directory

log = logging.getLogger("ticketsearch")

# For new data directories. An existing one keeps its version until `db update-server`.
MAJOR_VERSION = 18
UPDATE_INTERVAL_SECONDS = 30 * 24 * 3600
UPDATE_TIMEOUT_SECONDS = 120

MARKER_FILE = "complete"
UPDATE_CHECK_FILE = "checked"


def build_startup_error(cause: str) -> DatabaseError:
    return DatabaseError(
        f"The embedded PostgreSQL cannot start: {cause.rstrip('.')}. "
        "To use another server (docker-compose.yml starts one), set TICKETSEARCH_DATABASE_URL."
    )


def get_server_account() -> dict[str, Any]:
    """Return the user and group arguments of `subprocess.run` for the server, which cannot run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def get_binary_directory(major_version: int = MAJOR_VERSION) -> Path:
    """Return the directory with postgres, psql and pg_dump, downloading them if they are missing."""
    return (_find_installation(major_version) or _install(major_version, is_update=False)) / "bin"


def update_binaries(major_version: int) -> Path:
    """Install the newest release of `major_version` and pgvector, and return its binary directory.

    Raises:
        DatabaseError: The download failed.
    """
    return _install(major_version, is_update=True) / "bin"


def update_binaries_if_due(major_version: int) -> None:
    """Call `update_binaries` at most once in UPDATE_INTERVAL_SECONDS. A failure is only logged."""
    if not (prefix := _find_installation(major_version)):
        return
    check_file = prefix / UPDATE_CHECK_FILE
    last_check_time = (check_file if check_file.exists() else prefix / MARKER_FILE).stat().st_mtime
    if time.time() - last_check_time > UPDATE_INTERVAL_SECONDS:
        try:
            check_file.touch()
            _install(major_version, is_update=True, timeout_seconds=UPDATE_TIMEOUT_SECONDS)
        except DatabaseError, OSError, subprocess.TimeoutExpired:
            log.warning("PostgreSQL could not be updated; `ticketsearch db update-server` tries again.")


def get_installation_time(prefix: Path) -> float | None:
    """Return when the installation at `prefix` was completed, or None if essential files are missing."""
    required_files = (MARKER_FILE, "bin/postgres", "bin/pg_ctl", "share/extension/vector.control")
    is_complete = all((prefix / name).exists() for name in required_files) and any(
        (prefix / "lib" / name).exists() for name in ("vector.so", "vector.dylib")
    )
    return (prefix / MARKER_FILE).stat().st_mtime if is_complete else None


def _get_installation_root() -> Path:
    # The server's account cannot read root's user cache.
    return platformdirs.site_cache_path("ticketsearch") if get_server_account() else get_cache_directory()


def _list_prefixes(major_version: int) -> list[Path]:
    """Return the installation directories, newest first. An update has a timestamp suffix."""
    return sorted(_get_installation_root().glob(f"postgresql-{major_version}*"), reverse=True)


def _find_installation(major_version: int) -> Path | None:
    return next(filter(get_installation_time, _list_prefixes(major_version)), None)


def _install(major_version: int, *, is_update: bool, timeout_seconds: float | None = None) -> Path:
    """An update gets a new directory, because running servers still read the current one."""
    root = _get_installation_root()
    root.mkdir(parents=True, exist_ok=True)
    if get_server_account():
        root.chmod(0o755)
    with FileLock(root / "postgresql.lock"):
        current_prefix = _find_installation(major_version)
        if current_prefix and not is_update:
            return current_prefix
        for obsolete_prefix in set(_list_prefixes(major_version)) - {current_prefix}:
            shutil.rmtree(obsolete_prefix, ignore_errors=True)
        prefix = root / f"postgresql-{major_version}{f'-{time.time_ns()}' if current_prefix else ''}"
        verb = "Checking for updates to" if current_prefix else "Downloading"
        log.info("%s PostgreSQL %d and pgvector from conda-forge.", verb, major_version)
        _download_packages(prefix, current_prefix or prefix, major_version, timeout_seconds)
        if current_prefix and not prefix.exists():
            return current_prefix
        (prefix / MARKER_FILE).touch()
        return prefix


def _download_packages(
    prefix: Path, current_prefix: Path, major_version: int, timeout_seconds: float | None
) -> None:
    # A subprocess isolates the umask and the event loop from the caller's.
    script = Path(__file__).with_name("download.py")
    specs = f"postgresql {major_version}.*", "pgvector >=0.8"
    process = subprocess.run(
        [sys.executable, "-P", script, prefix, current_prefix, *specs],
        capture_output=True,
        text=True,
        umask=0o022,
        timeout=timeout_seconds,
    )
    if process.returncode:
        raise build_startup_error(
            f"version {major_version} could not be downloaded ({find_error_line(process.stderr)})"
        )


def find_error_line(output: str) -> str:
    """Return the last error line of a program's output, or else its last line."""
    lines = output.strip().splitlines() or ["no message"]
    error_lines = [line for line in lines if any(word in line for word in ("FATAL", "PANIC", "rror:"))]
    return (error_lines or lines)[-1].strip()[:300]
