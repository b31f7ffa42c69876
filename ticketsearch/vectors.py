"""Vector validation and normalisation, and the NumPy reference search that the SQL is tested against."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ticketsearch.errors import InputError

type Vectors = NDArray[np.float32]
type Measure = Literal["cosine", "cosine01", "dot", "l2", "lp"]


def normalize_vectors(vectors: ArrayLike) -> Vectors:
    """Scale a vector, or each row of a matrix, to length 1. Raises InputError for zero, NaN or infinity."""
    return _scale_to_unit_length(_parse_vectors(vectors)).astype(np.float32)


def validate_k(k: object) -> int:
    """Return k as an int. Raises InputError unless it is a positive integer."""
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be an integer of at least 1; got {k!r:.60}.")
    return int(k)


def top_k_search[Id](
    doc_vectors: ArrayLike,
    doc_ids: Sequence[Id],
    query: ArrayLike,
    k: int,
    *,
    measure: Measure = "cosine",
    p: float = 2,
) -> list[tuple[Id, float]]:
    """Return the k documents nearest to query as (id, value), best first. Ties are ordered by id.

    Args:
        doc_vectors: A matrix with one row for each of doc_ids.
        doc_ids: Ids of any sortable type.
        query: A vector with the dimensions of doc_vectors.
        k: The maximum number of results.
        measure: `cosine`, `cosine01` (rescaled to [0, 1]) and `dot` are similarities, sorted
            descending. `l2` and `lp` are distances, sorted ascending.
        p: The order of `lp`; may be `math.inf`.

    Raises:
        InputError: An argument is invalid, or the shapes differ.
    """
    k = validate_k(k)
    query_vector = _parse_vectors(query)
    if len(doc_ids) == 0 and np.size(doc_vectors) == 0:
        return []
    documents = _parse_vectors(doc_vectors)
    if documents.ndim != 2 or len(documents) != len(doc_ids):
        raise InputError(
            f"doc_vectors must have {len(doc_ids)} rows, one for each id; got shape {documents.shape}."
        )
    if query_vector.shape != documents.shape[1:]:
        raise InputError(f"query must have {documents.shape[1]} dimensions; got shape {query_vector.shape}.")

    values = _compute_measure(documents, query_vector, measure, p)
    costs = values if measure in ("l2", "lp") else -values
    last_index = min(k, len(costs)) - 1
    best = np.flatnonzero(costs <= np.partition(costs, last_index)[last_index]).tolist()
    ids: Sequence[Any] = doc_ids
    return [(ids[i], float(values[i])) for i in sorted(best, key=lambda i: (costs[i], ids[i]))[:k]]


def _compute_measure(
    documents: NDArray[np.float64], query: NDArray[np.float64], measure: Measure, p: float
) -> NDArray[np.float64]:
    # With vecdot, equal rows give bitwise equal results; a matrix product does not guarantee that.
    values: Any
    match measure:
        case "cosine" | "cosine01":
            values = np.clip(np.vecdot(_scale_to_unit_length(documents), _scale_to_unit_length(query)), -1, 1)
            if measure == "cosine01":
                values = (values + 1) / 2
        case "dot":
            values = np.vecdot(documents, query)
        case "l2" | "lp":
            if not p > 0:
                raise InputError(f"p must be greater than 0; got {p}.")
            differences = documents - query
            scale = np.abs(differences).max(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
            values = (
                np.linalg.norm(differences / scale, ord=2 if measure == "l2" else p, axis=1) * scale[:, 0]
            )
        case _:
            raise InputError(f"measure must be cosine, cosine01, dot, l2 or lp; got {measure!r}.")
    return np.asarray(values)


def _parse_vectors(vectors: ArrayLike) -> NDArray[np.float64]:
    try:
        array = np.asarray(vectors, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError("A vector must be a list of numbers, and all vectors the same size.") from None
    if array.ndim == 0 or array.shape[-1] == 0:
        raise InputError("A vector must be a list of at least one number.")
    if not np.isfinite(array).all():
        raise InputError("A vector contains NaN or infinity.")
    return array


def _scale_to_unit_length(array: NDArray[np.float64]) -> NDArray[np.float64]:
    # Dividing by the largest entry first prevents overflow and underflow in the squares.
    largest = np.abs(array).max(axis=-1, keepdims=True)
    if not largest.all():
        raise InputError("A vector is all zeros, so it cannot be normalised.")
    scaled: NDArray[np.float64] = array / largest
    scaled /= np.sqrt(np.vecdot(scaled, scaled))[..., None]
    return scaled
