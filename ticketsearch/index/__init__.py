"""The optional HNSW or LSH index: building it concurrently, dropping it, and measuring its recall."""

from ticketsearch.index.inspection import IndexStatus, status
from ticketsearch.index.maintenance import build_disable_sql, build_enable_sql, disable, enable

__all__ = ["IndexStatus", "build_disable_sql", "build_enable_sql", "disable", "enable", "status"]
