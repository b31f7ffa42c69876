"""Measure the web server's throughput, with one client and with many.

Starts `ticketsearch serve` on the database at URL, which it only reads, and sends the queries of
DATA/queries.jsonl: alternately a first line and a whole text.
"""

import itertools
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from typing import Any

import numpy as np

from benchmarks.common import TICKETSEARCH_COMMAND, build_parser, log_progress
from benchmarks.dataset import get_first_line, read_jsonl

CLIENT_COUNT = 32
ACCESS_SETTINGS = ("TICKETSEARCH_SEARCH_TOKEN", "TICKETSEARCH_WRITE_TOKEN", "TICKETSEARCH_ALLOW_HOST")


@contextmanager
def run_web_server(url: str) -> Iterator[int]:
    """Run `ticketsearch serve` on the database at `url`, without a query cache, and yield its port."""
    command = [*TICKETSEARCH_COMMAND, "serve", "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name not in ACCESS_SETTINGS}
    environment |= {"TICKETSEARCH_DATABASE_URL": url, "TICKETSEARCH_QUERY_CACHE": "off"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            for line in server.stderr or ():
                if match := re.match(r"Serving on http://127\.0\.0\.1:(\d+)/", line):
                    break
                log_progress(line.rstrip())
            else:
                raise SystemExit("The server exited before it printed its address.")
            yield int(match[1])
        finally:
            server.terminate()


def send_request(connection: HTTPConnection, method: str, path: str, body: Any) -> None:
    """Send `body` as JSON to `path` under /api. Raises HTTPException if the status is not a success."""
    content = None if body is None else json.dumps(body).encode()
    connection.request(method, f"/api/{path}", content, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    if response.status >= 300:
        raise HTTPException(f"{method} {path}: {response.status} {answer.decode()}")


def run_load_test(
    port: int, client_count: int, duration_seconds: float, queries: list[str]
) -> dict[str, Any]:
    """Run `client_count` closed-loop clients, which share one cycle through `queries`."""
    query_cycle = itertools.cycle(queries)
    timings: list[float] = []
    errors: list[str] = []
    start = time.perf_counter()

    def run_client(_: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while (request_start := time.perf_counter()) < start + duration_seconds:
                try:
                    send_request(connection, "POST", "search", {"text": next(query_cycle), "status": "any"})
                    timings.append(time.perf_counter() - request_start)
                except (OSError, HTTPException) as error:
                    errors.append(repr(error))
                    connection.close()

    with ThreadPoolExecutor(client_count) as pool:
        list(pool.map(run_client, range(client_count)))
    return {
        "per_second": len(timings) / (time.perf_counter() - start),
        "error_count": len(errors),
        "first_errors": errors[:3],
        **summarize_latency(timings),
    }


def summarize_latency(seconds: list[float]) -> dict[str, float]:
    """Return the count, and the median, 95th percentile and maximum in milliseconds."""
    median, p95, maximum = 1000 * np.percentile(seconds, [50, 95, 100])
    return {"count": len(seconds), "median_ms": median, "p95_ms": p95, "max_ms": maximum}


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("url")
    parser.add_argument("--seconds", type=float, default=60, help="the duration of each load test")
    arguments = parser.parse_args()
    texts = [query["text"].strip() for query in read_jsonl(arguments.data / "queries.jsonl")]
    queries = [query for text in texts for query in (get_first_line(text), text)]
    with run_web_server(arguments.url) as port:
        for client_count in (1, CLIENT_COUNT):
            print(client_count, json.dumps(run_load_test(port, client_count, arguments.seconds, queries)))


if __name__ == "__main__":
    main()
