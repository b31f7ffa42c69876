"""langchain-postgres: PGVectorStore with metadata columns, a tsvector column and its GIN index."""

import asyncio
from datetime import datetime
from functools import cached_property

import psycopg
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_postgres import Column, PGEngine, PGVectorStore
from langchain_postgres.v2.hybrid_search_config import HybridSearchConfig, reciprocal_rank_fusion
from langchain_postgres.v2.indexes import HNSWIndex, HNSWQueryOptions
from psycopg.conninfo import conninfo_to_dict
lazy from langchain_huggingface import HuggingFaceEmbeddings

from benchmarks.common import execute_statements, get_fastest_model_options
from benchmarks.compare.adapters.base import (
    CLIENT_COUNT,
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

COLUMN_TYPES = {name: "timestamptz" if name.endswith("_at") else "text" for name in METADATA_FIELDS}


def build_hybrid_config(text: str = "") -> HybridSearchConfig:
    # Each search needs a new config, because the store writes the first query's text into it.
    return HybridSearchConfig(
        tsv_column="content_tsv",
        fts_query=text,
        fusion_function=reciprocal_rank_fusion,
        primary_top_k=TOP_K,
        secondary_top_k=TOP_K,
    )


def extract_metadata(ticket: Record) -> Record:
    values = {name: ticket.get(name) or None for name in METADATA_FIELDS}
    return {
        name: datetime.fromisoformat(value) if value and name.endswith("_at") else value
        for name, value in values.items()
    }


def create_engine(url: str) -> PGEngine:
    parameters = conninfo_to_dict(url)
    return PGEngine.from_connection_string(
        f"postgresql+asyncpg://postgres@/{parameters['dbname']}?host={parameters['host']}",
        pool_size=CLIENT_COUNT,
        connect_args={"server_settings": ITERATIVE_SCAN_SETTINGS},
    )


def create_store(engine: PGEngine, embeddings: Embeddings, ef_search: int | None = None) -> PGVectorStore:
    return PGVectorStore.create_sync(
        engine,
        embeddings,
        "tickets",
        metadata_columns=list(METADATA_FIELDS),
        hybrid_search_config=build_hybrid_config(),
        index_query_options=HNSWQueryOptions(ef_search) if ef_search else None,
    )


class LangChainAdapter(Adapter):
    engine: PGEngine | None = None

    @cached_property
    def embeddings(self) -> Embeddings:
        embeddings = HuggingFaceEmbeddings(
            model_name=self.model_name, model_kwargs=get_fastest_model_options()
        )
        embeddings._client.max_seq_length = self.max_tokens
        return embeddings

    def create_schema(self, url: str) -> None:
        self._create_table(url)
        self._create_indexes(url)

    def load_collection(self, url: str, size: int) -> None:
        self._create_table(url)
        execute_statements(
            url,
            "CREATE TRIGGER tsv BEFORE INSERT ON tickets FOR EACH ROW"
            " EXECUTE FUNCTION tsvector_update_trigger(content_tsv, 'pg_catalog.english', content)",
        )
        columns = ", ".join(("langchain_id", "content", "embedding", *METADATA_FIELDS, "langchain_metadata"))
        statement = f"COPY tickets ({columns}) FROM STDIN (FORMAT binary)"
        with psycopg.connect(url) as connection, connection.cursor().copy(statement.encode()) as copy:
            copy.set_types(["text", "text", "bytea", *COLUMN_TYPES.values(), "json"])
            for tickets, vectors in self.collection.iterate_batches(size):
                for ticket, vector in zip(tickets, serialize_vectors(vectors), strict=True):
                    copy.write_row(
                        (
                            ticket["id"],
                            get_ticket_text(ticket),
                            vector,
                            *extract_metadata(ticket).values(),
                            {},
                        )
                    )
        execute_statements(url, "DROP TRIGGER tsv ON tickets")
        self._create_indexes(url)

    def build_index(self, url: str) -> None:
        self._create_admin_store(url).apply_vector_index(HNSWIndex())

    def open_database(self, url: str, ef_search: int | None = None) -> None:
        self.store = create_store(self._connect(url), self.embeddings, ef_search)

    def search_tickets(self, mode: str, query: Query) -> list[str]:
        date_filter = {"created_at": {"$lt": datetime.fromisoformat(query.before)}} if query.before else {}
        filters = {**query.get_equality_filters(), **date_filter} or None
        config = build_hybrid_config(query.text) if mode == "hybrid" else None
        if query.vector:
            hits = self.store.similarity_search_with_score_by_vector(
                query.vector, TOP_K, filters, hybrid_search_config=config
            )
        else:
            hits = self.store.similarity_search_with_score(
                query.text, TOP_K, filters, hybrid_search_config=config
            )
        return [document.id for document, _ in hits]

    def add_tickets(self, tickets: list[Record], vectors: Vectors | None) -> None:
        documents = [
            Document(get_ticket_text(ticket), id=ticket["id"], metadata=extract_metadata(ticket))
            for ticket in tickets
        ]
        if vectors is None:
            self.store.add_documents(documents)
        else:
            self.store.add_embeddings(
                [document.page_content for document in documents],
                vectors.tolist(),
                [document.metadata for document in documents],
                [document.id for document in documents],
            )

    def _connect(self, url: str) -> PGEngine:
        if self.engine:
            asyncio.run(self.engine.close())
        self.engine = create_engine(url)
        return self.engine

    def _create_admin_store(self, url: str) -> PGVectorStore:
        """Return a store for building indexes, which needs no model."""
        return create_store(self._connect(url), DeterministicFakeEmbedding(size=1))

    def _create_table(self, url: str) -> None:
        self._connect(url).init_vectorstore_table(
            "tickets",
            self.collection.dimensions,
            id_column=Column("langchain_id", "text"),
            metadata_columns=[Column(name, column_type) for name, column_type in COLUMN_TYPES.items()],
            hybrid_search_config=build_hybrid_config(),
        )

    def _create_indexes(self, url: str) -> None:
        self._create_admin_store(url).apply_hybrid_search_index()
        execute_statements(url, "CREATE INDEX ON tickets (category)")


if __name__ == "__main__":
    serve_requests(LangChainAdapter)
