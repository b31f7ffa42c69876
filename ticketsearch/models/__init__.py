"""The mapped classes, the search result type, and ticket validation."""

from ticketsearch.models.base import Base
from ticketsearch.models.boilerplate import BoilerplatePattern, LearnedBoilerplate
from ticketsearch.models.embedding import Embedding, EmbeddingModel, LshHash, queue_view
from ticketsearch.models.embedding_request import EmbeddingRequest
from ticketsearch.models.hit import Hit
from ticketsearch.models.keywords import CollectionStatistics, Spelling, TermStatistic, TicketKeywords
from ticketsearch.models.label import QueryEmbedding, StoredLabel, StoredQuery
from ticketsearch.models.removal import Removal
from ticketsearch.models.settings import ImportMapping, RankingSettings
from ticketsearch.models.ticket import Ticket

__all__ = [
    "Base",
    "BoilerplatePattern",
    "CollectionStatistics",
    "Embedding",
    "EmbeddingModel",
    "EmbeddingRequest",
    "Hit",
    "ImportMapping",
    "LearnedBoilerplate",
    "LshHash",
    "QueryEmbedding",
    "RankingSettings",
    "Removal",
    "Spelling",
    "StoredLabel",
    "StoredQuery",
    "TermStatistic",
    "Ticket",
    "TicketKeywords",
    "queue_view",
]
