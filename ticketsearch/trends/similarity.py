"""The similarity of two tickets' problems: a weighted sum of four cosines, as one inner product."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ticketsearch.repositories.features import TicketFeatures
from ticketsearch.vectors import Vectors

type Indexes = NDArray[np.intp]

MAX_CATEGORIES = 64
# A shorter row is not scaled up to length 1: it holds only what every ticket has, or rounding errors.
MIN_VECTOR_LENGTH = 0.05
MIN_TERM_VECTOR_LENGTH = 1.0


@dataclass(frozen=True)
class SimilarityWeights:
    """The weight of each cosine."""

    vector: float
    keywords: float
    fix: float
    category: float


@dataclass(frozen=True)
class Points:
    """Rows whose inner product is a similarity. That of two means is the mean similarity of their members."""

    dense: Vectors
    sparse: Any  # a csr_array

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, indexes: Indexes) -> Points:
        return Points(self.dense[indexes], self.sparse[indexes])

    def compute_similarities(self, other: Points) -> Vectors:
        """Return the matrix with a row for each point and a column for each of `other`."""
        similarities: Vectors = self.dense @ other.dense.T
        similarities += (self.sparse @ other.sparse.T).toarray()
        return similarities

    def compute_squared_lengths(self) -> Vectors:
        """Return each point's similarity to itself."""
        return np.asarray(np.square(self.dense).sum(axis=1) + self.sparse.power(2).sum(axis=1))

    def compute_means(self, labels: Indexes) -> Points:
        """Return the mean of the points of each label. The labels are consecutive, from 0."""
        shares = (1 / np.bincount(labels)[labels]).astype(np.float32)
        averaging = sparse.csr_array((shares, (labels, np.arange(len(labels)))))
        return Points(averaging @ self.dense, averaging @ self.sparse)

    def compute_mean_similarities(self, members: Indexes) -> Vectors:
        """Return each point's mean similarity to the points at `members`."""
        return self.compute_similarities(self[members].compute_means(np.zeros_like(members))).ravel()


def build_points(features: TicketFeatures, weights: SimilarityWeights) -> Points:
    """Return a point for each ticket. Unrelated tickets have a similarity of about 0."""
    vectors = features.vectors - features.centroid
    if (axis := features.language_axis) is not None:
        vectors -= np.outer(vectors @ axis, axis)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors *= (weights.vector**0.5 / np.maximum(lengths, MIN_VECTOR_LENGTH))[:, None]
    _, stem_indexes, stem_counts = np.unique(features.fix_stems, return_inverse=True, return_counts=True)
    stem_weights = np.log(len(vectors) / np.minimum(stem_counts, len(vectors)))[stem_indexes]
    term_vectors = [
        _build_term_vectors(features.terms, features.weights) * weights.keywords**0.5,
        _build_term_vectors(features.fix_stems, stem_weights.astype(np.float32)) * weights.fix**0.5,
    ]
    categories = _encode_categories(features.categories) * weights.category**0.5
    return Points(np.hstack([vectors, categories]), sparse.hstack(term_vectors, format="csr"))


def _build_term_vectors(terms: NDArray[np.int32], weights: Vectors) -> Any:
    """Return unit rows with a column for each distinct term, omitting the padding."""
    rows, offsets = np.nonzero(terms)
    distinct_terms, columns = np.unique(terms[rows, offsets], return_inverse=True)
    values = weights[rows, offsets]
    lengths = np.maximum(np.sqrt(np.bincount(rows, values**2, len(terms))), MIN_TERM_VECTOR_LENGTH)
    return sparse.csr_array(
        (values / lengths[rows], (rows, columns)), (len(terms), len(distinct_terms) + 1), np.float32
    )


def _encode_categories(categories: NDArray[np.object_]) -> Vectors:
    """Return centred one-hot rows, so that a category that every ticket has adds no similarity."""
    names = [name for name, _ in Counter(filter(None, categories)).most_common(MAX_CATEGORIES)]
    one_hot = np.equal.outer(categories, np.array(names, object)).astype(np.float32)
    if (is_encoded := one_hot.any(axis=1)).any():
        one_hot[is_encoded] -= one_hot[is_encoded].mean(axis=0)
    return np.asarray(one_hot)
