"""Compare ticketsearch with langchain-postgres and pgvector-haystack. See docs/benchmarks.md."""
