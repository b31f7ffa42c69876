"""The embedded server, through the real command."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.postgres import run_sql
from tests.support.samples import wait_until
from ticketsearch import DatabaseError, connect
from ticketsearch.database.embedded import binaries
from ticketsearch.database.embedded.server import EmbeddedServer


@pytest.fixture
def server(tmp_path, monkeypatch):
    home = tmp_path / (" a long, long name" * 6)  # exceeds the socket path limit
    monkeypatch.setenv("TICKETSEARCH_HOME", str(home))
    yield EmbeddedServer(home)
    EmbeddedServer(home).stop()


@pytest.fixture
def installation_root(server, monkeypatch):
    """A private cache, whose downloads are copies of the real installation."""
    source = binaries.get_binary_directory().parent

    def copy_installation(prefix, *_):
        (prefix / "bin").mkdir(parents=True)
        for name in ("postgres", "pg_ctl", "initdb"):
            shutil.copy(source / "bin" / name, prefix / "bin")
        for name in ("lib", "share"):
            (prefix / name).symlink_to(source / name)

    with tempfile.TemporaryDirectory() as root:  # The server's account cannot traverse tmp_path.
        monkeypatch.setattr(binaries, "_get_installation_root", lambda: Path(root))
        monkeypatch.setattr(binaries, "_download_packages", copy_installation)
        yield Path(root)
        server.stop()


def run_command(*arguments):
    process = subprocess.run(
        [sys.executable, "-m", "ticketsearch", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def test_concurrent_start_and_crash_recovery(server):
    with ThreadPoolExecutor() as pool:
        [url] = set(pool.map(lambda _: run_command("db", "url"), range(3)))
    assert run_sql(url, "SHOW listen_addresses") == [("",)]
    assert server.directory.stat().st_mode & 0o077 == 0
    run_sql(url, "INSERT INTO ticketsearch.tickets (id, title, status) VALUES ('1', 'kept', 'open')")

    pid_file = server.data_directory / "postmaster.pid"
    os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)
    wait_until(lambda: not server.is_running())
    assert '"kept"' in run_command("export")

    # After a reboot, the stale PID may belong to any other process.
    lines = pid_file.read_text().splitlines()
    run_command("db", "stop")
    assert not server.is_running()
    pid_file.write_text("\n".join(["1", *lines[1:]]) + "\n")
    assert '"kept"' in run_command("export")


def test_binaries_are_restored_and_updated(server, installation_root, run_cli):
    def get_prefix_name():
        [(directory,)] = run_sql(server.get_url(), "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
        return Path(directory).parent.name

    engine = connect()
    run_sql(
        server.get_url(),
        "INSERT INTO ticketsearch.tickets (id, title, status) VALUES ('1', 'kept', 'solved')",
    )
    shutil.rmtree(installation_root / (first_name := get_prefix_name()))
    assert "kept" in run_cli("search", "kept", "--mode", "keyword").out

    # pgvector has a newer version, and the last check for updates was long ago.
    select_version = "SELECT extversion FROM pg_extension WHERE extname = 'vector'"
    [(version,)] = run_sql(server.get_url(), select_version)
    (extension_directory := installation_root / "extension").mkdir()
    (extension_directory / "vector.control").write_text("default_version = '9.0.0'")
    (extension_directory / f"vector--{version}--9.0.0.sql").touch()
    run_sql(server.get_url(), f"ALTER SYSTEM SET extension_control_path = '{installation_root}:$system'")
    server.stop()
    os.utime(installation_root / first_name / binaries.MARKER_FILE, (1, 1))
    server.start()
    assert get_prefix_name() != first_name
    assert run_sql(server.get_url(), select_version) == [("9.0.0",)]
    assert "at least" in run_cli("db", "update-server", "--major", "17").err

    # A running process must not start an empty database in place of a moved one.
    moved_home = server.home.rename(server.home.with_name("moved"))
    try:
        engine.dispose()
        with pytest.raises(DatabaseError, match="no longer in"):
            engine.connect()
        assert not server.home.exists()
    finally:
        moved_home.rename(server.home)


def test_unwritable_home_suggests_compose(run_cli, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TICKETSEARCH_HOME", str(tmp_path / "file" / "home"))
    result = run_cli("export")
    assert result.code == 1 and "docker-compose.yml" in result.err and result.err.count("\n") == 1
