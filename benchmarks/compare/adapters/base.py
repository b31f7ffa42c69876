"""The interface that every adapter implements, and the loop that serves it over standard input and output."""

import json
import os
import sys
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from pgvector import Vector

from benchmarks.common import get_memory_bytes
from benchmarks.compare.collection import BATCH_SIZE, Collection, Vectors
from benchmarks.dataset import Record

TOP_K = 10
CLIENT_COUNT = 8
# pgvector recommends iterative scans for filtered queries, and neither peer has an option for them.
ITERATIVE_SCAN_SETTINGS = {"hnsw.iterative_scan": "relaxed_order"}
METADATA_FIELDS = ("status", "category", "created_at", "resolved_at", "resolution")

_client_pool = ThreadPoolExecutor(CLIENT_COUNT)


@dataclass
class Query:
    text: str
    vector: list[float] | None = None  # if None, the library embeds `text`
    category: str | None = None
    status: str | None = None
    before: str | None = None  # only tickets created before this ISO time match

    def get_equality_filters(self) -> dict[str, str]:
        """Return the required value of each field that has one."""
        return {name: value for name in ("status", "category") if (value := getattr(self, name))}


class Adapter(ABC):
    """A library under test. Timing happens in this process, so it excludes inter-process communication."""

    def __init__(self, data_directory: str, work_directory: str, model_name: str, max_tokens: str) -> None:
        self.collection = Collection(Path(data_directory), Path(work_directory))
        self.model_name, self.max_tokens = model_name, int(max_tokens)

    @abstractmethod
    def create_schema(self, url: str) -> None:
        """Create the empty tables, with the keyword index."""

    @abstractmethod
    def load_collection(self, url: str, size: int) -> None:
        """Create the schema and load `size` tickets: by COPY for a peer, by `save_all` for ticketsearch."""

    @abstractmethod
    def build_index(self, url: str) -> None:
        """Build the HNSW index."""

    @abstractmethod
    def open_database(self, url: str, ef_search: int | None = None) -> None:
        """Select the database for `search_tickets` and `add_tickets`. `ef_search` enables a peer's HNSW."""

    @abstractmethod
    def search_tickets(self, mode: str, query: Query) -> list[str]:
        """Return the ids of the best TOP_K tickets. `mode` is "semantic" or "hybrid"."""

    @abstractmethod
    def add_tickets(self, tickets: list[Record], vectors: Vectors | None) -> None:
        """Store `tickets` through the public interface, so that they are searchable."""

    def finish_import(self) -> None:  # noqa: B027
        """Do the work that the library does once at the end of an import, if any."""

    def run_searches(self, mode: str, queries: list[Record]) -> list[tuple[float, list[str]]]:
        """Return the seconds and the ticket ids of each of `queries`."""
        results = []
        for query in [Query(**fields) for fields in queries]:
            start = time.perf_counter()
            ticket_ids = self.search_tickets(mode, query)
            results.append((time.perf_counter() - start, ticket_ids))
        return results

    def run_load_test(self, mode: str, queries: list[Record], duration_seconds: float) -> tuple[int, float]:
        """Run CLIENT_COUNT closed-loop threads, and return the number of searches and the elapsed seconds."""

        def run_client(offset: int) -> int:
            count = 0
            while not count or time.perf_counter() < start + duration_seconds:
                self.search_tickets(mode, Query(**queries[(offset + count * CLIENT_COUNT) % len(queries)]))
                count += 1
            return count

        start = time.perf_counter()
        return sum(_client_pool.map(run_client, range(CLIENT_COUNT))), time.perf_counter() - start

    def time_import(self, path: str) -> float:
        """Return the seconds to read and store a JSON Lines file, in which tickets may have a `vector`."""
        start = time.perf_counter()
        with Path(path).open(encoding="utf-8") as lines:
            for batch in batched(map(json.loads, lines), BATCH_SIZE, strict=False):
                vectors = [ticket.pop("vector") for ticket in batch if "vector" in ticket]
                self.add_tickets(list(batch), np.array(vectors, np.float32) if vectors else None)
        self.finish_import()
        return time.perf_counter() - start

    def warm_up_import(self, tickets: list[Record]) -> None:
        """Store `tickets`, so that the model for documents is loaded before `time_import`."""
        self.add_tickets(tickets, None)

    def get_peak_memory(self) -> int:
        return get_memory_bytes("VmHWM")


def serialize_vectors(vectors: Vectors) -> list[bytes]:
    """Return `vectors` in pgvector's binary format, for COPY."""
    return [Vector(vector).to_binary() for vector in vectors]


def serve_requests(adapter_class: type[Adapter]) -> None:
    """Execute method calls, one line of JSON each, until standard input is closed."""
    responses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # keeps a library's own output out of the responses
    adapter = adapter_class(*sys.argv[1:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(adapter, method)(*arguments)), file=responses)
