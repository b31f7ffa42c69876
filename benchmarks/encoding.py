"""Compare the encoder with sentence-transformers at its fastest, on the same texts and token limit."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
lazy from sentence_transformers import SentenceTransformer

from benchmarks.common import (
    ResultStore,
    build_parser,
    format_table,
    get_fastest_model_options,
    log_progress,
    measure_seconds,
)
from benchmarks.dataset import get_first_line, get_ticket_text, read_jsonl, read_tickets
from ticketsearch.encoders import MAX_TOKENS, load_encoder
from ticketsearch.encoders.base import truncate_texts
from ticketsearch.encoders.torch_models import TorchEncoder
from ticketsearch.settings import DEFAULT_MODEL

type EncodeFunction = Callable[[list[str]], Any]

QUERY_COUNT = 40
QUERY_ROUNDS = 4
BULK_ROUNDS = 2
ACCURACY_SAMPLE_SIZE = 32  # tickets compared with the float32 reference
BASELINE, PROJECT = "sentence-transformers", "ticketsearch"


def sample_evenly(texts: list[str], count: int) -> list[str]:
    """Return at most `count` evenly spaced elements of `texts`."""
    return [texts[index] for index in np.linspace(0, len(texts) - 1, min(count, len(texts)), dtype=int)]


def time_interleaved(
    encoders: dict[str, EncodeFunction], batches: list[list[str]], round_count: int
) -> dict[str, float]:
    """Return each encoder's median seconds per batch. The encoders' order alternates between rounds."""
    timings: dict[str, list[float]] = {name: [] for name in encoders}
    for round_index in range(round_count):
        for name in sorted(encoders, reverse=round_index % 2 == 1):
            time.sleep(0.3)  # lets the previous encoder's threads stop spinning
            encoders[name](batches[0][:8])
            timings[name] += [measure_seconds(partial(encoders[name], batch)) for batch in batches]
    return {name: median(seconds) for name, seconds in timings.items()}


def measure_encoders(model_name: str, queries: list[str], tickets: list[str]) -> dict[str, Any]:
    """Return the speed of both encoders, and the cosine of their vectors to the float32 reference."""
    encoder, reference = load_encoder(model_name), TorchEncoder(model_name)
    baseline = SentenceTransformer(model_name, device="cpu", **get_fastest_model_options())
    baseline.max_seq_length = min(baseline.max_seq_length or MAX_TOKENS, MAX_TOKENS)
    query_encoders: dict[str, EncodeFunction] = {
        BASELINE: partial(baseline.encode, prompt=reference.prompts["query"]),
        PROJECT: encoder.encode_queries,
    }
    document_encoders: dict[str, EncodeFunction] = {
        BASELINE: partial(baseline.encode, prompt=reference.prompts["document"]),
        PROJECT: encoder.encode_documents,
    }

    log_progress("Timing short queries, then tickets in bulk")
    query_seconds = time_interleaved(query_encoders, [[query] for query in queries], QUERY_ROUNDS)
    bulk_seconds = time_interleaved(document_encoders, [tickets], BULK_ROUNDS)

    sample = sample_evenly(tickets, ACCURACY_SAMPLE_SIZE)
    expected = np.concatenate([reference.encode_queries(queries), reference.encode_documents(sample)])
    runtimes = {BASELINE: str(baseline.dtype).removeprefix("torch."), PROJECT: encoder.runtime}
    results = {}
    for name, runtime in runtimes.items():
        vectors = np.concatenate([query_encoders[name](queries), document_encoders[name](sample)])
        cosines = np.vecdot(vectors, expected) / np.linalg.norm(vectors, axis=1)
        results[name] = {
            "runtime": runtime,
            "query_ms": 1000 * query_seconds[name],
            "tickets_per_second": len(tickets) / bulk_seconds[name],
            "mean_cosine": float(cosines.mean()),
            "min_cosine": float(cosines.min()),
        }
    return results


def format_results(results: dict[str, Any]) -> str:
    """Return the results as a Markdown table."""
    rows = [
        (
            f"{name}, {result['runtime']}",
            f"{result['query_ms']:.2f}",
            f"{result['tickets_per_second']:,.0f}",
            f"{result['mean_cosine']:.4f} ({result['min_cosine']:.4f})",
        )
        for name, result in results.items()
    ]
    query_speedup = results[BASELINE]["query_ms"] / results[PROJECT]["query_ms"]
    bulk_speedup = results[PROJECT]["tickets_per_second"] / results[BASELINE]["tickets_per_second"]
    header = ("Encoder", "Short query, ms", "Tickets per second", "Cosine to float32: mean (minimum)")
    return format_table(header, [*rows, ("Speedup", f"{query_speedup:.1f}x", f"{bulk_speedup:.1f}x", "")])


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a sentence-transformers model or directory")
    parser.add_argument("--tickets", type=int, default=256, help="number of tickets, sampled evenly")
    arguments = parser.parse_args()
    queries = [get_first_line(query["text"]) for query in read_jsonl(arguments.data / "queries.jsonl")]
    texts = sample_evenly(list(map(get_ticket_text, read_tickets(arguments.data))), arguments.tickets)
    results = measure_encoders(arguments.model, sample_evenly(queries, QUERY_COUNT), truncate_texts(texts))
    if arguments.model == DEFAULT_MODEL:
        ResultStore(arguments.work)["encoding"] = results
    print(format_results(results))


if __name__ == "__main__":
    main()
