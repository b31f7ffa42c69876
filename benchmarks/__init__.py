"""Benchmarks, run from the checkout as `python -m benchmarks.NAME`. See docs/benchmarks.md."""

import os

# Benchmarks repeat queries, and must time the model each time. Subprocesses inherit this.
os.environ["TICKETSEARCH_QUERY_CACHE"] = "off"
