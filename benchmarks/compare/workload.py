"""The benchmark's queries, their ground truth from NumPy, and NumPy's search time as a lower bound."""

from functools import cached_property, partial
from itertools import product

import numpy as np

from benchmarks.common import ResultStore, measure_seconds
from benchmarks.compare.adapters.base import TOP_K
from benchmarks.compare.collection import Collection, Indices, Vectors, format_synthetic_id
from benchmarks.dataset import Record, get_first_line
from ticketsearch.settings import DEFAULT_MODEL
lazy from ticketsearch.encoders import load_encoder
lazy from ticketsearch.evaluation import read_qrels

QUERY_COUNT = 200
QUERY_LENGTHS = ("short", "long")
FILTER_MODES = ("unfiltered", "filtered")
TIE_TOLERANCE = 1e-6


class Workload:
    """Real tickets as queries: a short query is the title, and a long query the whole text."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        rng = np.random.default_rng(0)
        sample = [collection.queries[i] for i in rng.permutation(len(collection.queries))[:QUERY_COUNT]]
        self.sample = sample
        self.texts = {
            "short": [get_first_line(query["text"]) for query in sample],
            "long": [query["text"] for query in sample],
        }
        # Every second filter is the query's own category. The others are a random ticket's, whose rows
        # are far from the query: the worst case for HNSW.
        category_by_id = {
            ticket["id"]: ticket["category"] for ticket in collection.real_tickets if ticket["category"]
        }
        random_categories = rng.choice(list(category_by_id.values()), len(sample)).tolist()
        self.categories = [
            category if index % 2 else category_by_id.get(query.get("ticket_id"), category)
            for index, (query, category) in enumerate(zip(sample, random_categories, strict=True))
        ]

    @cached_property
    def vectors(self) -> dict[str, Vectors]:
        """The query vectors by query length, cached in queries.npz."""
        path = self.collection.work_directory / "queries.npz"
        if not path.exists():
            encode = load_encoder(DEFAULT_MODEL).encode_queries
            np.savez(path, short=encode(self.texts["short"]), long=encode(self.texts["long"]))
        return dict(np.load(path))

    def build_queries(self, length: str, filter_mode: str, *, with_vectors: bool) -> list[Record]:
        """Return the queries as JSON-serialisable fields of `adapters.base.Query`."""
        return [
            {
                "text": text,
                "vector": vector.tolist() if with_vectors else None,
                **({"status": "solved", "category": category} if filter_mode == "filtered" else {}),
            }
            for text, vector, category in zip(
                self.texts[length], self.vectors[length], self.categories, strict=True
            )
        ]

    def build_labelled_queries(self) -> list[Record]:
        """Return the short queries, each restricted to the tickets that were created before it."""
        return [
            {"text": text, "before": query.get("created_at")}
            for text, query in zip(self.texts["short"], self.sample, strict=True)
        ]

    def compute_ndcg(self, rankings: list[list[str]]) -> float:
        """Return the mean nDCG@10 of the `rankings` for `build_labelled_queries`, with binary relevance."""
        qrels = read_qrels(self.collection.data_directory / "qrels.tsv")
        discounts = 1 / np.log2(np.arange(2, TOP_K + 2))
        scores = []
        for query, ranking in zip(self.sample, rankings, strict=True):
            if relevant := {key for key, relevance in qrels.get(query["id"], {}).items() if relevance}:
                gain = sum(discounts[rank] for rank, key in enumerate(ranking) if key in relevant)
                scores.append(gain / discounts[: len(relevant)].sum())
        return float(np.mean(scores))

    def compute_recall(self, size: int, length: str, filter_mode: str, rankings: list[list[str]]) -> float:
        """Return the mean recall of `rankings`. A ticket that ties with the last exact hit is correct."""
        ground_truth = self._get_ground_truth(size)[f"{length} {filter_mode}"]
        recalls = [
            len(set(actual) & set(expected)) / min(TOP_K, len(expected))
            for actual, expected in zip(rankings, ground_truth, strict=False)
            if expected
        ]
        return float(np.mean(recalls))

    def time_numpy_search(self, size: int) -> list[float]:
        """Return the seconds of exact searches in an in-memory matrix of `size` vectors."""
        _, matrix = self._build_matrix(size)

        def find_top_k(vector: Vectors) -> None:
            np.argpartition(matrix @ vector, -TOP_K)[-TOP_K:]

        return [measure_seconds(partial(find_top_k, vector)) for vector in self.vectors["short"][:30]]

    def _get_ground_truth(self, size: int) -> dict[str, list[list[str]]]:
        store, key = ResultStore(self.collection.work_directory), f"ground-truth-{size}"
        if not (ground_truth := store[key]):
            ground_truth = store[key] = self._compute_ground_truth(size)
        return dict(ground_truth)

    def _compute_ground_truth(self, size: int) -> dict[str, list[list[str]]]:
        sources, matrix = self._build_matrix(size)
        real = self.collection.real_tickets
        solved_categories = np.array([row["category"] if row["status"] == "solved" else "" for row in real])
        rows_by_category = {
            category: np.flatnonzero((solved_categories == category)[sources])
            for category in set(self.categories)
        }
        ground_truth: dict[str, list[list[str]]] = {
            f"{length} {filter_mode}": [] for length, filter_mode in product(QUERY_LENGTHS, FILTER_MODES)
        }
        for length in QUERY_LENGTHS:
            for cosines, category in zip(self.vectors[length] @ matrix.T, self.categories, strict=True):
                candidates = np.arange(size), rows_by_category[category]
                for filter_mode, rows in zip(FILTER_MODES, candidates, strict=True):
                    if len(rows) > TOP_K:
                        threshold = np.partition(cosines[rows], -TOP_K)[-TOP_K] - TIE_TOLERANCE
                        rows = rows[cosines[rows] >= threshold]
                    ground_truth[f"{length} {filter_mode}"].append(
                        [
                            real[sources[i]]["id"] if i < len(real) else format_synthetic_id(i)
                            for i in rows.tolist()
                        ]
                    )
        return ground_truth

    def _build_matrix(self, size: int) -> tuple[Indices, Vectors]:
        """Return, per ticket, the index of the real ticket with its status and category, and its vector."""
        sources, matrix = np.empty(size, np.intp), np.empty((size, self.collection.dimensions), np.float32)
        for parents, vectors, start in self.collection.iterate_vector_batches(size):
            sources[start : start + len(vectors)] = parents.reshape(len(vectors), -1)[:, 0]
            matrix[start : start + len(vectors)] = vectors
        return sources, matrix
