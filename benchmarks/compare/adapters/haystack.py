"""pgvector-haystack, with its document store, both retrievers and a joiner."""

import logging
import threading
from functools import cached_property
from typing import Any

import psycopg
from haystack import Document
from haystack.components.joiners import DocumentJoiner
from haystack.document_stores.types import DuplicatePolicy
from haystack.utils import Secret
from haystack_integrations.components.retrievers.pgvector import (
    PgvectorEmbeddingRetriever,
    PgvectorKeywordRetriever,
)
from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore
from psycopg.conninfo import make_conninfo
lazy from haystack_integrations.components.embedders.sentence_transformers import (
    SentenceTransformersDocumentEmbedder,
    SentenceTransformersTextEmbedder,
)

from benchmarks.common import execute_statements, get_fastest_model_options
from benchmarks.compare.adapters.base import (
    ITERATIVE_SCAN_SETTINGS,
    METADATA_FIELDS,
    TOP_K,
    Adapter,
    Query,
    serialize_vectors,
    serve_requests,
)
from benchmarks.compare.collection import Vectors
from benchmarks.dataset import Record, get_ticket_text

JOINER = DocumentJoiner(join_mode="reciprocal_rank_fusion", top_k=TOP_K)


def extract_metadata(ticket: Record) -> Record:
    return {name: ticket[name] for name in METADATA_FIELDS if ticket.get(name)}


class HaystackAdapter(Adapter):
    @cached_property
    def text_embedder(self) -> Any:
        return self._load_embedder(SentenceTransformersTextEmbedder)

    @cached_property
    def document_embedder(self) -> Any:
        return self._load_embedder(SentenceTransformersDocumentEmbedder)

    def create_schema(self, url: str) -> None:
        self._create_missing_objects(url)
        execute_statements(
            url,
            "CREATE INDEX ON haystack_documents ((meta->>'category'))",
            "CREATE STATISTICS ON (meta->>'status') FROM haystack_documents",  # default selectivity is 0.5%
        )

    def load_collection(self, url: str, size: int) -> None:
        self._create_missing_objects(url)
        execute_statements(url, "DROP INDEX haystack_keyword_index")
        statement = "COPY haystack_documents (id, content, embedding, meta) FROM STDIN (FORMAT binary)"
        with psycopg.connect(url) as connection, connection.cursor().copy(statement.encode()) as copy:
            copy.set_types(["text", "text", "bytea", "jsonb"])
            for tickets, vectors in self.collection.iterate_batches(size):
                for ticket, vector in zip(tickets, serialize_vectors(vectors), strict=True):
                    copy.write_row((ticket["id"], get_ticket_text(ticket), vector, extract_metadata(ticket)))
        self.create_schema(url)

    def build_index(self, url: str) -> None:
        self._create_missing_objects(url, search_strategy="hnsw")

    def open_database(self, url: str, ef_search: int | None = None) -> None:
        settings = " ".join(f"-c {name}={value}" for name, value in ITERATIVE_SCAN_SETTINGS.items())
        self.url = make_conninfo(url, options=settings)
        self.options = {"search_strategy": "hnsw", "hnsw_ef_search": ef_search} if ef_search else {}
        self.thread_state = threading.local()  # a store has one connection, so each thread needs one

    def search_tickets(self, mode: str, query: Query) -> list[str]:
        # The components are called directly: a Pipeline would add overhead.
        self._connect()
        conditions = [
            {"field": f"meta.{name}", "operator": "==", "value": value}
            for name, value in query.get_equality_filters().items()
        ]
        if query.before:
            conditions.append({"field": "meta.created_at", "operator": "<", "value": query.before})
        filters = {"operator": "AND", "conditions": conditions} if conditions else None
        vector = query.vector or self.text_embedder.run(query.text)["embedding"]
        hits = self.thread_state.embedding_retriever.run(vector, filters)["documents"]
        if mode == "hybrid":
            keyword_hits = self.thread_state.keyword_retriever.run(query.text, filters)["documents"]
            hits = JOINER.run([hits, keyword_hits])["documents"]
        return [document.id for document in hits]

    def add_tickets(self, tickets: list[Record], vectors: Vectors | None) -> None:
        self._connect()
        embeddings = [None] * len(tickets) if vectors is None else vectors.tolist()
        documents = [
            Document(
                id=ticket["id"],
                content=get_ticket_text(ticket),
                meta=extract_metadata(ticket),
                embedding=vector,
            )
            for ticket, vector in zip(tickets, embeddings, strict=True)
        ]
        if vectors is None:
            documents = self.document_embedder.run(documents)["documents"]
        self.thread_state.store.write_documents(documents, DuplicatePolicy.OVERWRITE)

    def _connect(self) -> None:
        if not hasattr(self.thread_state, "store"):
            self.thread_state.store = store = self._create_store(self.url, **self.options)
            self.thread_state.embedding_retriever = PgvectorEmbeddingRetriever(
                document_store=store, top_k=TOP_K
            )
            self.thread_state.keyword_retriever = PgvectorKeywordRetriever(document_store=store, top_k=TOP_K)

    def _load_embedder(self, embedder_class: Any) -> Any:
        embedder = embedder_class(model=self.model_name, progress_bar=False, **get_fastest_model_options())
        embedder.warm_up()
        embedder.embedding_backend.model.max_seq_length = self.max_tokens
        return embedder

    def _create_store(self, url: str, **options: Any) -> PgvectorDocumentStore:
        return PgvectorDocumentStore(
            connection_string=Secret.from_token(url),
            embedding_dimension=self.collection.dimensions,
            **options,
        )

    def _create_missing_objects(self, url: str, **options: Any) -> None:
        """Create the missing table and indexes, which a store does on first use."""
        store = self._create_store(url, **options)
        store.count_documents()
        store.close()


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # every new store warns that the index exists
    serve_requests(HaystackAdapter)
