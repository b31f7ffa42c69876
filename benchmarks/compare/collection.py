"""The real tickets and queries, and larger synthetic collections derived from them.

Every adapter's environment imports this module, so it must not import ticketsearch.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.dataset import Record, get_ticket_text, read_jsonl, read_tickets

type Vectors = NDArray[np.float32]
type Indices = NDArray[np.intp]

BATCH_SIZE = 1000
NEIGHBOUR_COUNT = 300  # a synthetic ticket's other parents are among this many nearest to its first parent
PARENT_WEIGHTS = np.array([1.0, 0.8, 0.8], np.float32)

_WORD_PATTERN = re.compile(r"\w+")
_RARE_WORD_MARKER = "\0"  # precedes each word that occurs in only one real ticket


class Collection:
    """Deterministic ticket sets of any size.

    `data_directory` holds tickets.jsonl and queries.jsonl; `work_directory` holds tickets.npy, the vectors
    of the real tickets. A synthetic ticket combines the text and the vectors of three real parents.
    """

    def __init__(self, data_directory: Path, work_directory: Path) -> None:
        self.data_directory, self.work_directory = data_directory, work_directory
        self.vectors_path = work_directory / "tickets.npy"

    @cached_property
    def real_tickets(self) -> list[Record]:
        return read_tickets(self.data_directory)

    @cached_property
    def queries(self) -> list[Record]:
        return read_jsonl(self.data_directory / "queries.jsonl")

    @cached_property
    def dimensions(self) -> int:
        return int(np.load(self.vectors_path, mmap_mode="r").shape[1])

    @cached_property
    def vectors(self) -> Vectors:
        vectors: Vectors = np.load(self.vectors_path)
        return vectors

    def iterate_batches(self, size: int) -> Iterator[tuple[list[Record], Vectors]]:
        """Yield the set of `size` tickets in batches, with their vectors."""
        for parents, vectors, start in self.iterate_vector_batches(size):
            yield self._build_tickets(parents, start), vectors

    def iterate_vector_batches(self, size: int) -> Iterator[tuple[Indices, Vectors, int]]:
        """Yield batches without text: the real tickets' (or parents') indices, the vectors and the offset."""
        real_count = len(self.real_tickets)
        indices = np.linspace(0, real_count - 1, min(size, real_count)).round().astype(np.intp)
        for start in range(0, len(indices), BATCH_SIZE):
            batch = indices[start : start + BATCH_SIZE]
            yield batch, self.vectors[batch], start
        for start in range(real_count, size, BATCH_SIZE):
            parents, vectors = self._blend_vectors(start)
            yield parents[: size - start], vectors[: size - start], start

    def generate_batch(self, start: int) -> tuple[list[Record], Vectors]:
        """Return a batch of synthetic tickets that no set of at most `start` tickets contains."""
        parents, vectors = self._blend_vectors(start)
        return self._build_tickets(parents, start), vectors

    def _blend_vectors(self, start: int) -> tuple[Indices, Vectors]:
        first = self._eligible_parents[np.arange(start, start + BATCH_SIZE) % len(self._eligible_parents)]
        rng = np.random.default_rng(start)
        choices = rng.integers(NEIGHBOUR_COUNT, size=(BATCH_SIZE, len(PARENT_WEIGHTS) - 1))
        parents = np.column_stack([first, self._neighbours[first[:, None], choices]])
        # Averaging shrinks a centred vector; rescaling it preserves the real distribution of cosines.
        centred = self.vectors[parents] - self._mean_vector
        blend = np.einsum("p,npd->nd", PARENT_WEIGHTS, centred)
        blend *= _compute_norms(centred[:, 0]) / _compute_norms(blend)
        return parents, (blend + self._mean_vector) / _compute_norms(blend + self._mean_vector)

    def _build_tickets(self, parents: Indices, start: int) -> list[Record]:
        if parents.ndim == 1:
            return [self.real_tickets[index] for index in parents]
        return [self._synthesize_ticket(index, *row) for index, row in enumerate(parents.tolist(), start)]

    def _synthesize_ticket(self, index: int, first: int, second: int, third: int) -> Record:
        # Heaps' law gives the vocabulary size at `index`. Prefixed variants of the rare words supply it.
        growth = (index / len(self.real_tickets)) ** self._heaps_exponent - 1
        variant = 1 + int(growth * len(self._document_frequencies) / len(self._rare_words))
        prefix = chr(ord("a") + variant % 26) * (1 + variant // 26)
        segments = self._segments
        description = f"{segments[first][1]}{segments[second][2]}{segments[third][3]}"
        return self.real_tickets[first] | {
            "id": format_synthetic_id(index),
            "title": segments[first][0].replace(_RARE_WORD_MARKER, prefix),
            "description": description.replace(_RARE_WORD_MARKER, prefix),
        }

    @cached_property
    def _mean_vector(self) -> Vectors:
        mean: Vectors = self.vectors.mean(axis=0)
        return mean

    @cached_property
    def _eligible_parents(self) -> Indices:
        """The real tickets that are not queries, so that no query matches many copies of itself."""
        query_ticket_ids = {query.get("ticket_id") for query in self.queries}
        return np.flatnonzero([ticket["id"] not in query_ticket_ids for ticket in self.real_tickets])

    @cached_property
    def _neighbours(self) -> Indices:
        path = self.work_directory / "neighbours.npy"
        if not path.exists():
            candidates = self.vectors[self._eligible_parents].T
            batches = []
            for start in range(0, len(self.real_tickets), BATCH_SIZE):
                cosines = self.vectors[start : start + BATCH_SIZE] @ candidates
                nearest = np.argpartition(-cosines, NEIGHBOUR_COUNT)[:, :NEIGHBOUR_COUNT]
                batches.append(np.sort(self._eligible_parents[nearest]))
            np.save(path, np.concatenate(batches).astype(np.int32))
        neighbours: Indices = np.load(path)
        return neighbours

    @cached_property
    def _document_frequencies(self) -> Counter[str]:
        return Counter(word for ticket in self.real_tickets for word in _extract_words(ticket))

    @cached_property
    def _rare_words(self) -> set[str]:
        return {word for word, count in self._document_frequencies.items() if count == 1}

    @cached_property
    def _heaps_exponent(self) -> float:
        """The exponent of vocabulary growth, from a tenth of the real tickets to all of them."""
        sample_vocabulary = {word for ticket in self.real_tickets[::10] for word in _extract_words(ticket)}
        return math.log10(len(self._document_frequencies) / len(sample_vocabulary))

    @cached_property
    def _segments(self) -> list[tuple[str, str, str, str]]:
        """Each real ticket's title and the thirds of its description, with rare words marked."""

        def mark_rare_words(text: str | None) -> str:
            return _WORD_PATTERN.sub(
                lambda word: _RARE_WORD_MARKER * (word[0].lower() in self._rare_words) + word[0], text or ""
            )

        segments = []
        for ticket in self.real_tickets:
            text = mark_rare_words(ticket["description"]) + " "
            left, right = (text.index(" ", len(text) * third // 3) + 1 for third in (1, 2))
            segments.append((mark_rare_words(ticket["title"]), text[:left], text[left:right], text[right:]))
        return segments


def format_synthetic_id(index: int) -> str:
    """Return the id of the synthetic ticket at `index`."""
    return f"SYNTH-{index}"


def _extract_words(ticket: Record) -> set[str]:
    return set(_WORD_PATTERN.findall(get_ticket_text(ticket).lower()))


def _compute_norms(vectors: Vectors) -> Vectors:
    norms: Vectors = np.linalg.norm(vectors, axis=1, keepdims=True)
    return norms
