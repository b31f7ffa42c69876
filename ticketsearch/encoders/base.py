"""The Encoder and Reranker interfaces, and the input limits that all models share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

lazy import numpy as np
lazy from numpy.typing import ArrayLike

from ticketsearch.errors import InputError, ModelError
lazy from ticketsearch.vectors import Vectors, normalize_vectors

# Both libraries send telemetry unless these are set before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Transformer input is truncated to this many tokens, or to the model's own limit if that is lower.
# The lowest limit that costs no labelled set more than .005 nDCG@10; see docs/models.md.
MAX_TOKENS = 192
MAX_RERANKER_TOKENS = 256  # for the query and the text together
# Truncating before tokenization bounds the cost of a 2 MB log. Prose averages 4 characters per token.
MAX_CHARACTERS = 8192

# Databases store this text's vector to detect changed weights, so it must never change.
PROBE_TEXT = (
    "The printer in the office is not working. Nem tudok belépni a levelezésbe, a VPN 809-es hibát ad."
)

type InputType = Literal["query", "document"]
INPUT_TYPES: tuple[InputType, InputType] = ("query", "document")


class Encoder(ABC):
    """An embedding model. Instances are thread-safe and fork-safe.

    Attributes:
        name: The normalized model name.
        dimensions: The length of each vector.
        runtime: The inference backend, such as "openvino" or "hosted".
        revision: The Hugging Face commit, if the model comes from there.
        is_symmetric: Whether a text is known to have the same vector as a query and as a document.
    """

    name: str
    dimensions: int
    runtime: str
    revision: str | None = None
    is_symmetric = False

    def get_endpoint(self) -> str | None:
        """Return the base URL that texts are sent to, or None if they stay on this machine."""
        return None

    def encode_queries(self, texts: Sequence[str]) -> Vectors:
        """Embed search queries. Returns a float32 matrix with one unit vector per text.

        Raises:
            InputError: `texts` is not a sequence of strings.
            ModelError: Inference failed.
        """
        return self.encode(texts, "query")

    def encode_documents(self, texts: Sequence[str]) -> Vectors:
        """Embed ticket texts. Returns and raises as `encode_queries` does."""
        return self.encode(texts, "document")

    def encode(self, texts: Sequence[str], input_type: InputType) -> Vectors:
        """Embed `texts` as queries or as documents, according to `input_type`. Equal texts run once."""
        index_by_text: dict[str, int] = {}
        indexes = [index_by_text.setdefault(text, len(index_by_text)) for text in truncate_texts(texts)]
        inputs = list(index_by_text)
        if not inputs:
            return np.empty((0, self.dimensions), np.float32)
        with wrap_errors(f"The model {self.name} failed"):
            vectors = normalize_vectors(self._encode(inputs, input_type))
            if vectors.shape != (expected_shape := (len(inputs), self.dimensions)):
                raise ValueError(f"the output has shape {vectors.shape}; expected {expected_shape}")
        return vectors[indexes]

    @abstractmethod
    def _encode(self, texts: list[str], input_type: InputType) -> ArrayLike:
        """Return one vector per text, not necessarily normalized. `texts` is never empty."""


class Reranker(ABC):
    """A model that scores (query, text) pairs. Instances are thread-safe and fork-safe."""

    name: str
    runtime: str

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return one logit per text. A higher logit means more relevant to `query`.

        Raises:
            InputError: `query` is not a string, or `texts` is not a sequence of strings.
            ModelError: Inference failed.
        """
        [query], texts = truncate_texts([query]), truncate_texts(texts)
        if not texts:
            return []
        with wrap_errors(f"The reranker {self.name} failed"):
            logits = np.asarray(self._score(query, texts), float).ravel()
            if len(logits) != len(texts) or not np.isfinite(logits).all():
                raise ValueError("the output is not one finite number per text")
        return [float(logit) for logit in logits]

    @abstractmethod
    def _score(self, query: str, texts: list[str]) -> ArrayLike:
        """Return one logit per text. `texts` is never empty."""


def truncate_texts(texts: Sequence[str]) -> list[str]:
    """Truncate each text to MAX_CHARACTERS and replace lone surrogates, which tokenizers reject."""
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError("texts must be a list of strings.")
    return [text.lstrip()[:MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]


def summarize_error(error: BaseException) -> str:
    """Return the first line of the error's message, or its type name if the message is empty."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300].rstrip(".:")


@contextmanager
def wrap_errors(prefix: str) -> Iterator[None]:
    """Translate any exception from a model library into a one-line ModelError that starts with `prefix`."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"{prefix}: {summarize_error(error)}.") from error
