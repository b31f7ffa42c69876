"""Average-linkage clustering in linear memory."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.cluster import hierarchy, vq
from scipy.spatial.distance import squareform

from ticketsearch.trends.similarity import Indexes, Points
from ticketsearch.vectors import Vectors

MAX_BLOCK_SIZE = 2000
BRANCHING_FACTOR = 4
# A block lacks some neighbours of its points, so the first round merges only close ones.
FIRST_ROUND_MARGIN = 0.15
MAX_ROUNDS = 4


def cluster_points(
    points: Points, min_similarity: float, max_block_size: int = MAX_BLOCK_SIZE
) -> list[Indexes]:
    """Partition `points`, merging clusters while their mean similarity is at least `min_similarity`.

    Up to `max_block_size` points, the result is exact. More are split into blocks by k-means, and the means
    of the blocks' clusters are the points of the next round. Returns the indexes of each cluster.
    """
    generator = np.random.default_rng(0)
    labels, means = np.arange(len(points)), points
    for round_index in range(MAX_ROUNDS):
        is_single_block = len(means) <= max_block_size
        threshold = min_similarity + (0 if is_single_block or round_index else FIRST_ROUND_MARGIN)
        merged_labels, label_count = np.empty(len(means), np.intp), 0
        for block in _split_into_blocks(means.dense, np.arange(len(means)), max_block_size, generator):
            merged_labels[block] = label_count + _link_block(means[block], threshold)
            label_count = int(merged_labels[block].max()) + 1
        labels = merged_labels[labels]
        if is_single_block:
            break
        means = points.compute_means(labels)
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _link_block(points: Points, min_similarity: float) -> Indexes:
    if len(points) == 1:
        return np.zeros(1, np.intp)
    similarities = squareform(points.compute_similarities(points), checks=False)
    # Distances must not be negative.
    offset = max(float(similarities.max()), min_similarity)
    tree = hierarchy.linkage(offset - similarities.astype(np.float64), "average")
    return np.asarray(hierarchy.fcluster(tree, offset - min_similarity, "distance") - 1, np.intp)


def _split_into_blocks(
    vectors: Vectors, indexes: Indexes, max_block_size: int, generator: np.random.Generator
) -> Iterator[Indexes]:
    if len(indexes) <= max_block_size:
        yield indexes
        return
    sample = vectors[generator.choice(indexes, max_block_size, replace=False)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster is harmless
        centroids, _ = vq.kmeans2(sample, BRANCHING_FACTOR, minit="points", rng=generator)
    # Equal parts bound the depth of the recursion, also if all vectors are identical.
    nearest, _ = vq.vq(vectors[indexes], centroids)
    parts = [indexes[nearest == label] for label in np.unique(nearest)]
    if max(map(len, parts)) > 0.9 * len(indexes):
        parts = np.array_split(indexes, BRANCHING_FACTOR)
    for part in parts:
        yield from _split_into_blocks(vectors, part, max_block_size, generator)
