"""Embedding models and the reranker. Importing this loads no model library."""

lazy from ticketsearch.encoders.base import MAX_TOKENS, Encoder, Reranker
lazy from ticketsearch.encoders.endpoints import normalize_endpoint
lazy from ticketsearch.encoders.loading import load_encoder, load_reranker, preload_default_encoder
lazy from ticketsearch.encoders.names import normalize_model_name, parse_external_dimensions
lazy from ticketsearch.encoders.pinning import (
    ModelChangedError,
    ModelPin,
    compute_pin,
    is_downloaded,
    verify_encoder,
)
lazy from ticketsearch.encoders.vector_cache import VectorCache

__all__ = [
    "MAX_TOKENS",
    "Encoder",
    "ModelChangedError",
    "ModelPin",
    "Reranker",
    "VectorCache",
    "compute_pin",
    "is_downloaded",
    "load_encoder",
    "load_reranker",
    "normalize_endpoint",
    "normalize_model_name",
    "parse_external_dimensions",
    "preload_default_encoder",
    "verify_encoder",
]
