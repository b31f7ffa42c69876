"""The embedded PostgreSQL server: a per-user daemon that listens only on a Unix socket."""

import hashlib
import logging
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote
lazy import fcntl
lazy import tempfile

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo
lazy from filelock import FileLock

from ticketsearch.database.embedded.binaries import (
    MAJOR_VERSION,
    build_startup_error,
    find_error_line,
    get_binary_directory,
    get_installation_time,
    get_server_account,
    update_binaries,
    update_binaries_if_due,
)
from ticketsearch.errors import DatabaseError, InputError

log = logging.getLogger("ticketsearch")

PORT = 5432  # only names the socket file
MAX_SOCKET_DIRECTORY_BYTES = 80  # a socket's path holds 107 bytes on Linux, 103 on macOS
TIMEOUT_SECONDS = 300  # enough for crash recovery

_SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_directories": ".",
    "timezone": "UTC",
    "jit": "off",
    "random_page_cost": 1.1,
    "max_wal_size": "2GB",
    "work_mem": "16MB",
    # Statements, their parameters and error messages contain ticket text, which must not be logged.
    "log_min_messages": "log",  # for this setting, LOG ranks above ERROR
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}
_OUTDATED_EXTENSION = (
    "SELECT FROM pg_available_extensions WHERE name = 'vector' AND installed_version <> default_version"
)


class EmbeddedServer:
    """The server whose data directory, log and lock file are under `home`."""

    def __init__(self, home: Path) -> None:
        if os.name != "posix":
            raise build_startup_error("it needs Linux or macOS")
        self.home = home
        self.directory = home / "postgresql"
        self.data_directory = self.directory / "data"
        self.log_path = home / "postgresql.log"
        self._directory_inode: int | None = None

    def get_url(self, database: str = "ticketsearch") -> str:
        """Return the libpq URI of `database`."""
        return (
            f"postgresql://postgres@/{database}?host={quote(str(self._get_socket_directory()))}&port={PORT}"
        )

    def is_running(self) -> bool:
        probe = make_conninfo(self.get_url("postgres"), connect_timeout=5)
        return pq.PGconn.ping(probe.encode()) == pq.Ping.OK

    def start(self) -> None:
        """Start the server unless it is running. The first start creates the data directory.

        A running server whose binaries have been deleted is restarted on new ones.

        Raises:
            DatabaseError: The download, initdb or the start failed; or `home` has been moved or deleted
                since an earlier call, so that starting would create an empty database.
        """
        try:
            if self._directory_inode not in (None, self._get_directory_inode()):
                raise DatabaseError(
                    f"The embedded database is no longer in {self.home}. "
                    "Move it back, or set TICKETSEARCH_HOME to its new location and restart this process."
                )
            if not self.is_running() or self._has_lost_binaries():
                with self.acquire_lock():
                    if not self.is_running():
                        update_binaries_if_due(self.get_major_version())
                    elif self._has_lost_binaries():
                        self._stop()
                    self._start()
            self._directory_inode = self._get_directory_inode()
        except OSError as error:
            raise build_startup_error(str(error)) from error

    def stop(self) -> bool:
        """Stop the server. Returns whether it was running."""
        if not self.is_running():
            return False
        with self.acquire_lock():
            self._stop()
        return True

    def get_major_version(self) -> int:
        """Return the PostgreSQL version of the data directory, or that for a new one."""
        version_file = self.data_directory / "PG_VERSION"
        return int(version_file.read_text()) if version_file.exists() else MAJOR_VERSION

    def update(self, major_version: int | None = None) -> Path | None:
        """Restart the server on the newest PostgreSQL and pgvector, unless it runs on them already.

        Args:
            major_version: By default MAJOR_VERSION, or the data directory's version if that is newer.

        Returns:
            After a major upgrade, the previous data directory, which is kept as a backup.

        Raises:
            InputError: `major_version` is older than the data directory's.
            DatabaseError: The download or pg_upgrade failed. The data directory is unchanged.
        """
        self.start()
        with self.acquire_lock():
            current_version = self.get_major_version()
            major_version = major_version or max(current_version, MAJOR_VERSION)
            if major_version < current_version:
                raise InputError(
                    f"The major version must be at least {current_version}; got {major_version}."
                )
            if update_binaries(major_version).resolve() == self._get_running_prefix() / "bin":
                return None
            with psycopg.connect(self.get_url("postgres")) as connection:
                has_checksums = connection.execute("SHOW data_checksums").fetchone() == ("on",)
            self._stop()
            try:
                if major_version > current_version:
                    return self._upgrade_data_directory(major_version, has_checksums)
            finally:
                self._start()
        return None

    def restrict_logging(self) -> None:
        """Stop a running server of release 0.1.0 from logging errors, and empty its log."""
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            if connection.execute("SHOW log_min_messages").fetchone() == ("warning",):
                connection.execute("ALTER SYSTEM SET log_min_messages = log")
                connection.execute("SELECT pg_reload_conf()")
                self.log_path.write_bytes(b"")

    def acquire_lock(self) -> FileLock:
        """Return the inter-process lock that serializes starting, stopping and migrating."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.home / "start.lock", mode=0o600)

    def _start(self) -> None:
        self.directory.mkdir(mode=0o700, exist_ok=True)
        if account := get_server_account():
            os.chown(self.directory, account["user"], account["group"])
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with self._open_directory() as descriptor:
            while not self.is_running():
                # Every server process inherits this lock, so acquiring it proves that none remains.
                # The PID file is unreliable after a kill or a reboot.
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise build_startup_error(
                            f"a previous server process is not responding; see {self.log_path}"
                        ) from None
                    time.sleep(0.05)
                    continue
                if not self.data_directory.exists():
                    if not (self.directory / "ready").exists():
                        self._initialize_directory(descriptor, MAJOR_VERSION).rename(self.directory / "ready")
                    (self.directory / "ready").rename(self.data_directory)
                for stale_file in ("postmaster.pid", f".s.PGSQL.{PORT}.lock"):
                    (self.data_directory / stale_file).unlink(missing_ok=True)
                self._run_pg_ctl(descriptor, "start", "--silent")
                self._update_extensions()
                return

    def _stop(self) -> None:
        with self._open_directory() as descriptor:
            self._run_pg_ctl(descriptor, "stop", "--mode=fast")

    def _get_directory_inode(self) -> int | None:
        return self.directory.stat().st_ino if self.directory.exists() else None

    def _get_running_prefix(self) -> Path:
        """PostgreSQL writes its command line to postmaster.opts at each start."""
        return Path(
            os.fsdecode((self.data_directory / "postmaster.opts").read_bytes().partition(b"/bin/postgres")[0])
        )

    def _has_lost_binaries(self) -> bool:
        """A server loads extensions on demand, so it fails once they are deleted or replaced."""
        installation_time = get_installation_time(self._get_running_prefix())
        return (
            not installation_time
            or installation_time > (self.data_directory / "postmaster.opts").stat().st_mtime
        )

    def _update_extensions(self) -> None:
        """Bring pgvector's SQL objects to the version of its library, in every database."""
        try:
            with psycopg.connect(self.get_url("postgres")) as connection:
                databases = connection.execute(
                    "SELECT datname FROM pg_database WHERE NOT datistemplate"
                ).fetchall()
            for (database,) in databases:
                with psycopg.connect(self.get_url(), dbname=database) as connection:
                    if connection.execute(_OUTDATED_EXTENSION).rowcount:
                        connection.execute("ALTER EXTENSION vector UPDATE")
        except psycopg.Error as error:  # The older SQL objects still work, and the next start tries again.
            log.warning("pgvector could not be updated: %s", find_error_line(str(error)))

    def _upgrade_data_directory(self, major_version: int, has_checksums: bool) -> Path:
        """Copy the stopped server's data with pg_upgrade, and return the previous data directory."""
        old_version = self.get_major_version()
        backup_directory = self.directory / f"data-{old_version}-{time.strftime('%Y%m%d%H%M%S')}"
        shutil.rmtree(self.directory / "ready", ignore_errors=True)
        with (
            self._open_directory() as descriptor,
            tempfile.TemporaryDirectory(dir="/tmp") as socket_directory,
        ):
            if account := get_server_account():
                os.chown(socket_directory, account["user"], account["group"])
            checksums = "--data-checksums" if has_checksums else "--no-data-checksums"
            new_directory = self._initialize_directory(descriptor, major_version, checksums)
            base = self._get_accessible_path(descriptor)
            self._run_program(
                descriptor,
                get_binary_directory(major_version) / "pg_upgrade",
                f"--old-bindir={get_binary_directory(old_version)}",
                f"--old-datadir={base / self.data_directory.name}",
                f"--new-datadir={base / new_directory.name}",
                f"--socketdir={socket_directory}",
                "--username=postgres",
                cwd=socket_directory,
            )
        shutil.copyfile(self.data_directory / "postgresql.auto.conf", new_directory / "postgresql.auto.conf")
        # After a kill between these renames, `_start` uses whichever directory is complete.
        new_directory.rename(self.directory / "ready")
        return self.data_directory.rename(backup_directory)

    def _initialize_directory(self, descriptor: int, major_version: int, *extra_options: str) -> Path:
        """Run initdb in a temporary directory, so that a kill leaves no partial data directory."""
        memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
        # Upper limits: PostgreSQL allocates the memory only as the collection grows.
        memory_settings = {
            "shared_buffers": f"{min(memory_mb // 8, 4096)}MB",
            "maintenance_work_mem": f"{min(memory_mb // 8, 4096)}MB",
        }
        settings = [f"--set={name}={value}" for name, value in (_SETTINGS | memory_settings).items()]
        shutil.rmtree(self.directory / "new", ignore_errors=True)
        options = "--username=postgres --auth=trust --encoding=UTF8 --locale=C --locale-provider=builtin"
        self._run_program(
            descriptor,
            get_binary_directory(major_version) / "initdb",
            f"--pgdata={self._get_accessible_path(descriptor) / 'new'}",
            *options.split(),
            "--builtin-locale=C.UTF-8",
            *settings,
            *extra_options,
        )
        return self.directory / "new"

    def _get_accessible_path(self, descriptor: int) -> Path:
        """The inherited descriptor reaches the directory even if the account cannot traverse its parents."""
        descriptor_path = Path(f"/proc/self/fd/{descriptor}")
        return descriptor_path if get_server_account() and descriptor_path.exists() else self.directory

    def _run_pg_ctl(self, descriptor: int, *arguments: str) -> None:
        self._run_program(
            descriptor,
            get_binary_directory(self.get_major_version()) / "pg_ctl",
            f"--pgdata={self._get_accessible_path(descriptor) / self.data_directory.name}",
            f"--timeout={TIMEOUT_SECONDS}",
            *arguments,
        )

    def _run_program(self, descriptor: int, program: Path, *arguments: str, cwd: str = "/") -> None:
        self.log_path.touch(mode=0o600)
        with self.log_path.open("a") as log_file:
            log_offset = log_file.tell()
            process = subprocess.run(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                cwd=cwd,
                env={"PATH": os.defpath, "LC_ALL": "C"},
                pass_fds=[descriptor],
                start_new_session=True,
                **get_server_account(),
            )
        if process.returncode:
            raise build_startup_error(
                find_error_line(self.log_path.read_bytes()[log_offset:].decode(errors="replace"))
            )

    @contextmanager
    def _open_directory(self) -> Iterator[int]:
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _get_socket_directory(self) -> Path:
        """Return the data directory, or a short symlink to it if libpq cannot use its path."""
        path = os.fsencode(self.data_directory)
        if len(path) <= MAX_SOCKET_DIRECTORY_BYTES and b"," not in path:
            return self.data_directory
        link_directory = Path(f"/tmp/ticketsearch-{os.geteuid()}")
        link_directory.mkdir(mode=0o700, exist_ok=True)
        status = link_directory.lstat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise build_startup_error(f"{link_directory} is not private to this user")
        link = link_directory / hashlib.sha256(path).hexdigest()[:16]
        with suppress(FileExistsError):
            link.symlink_to(self.data_directory)
        return link
