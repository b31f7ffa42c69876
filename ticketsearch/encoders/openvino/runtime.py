"""OpenVINO's per-process state.

OpenVINO's threads do not survive a fork, and a child that inherits its state hangs. All state is
therefore released before a fork, and the parent and the child each recreate it on demand.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import openvino as ov

import ticketsearch.encoders.base  # noqa: F401  (disables telemetry)

__all__ = [
    "FLOAT32_CONFIG",
    "ModelBlob",
    "block_forks",
    "get_core",
    "get_platform_fingerprint",
    "has_bfloat16",
    "ov",
]

# By default, OpenVINO computes in 16 bits where the CPU supports it.
FLOAT32_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}

_fork_lock = threading.Lock()
_idle_condition = threading.Condition()
_active_thread_count = 0
_loaded_blobs: set[ModelBlob] = set()


@cache
def get_core() -> ov.Core:
    core = ov.Core()
    core.set_property({"FORCE_TBB_TERMINATE": True})
    # With pinning, the threads of several worker processes would all compete for the first cores.
    core.set_property("CPU", {"ENABLE_CPU_PINNING": False})
    return core


def get_platform_fingerprint() -> list[Any]:
    """Return the OpenVINO version and the CPU features that a compiled model depends on."""
    with block_forks():
        properties = [
            get_core().get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
    return [ov.__version__, *properties, np.show_config(mode="dicts")["SIMD Extensions"].get("found")]


def has_bfloat16() -> bool:
    """CPUs with bfloat16 also accumulate int8 products exactly; with AVX2 alone, sums can saturate."""
    with block_forks():
        return "BF16" in get_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class ModelBlob:
    """An exported compiled model, imported on first use."""

    def __init__(self, blob: NDArray[np.uint8], config: dict[str, str]) -> None:
        self._blob, self._config = blob, config  # OpenVINO references the buffer without copying it.
        self._lock = threading.Lock()
        self._model: ov.CompiledModel | None = None

    def load(self) -> ov.CompiledModel:
        """Return the compiled model. Call only inside `block_forks`."""
        with self._lock:
            if self._model is None:
                blob = ov.Tensor(self._blob, shared_memory=True)
                self._model = get_core().import_model(blob, "CPU", self._config)
                _loaded_blobs.add(self)
            return self._model

    def unload(self) -> None:
        self._model = None
        _loaded_blobs.discard(self)


@contextmanager
def block_forks() -> Iterator[int]:
    """Make forks wait until the block exits. Yields the number of other threads inside one. Not reentrant."""
    global _active_thread_count
    with _fork_lock, _idle_condition:
        other_thread_count = _active_thread_count
        _active_thread_count += 1
    try:
        yield other_thread_count
    finally:
        with _idle_condition:
            _active_thread_count -= 1
            _idle_condition.notify()


def _prepare_fork() -> None:
    _fork_lock.acquire()
    with _idle_condition:
        _idle_condition.wait_for(lambda: not _active_thread_count)
    for blob in list(_loaded_blobs):
        blob.unload()
    get_core.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_prepare_fork, after_in_parent=_fork_lock.release, after_in_child=_fork_lock.release
    )
