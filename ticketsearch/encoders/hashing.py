"""A deterministic encoder for tests, which needs no download and no model library."""

import hashlib
import re

import numpy as np

from ticketsearch.encoders.base import Encoder, InputType
from ticketsearch.text.folding import fold_text
from ticketsearch.vectors import Vectors

PREFIX_LENGTH = 5


class HashingEncoder(Encoder):
    """Sums one pseudo-random vector for each word and each word prefix, ignoring case and accents.

    Texts are similar if they share words or their first letters. It knows no synonyms.
    """

    runtime = "hashing"

    def __init__(self, name: str, dimensions: int) -> None:
        self.name, self.dimensions = name, dimensions

    def _encode(self, texts: list[str], input_type: InputType) -> list[Vectors]:
        return [self._encode_text(text) for text in texts]

    def _encode_text(self, text: str) -> Vectors:
        words = re.findall(r"\w+", fold_text(text)) or [""]
        features = [*words, *(word[:PREFIX_LENGTH] for word in words)]
        digests = b"".join(
            hashlib.shake_128(feature.encode()).digest(self.dimensions) for feature in features
        )
        components = np.frombuffer(digests, np.int8).reshape(len(features), self.dimensions)
        # The bytes range from -128 to 127; the offset centres them on zero.
        return np.asarray(components.sum(axis=0) + len(features) / 2, np.float32)
