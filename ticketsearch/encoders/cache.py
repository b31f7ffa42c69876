"""The on-disk cache of converted models. Entries are created atomically."""

import hashlib
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
lazy import shutil
lazy import tempfile

lazy from filelock import FileLock

from ticketsearch.encoders.manifest import MANIFEST_FILE, ModelManifest
from ticketsearch.errors import ModelError
from ticketsearch.settings import get_cache_directory

log = logging.getLogger("ticketsearch")

# Increment when the conversion or its output files change.
FORMAT_VERSION = 3
# A failed download takes seconds, which a ticketing system must not pay on every save.
RETRY_INTERVAL_SECONDS = 30

type Builder = Callable[[Path], ModelManifest]

# Cache entry -> (monotonic time of the next attempt, error message).
_recent_failures: dict[Path, tuple[float, str]] = {}


def get_or_build(name: str, key_parts: list[Any], build: Builder) -> tuple[Path, ModelManifest]:
    """Return the directory and manifest of a model's cache entry, building it on a miss.

    Args:
        name: The model name. For a local model, the sizes and times of its files are part of the key.
        key_parts: Other values that the entry depends on.
        build: Writes the model's files into an empty directory. Concurrent callers run it once.

    Raises:
        ModelError: `build` failed, now or within the last RETRY_INTERVAL_SECONDS.
    """
    directory = get_entry_directory(name, key_parts)
    if not (directory / MANIFEST_FILE).exists():
        retry_time, message = _recent_failures.get(directory, (0, ""))
        if time.monotonic() < retry_time:
            raise ModelError(message)
        directory.parent.mkdir(parents=True, exist_ok=True)
        verb = "Converting" if Path(name).is_absolute() else "Downloading and converting"
        log.info("%s the model %s. This happens once, and can take a few minutes.", verb, name)
        with FileLock(directory.with_suffix(".lock")):
            if not (directory / MANIFEST_FILE).exists():
                _build_entry(directory, build)
    return directory, ModelManifest.read(directory)


def get_entry_directory(name: str, key_parts: list[Any]) -> Path:
    """Return the directory of the entry that `get_or_build` uses, whether or not it exists."""
    key = repr([FORMAT_VERSION, name, key_parts, _stat_model_files(Path(name))])
    return get_cache_directory() / "models" / hashlib.sha256(key.encode()).hexdigest()[:16]


def _build_entry(directory: Path, build: Builder) -> None:
    for stale in [directory, *directory.parent.glob(f"{directory.name}-*")]:
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=f"{directory.name}-") as temporary:
        (staging_directory := Path(temporary) / "model").mkdir()
        try:
            manifest = build(staging_directory)
        except ModelError as error:
            _recent_failures[directory] = time.monotonic() + RETRY_INTERVAL_SECONDS, str(error)
            raise
        manifest.write(staging_directory)
        for path in staging_directory.rglob("*.*"):
            with path.open("r+b") as file:
                os.fsync(file)
        staging_directory.rename(directory)
    if manifest.conversion_error:
        log.warning(
            "The model %s cannot be converted: %s. It runs on sentence-transformers, which is slower.",
            manifest.name,
            manifest.conversion_error,
        )


def _stat_model_files(path: Path) -> list[tuple[str, int, int]]:
    if not path.is_absolute():
        return []
    files = sorted(filter(Path.is_file, [path, *path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]))
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
