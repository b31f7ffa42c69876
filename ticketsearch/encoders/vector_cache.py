"""An in-memory cache of recent vectors, so that a repeated text is not embedded again."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress

lazy import numpy as np

from ticketsearch.encoders.base import Encoder, InputType
lazy from ticketsearch.vectors import Vectors


class VectorCache:
    """The `max_size` most recently used vectors, keyed by a hash so that no text is retained.

    It has no lock, which a fork could inherit. Each dictionary operation is atomic, and a race costs a miss.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._vectors: OrderedDict[Hashable, Vectors] = OrderedDict()

    def encode(
        self, encoder: Encoder, version: Hashable, texts: Sequence[str], input_type: InputType
    ) -> Vectors:
        """Return `encoder.encode(texts, input_type)`. A new `version` invalidates the cached vectors."""
        keys = [(encoder.name, version, input_type, hashlib.sha256(text.encode()).digest()) for text in texts]
        rows = [self._vectors.get(key) for key in keys]
        missing_texts = [text for text, row in zip(texts, rows, strict=True) if row is None]
        new_vectors = encoder.encode(missing_texts, input_type)
        new_rows = iter(new_vectors)
        vectors = [next(new_rows).copy() if row is None else row for row in rows]
        for key, vector in zip(keys, vectors, strict=True):
            self._vectors.pop(key, None)
            self._vectors[key] = vector
        with suppress(KeyError):
            while len(self._vectors) > self._max_size:
                self._vectors.popitem(last=False)
        return np.stack(vectors) if vectors else new_vectors
