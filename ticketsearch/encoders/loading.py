"""Loads models by name, once per process."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ticketsearch.encoders.base import Encoder, InputType, Reranker, wrap_errors
from ticketsearch.encoders.manifest import ConversionTarget
from ticketsearch.encoders.names import (
    normalize_model_name,
    parse_external_dimensions,
    parse_hashing_dimensions,
    parse_hosted_name,
    parse_pair_name,
)
from ticketsearch.errors import ModelError
from ticketsearch.settings import DEFAULT_MODEL, DEFAULT_RERANKER, get_setting
lazy from ticketsearch.encoders.cache import get_or_build
lazy from ticketsearch.encoders.converted import ConvertedEncoder, ConvertedReranker
lazy from ticketsearch.encoders.hashing import HashingEncoder
lazy from ticketsearch.encoders.hosted import HostedEncoder
lazy from ticketsearch.encoders.openvino.launcher import find_converted_model, get_converted_model
lazy from ticketsearch.encoders.openvino.runtime import has_bfloat16
lazy from ticketsearch.encoders.static import convert_word_vectors
lazy from ticketsearch.encoders.torch_models import TorchEncoder, load_torch_reranker
lazy from ticketsearch.vectors import Vectors

_loaded: dict[tuple[object, ...], Any] = {}
# One lock per model, so that a download does not block searches with another model.
_locks: dict[tuple[object, ...], threading.Lock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def load_encoder(name: str, *, revision: str | None = None, endpoint: str | None = None) -> Encoder:
    """Return an embedding model.

    Args:
        name: The model name; docs/models.md lists its forms.
        revision: The Hugging Face commit. For a pair, two commits separated by a comma.
        endpoint: The base URL of a hosted model, which overrides OPENAI_BASE_URL.

    Raises:
        InputError: `name` is malformed.
        ModelError: The model cannot be downloaded or loaded.
    """
    if endpoint is None and (unpinned := find_unpinned_encoder(name, revision)):
        return unpinned
    return _load_once(_create_encoder, name, revision, endpoint)


def find_unpinned_encoder(name: str, revision: str | None) -> Encoder | None:
    """Return the model `name` if this process has loaded it without a pin, and it is at `revision`."""
    encoder: Encoder | None = _loaded.get((_create_encoder, name, None, None))
    return encoder if encoder and encoder.revision == revision else None


def preload_default_encoder() -> None:
    """Start loading DEFAULT_MODEL in the background, for a process that will embed a few queries and exit.

    This overlaps the load with the imports that are needed to ask a database for its model. It downloads
    nothing, and does nothing if the settings name another model or a device.
    """
    key = _create_encoder, DEFAULT_MODEL, None, None
    if key in _loaded or get_setting("MODEL") not in (None, DEFAULT_MODEL) or get_setting("DEVICE"):
        return
    # If the model is needed after all, `load_encoder` raises the same error.
    with suppress(ModelError), wrap_errors(f"The model {DEFAULT_MODEL} cannot be loaded"):
        entry = find_converted_model(DEFAULT_MODEL, _choose_target(DEFAULT_MODEL))
        if entry and entry[1].runtime != "sentence-transformers":
            _loaded[key] = ConvertedEncoder(*entry, is_short_lived=True)


def load_reranker(name: str | None = None) -> Reranker:
    """Return the reranker `name`, which defaults to TICKETSEARCH_RERANKER and then to DEFAULT_RERANKER.

    Raises:
        ModelError: The model cannot be downloaded or loaded.
    """
    return _load_once(_create_reranker, name or get_setting("RERANKER") or DEFAULT_RERANKER)


def _load_once[Model](create: Callable[..., Model], name: str, *options: str | None) -> Model:
    if (key := (create, name, *options)) not in _loaded:
        key = create, (name := normalize_model_name(name)), *options
        with _locks.setdefault(key, threading.Lock()), wrap_errors(f"The model {name} cannot be loaded"):
            if key not in _loaded:
                if Path(name).is_absolute() and not Path(name).exists():
                    raise FileNotFoundError("no such file or directory")
                _loaded[key] = create(name, *options)
    model: Model = _loaded[key]
    return model


def _create_encoder(name: str, revision: str | None, endpoint: str | None) -> Encoder:
    if pair := parse_pair_name(name):
        query, document = (
            load_encoder(
                part, revision=commit or None, endpoint=endpoint if parse_hosted_name(part) else None
            )
            for part, commit in zip(pair, (revision or ",").split(","), strict=True)
        )
        return PairEncoder(name, query, document)
    if dimensions := parse_external_dimensions(name):
        return ExternalEncoder(name, dimensions)
    if dimensions := parse_hashing_dimensions(name):
        return HashingEncoder(name, dimensions)
    if hosted := parse_hosted_name(name):
        return HostedEncoder(name, *hosted, endpoint)
    if Path(name).is_file():
        return ConvertedEncoder(*get_or_build(name, [], partial(convert_word_vectors, Path(name))))
    if device := get_setting("DEVICE"):
        return TorchEncoder(name, device, revision)
    directory, manifest = get_converted_model(name, _choose_target(name), revision)
    if manifest.runtime == "sentence-transformers":
        return TorchEncoder(name, revision=manifest.revision)
    return ConvertedEncoder(directory, manifest)


def _create_reranker(name: str) -> Reranker:
    if device := get_setting("DEVICE"):
        return load_torch_reranker(name, device)
    directory, manifest = get_converted_model(name, "reranker")
    if manifest.runtime == "sentence-transformers":
        return load_torch_reranker(name, revision=manifest.revision)
    return ConvertedReranker(directory, manifest)


def _choose_target(name: str) -> ConversionTarget:
    """int8 is the default only where it was measured to lose less than 0.005 nDCG@10."""
    if (precision := get_setting("PRECISION")) not in (None, "int8", "float"):
        raise ModelError(f"TICKETSEARCH_PRECISION must be int8 or float; got {precision!r}.")
    is_int8 = precision == "int8" if precision else name == DEFAULT_MODEL and has_bfloat16()
    return "encoder-int8" if is_int8 else "encoder"


class ExternalEncoder(Encoder):
    """A placeholder for a model that the caller runs. It cannot embed text."""

    runtime = "external"

    def __init__(self, name: str, dimensions: int) -> None:
        self.name, self.dimensions = name, dimensions

    def _encode(self, texts: list[str], input_type: InputType) -> NoReturn:
        raise ModelError(f"The model {self.name} is external, so give a vector with each text.")


class PairEncoder(Encoder):
    """A query encoder and a document encoder that were trained to share one vector space."""

    def __init__(self, name: str, query: Encoder, document: Encoder) -> None:
        if query.dimensions != document.dimensions:
            raise ModelError(
                f"The query model {query.name} has {query.dimensions} dimensions, "
                f"and the document model {document.name} has {document.dimensions}."
            )
        self.name, self.dimensions = name, query.dimensions
        self.runtime = " and ".join(dict.fromkeys([query.runtime, document.runtime]))
        self._encoders = {"query": query, "document": document}
        if query.revision or document.revision:
            self.revision = f"{query.revision or ''},{document.revision or ''}"

    def get_endpoint(self) -> str | None:
        return self._encoders["query"].get_endpoint() or self._encoders["document"].get_endpoint()

    def _encode(self, texts: list[str], input_type: InputType) -> Vectors:
        return self._encoders[input_type].encode(texts, input_type)
