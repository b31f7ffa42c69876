"""Runs the converter in a subprocess, which keeps PyTorch's memory and output out of the caller."""

import os
import sys
from functools import partial
from pathlib import Path
lazy import subprocess

from ticketsearch.encoders.base import MAX_RERANKER_TOKENS, MAX_TOKENS
from ticketsearch.encoders.cache import get_entry_directory, get_or_build
from ticketsearch.encoders.manifest import MANIFEST_FILE, ConversionTarget, ModelManifest
from ticketsearch.encoders.openvino.runtime import get_platform_fingerprint
from ticketsearch.errors import ModelError

# The converter writes a ModelError's message to this file instead of a manifest.
ERROR_FILE = "error.txt"


def get_converted_model(
    name: str, target: ConversionTarget, revision: str | None = None
) -> tuple[Path, ModelManifest]:
    """Return the cache entry of a sentence-transformers model, downloading and converting it on a miss.

    Without `revision`, it is the commit that was the latest when this machine first converted the model.
    """
    key_parts = _build_key_parts(target)
    if revision and not ((entry := find_converted_model(name, target)) and entry[1].revision == revision):
        key_parts.append(revision)
    return get_or_build(name, key_parts, partial(_run_converter, name, target, revision))


def find_converted_model(name: str, target: ConversionTarget) -> tuple[Path, ModelManifest] | None:
    """Return what `get_converted_model` would without a revision, or None if it would have to convert."""
    directory = get_entry_directory(name, _build_key_parts(target))
    return (directory, ModelManifest.read(directory)) if (directory / MANIFEST_FILE).exists() else None


def _build_key_parts(target: ConversionTarget) -> list[object]:
    return [target, MAX_RERANKER_TOKENS if target == "reranker" else MAX_TOKENS, get_platform_fingerprint()]


def _run_converter(
    name: str, target: ConversionTarget, revision: str | None, directory: Path
) -> ModelManifest:
    module = "ticketsearch.encoders.openvino.convert"
    # The converter exits when this pipe closes, which happens even if this process is killed.
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor), os.fdopen(write_descriptor, "w"):
        process = subprocess.run(
            [sys.executable, "-P", "-m", module, name, target, revision or "", str(directory)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            stdin=read_descriptor,
            capture_output=True,
            check=False,
        )
    if (directory / MANIFEST_FILE).exists():
        return ModelManifest.read(directory)
    if (directory / ERROR_FILE).exists():
        raise ModelError((directory / ERROR_FILE).read_text("utf-8"))
    if process.returncode < 0:
        cause = f"killed by signal {-process.returncode}, possibly out of memory"
    else:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise ModelError(f"The conversion of the model {name} failed: {cause[:300]}.")
