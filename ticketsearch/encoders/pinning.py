"""Verification that a model still produces the vectors that a database was filled with."""

import time
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from weakref import WeakKeyDictionary

lazy import numpy as np

from ticketsearch.encoders.base import INPUT_TYPES, PROBE_TEXT, Encoder
from ticketsearch.encoders.hub import has_snapshot
from ticketsearch.encoders.names import parse_pair_name
from ticketsearch.errors import ModelError
lazy from ticketsearch.encoders.loading import find_unpinned_encoder
lazy from ticketsearch.vectors import normalize_vectors

# Two runtimes that each have cosine 0.997 to float32 have at least 0.988 to each other.
MIN_PROBE_COSINE = 0.98
# Enough components to estimate the cosine, and few enough to read with every search.
PROBE_DIMENSIONS = 128
# A server can replace its weights while this process runs.
HOSTED_PROBE_TTL_SECONDS = 300

# Encoder -> (endpoint, monotonic expiry time, probe).
_probes: WeakKeyDictionary[Encoder, tuple[str | None, float, bytes]] = WeakKeyDictionary()


class ModelChangedError(ModelError):
    """A model's output differs from the probe that the database stores."""


@dataclass(frozen=True)
class ModelPin:
    """The identity of a model beyond its name. All fields are None until it first embeds a ticket.

    Attributes:
        revision: The Hugging Face commit.
        endpoint: The base URL of a hosted model.
        probe: The leading components of PROBE_TEXT's query and document vectors, as little-endian float16.
    """

    revision: str | None = None
    endpoint: str | None = None
    probe: bytes | None = None


def compute_pin(encoder: Encoder, *, refresh: bool = False) -> ModelPin:
    """Return the pin of a loaded model. Its probe is cached, unless `refresh` is set.

    Raises:
        ModelError: Inference failed.
    """
    endpoint = encoder.get_endpoint()
    cached_endpoint, expiry_time, probe = _probes.get(encoder, (None, 0, b""))
    if refresh or cached_endpoint != endpoint or time.monotonic() > expiry_time:
        if encoder.is_symmetric:
            vectors = encoder.encode_documents([PROBE_TEXT]).repeat(len(INPUT_TYPES), axis=0)
        else:
            vectors = np.concatenate([encoder.encode([PROBE_TEXT], input_type) for input_type in INPUT_TYPES])
        probe = vectors[:, :PROBE_DIMENSIONS].astype("<f2").tobytes()
        _probes[encoder] = endpoint, time.monotonic() + HOSTED_PROBE_TTL_SECONDS if endpoint else inf, probe
    return ModelPin(encoder.revision, endpoint, probe)


def verify_encoder(encoder: Encoder, dimensions: int | None, pin: ModelPin, *, refresh: bool = False) -> None:
    """Check a loaded model against the stored `dimensions` and probe, where those are known.

    Raises:
        ModelChangedError: The model's output is not comparable with the stored vectors.
        ModelError: Inference failed.
    """
    if dimensions not in (None, encoder.dimensions):
        raise ModelChangedError(
            f"The model {encoder.name} now has {encoder.dimensions} dimensions, "
            f"and the stored vectors {dimensions}."
        )
    if pin.probe is None:
        return
    cosine = _compare_probes(pin.probe, compute_pin(encoder, refresh=refresh).probe)
    if cosine < MIN_PROBE_COSINE:
        _probes.pop(encoder, None)  # The next call notices if a server has been restored.
        raise ModelChangedError(
            f"The model {encoder.name} has changed since the stored vectors were made (probe cosine "
            f"{cosine:.2f}). Restore it, or run `ticketsearch model reset` to embed every ticket again."
        )


def is_downloaded(name: str, revision: str | None) -> bool:
    """Return whether the model `name` can be loaded without downloading it."""
    if revision is None or find_unpinned_encoder(name, revision):
        return True
    names = parse_pair_name(name) or [name]
    return all(
        not commit or has_snapshot(part, commit)
        for part, commit in zip(names, revision.split(","), strict=True)
    )


@lru_cache(16)
def _compare_probes(*probes: bytes) -> float:
    """Return the lower of the query and document cosines between two probes."""
    if len(set(probes)) == 1:
        return 1.0
    first, second = (np.frombuffer(probe, "<f2").reshape(len(INPUT_TYPES), -1) for probe in probes)
    return float(np.vecdot(normalize_vectors(first), normalize_vectors(second)).min())
