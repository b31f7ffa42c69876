"""Prometheus metrics of the embedding queue and the worker. No metric or label contains ticket text."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Engine

from ticketsearch.database.statements import translate_errors
from ticketsearch.database.timeouts import set_statement_timeout
from ticketsearch.errors import DatabaseError, InputError
from ticketsearch.repositories.queue_statistics import get_queue_statistics

SCRAPE_TIMEOUT_SECONDS = 5

_QUEUE_GAUGES = {
    "depth": "Tickets waiting for a vector.",
    "oldest_age_seconds": "How long the oldest of them has waited; 0 if there is none.",
    "set_aside": "Tickets that are no longer retried.",
}


class QueueCollector(Collector):
    """Reads the queue from the database at each scrape."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with translate_errors(), self._engine.connect() as connection:
                set_statement_timeout(connection, SCRAPE_TIMEOUT_SECONDS)
                queues = get_queue_statistics(connection)
        except DatabaseError:
            queues = None
        yield GaugeMetricFamily(
            "ticketsearch_database_up", "1 if the queue could be read.", int(queues is not None)
        )
        for name, documentation in _QUEUE_GAUGES.items():
            gauge = GaugeMetricFamily(f"ticketsearch_queue_{name}", documentation, labels=["model"])
            for queue in queues or ():
                gauge.add_metric([queue.model], getattr(queue, name))
            yield gauge


def create_registry(engine: Engine) -> CollectorRegistry:
    """Return a registry with the metrics of this process and of the queue in `engine`'s database."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(QueueCollector(engine))
    return registry


class WorkerMetrics:
    """The metrics that a `Worker` updates, registered in `registry`."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._batch_seconds = Histogram(
            "ticketsearch_worker_batch_duration_seconds",
            "Time that the model took for one batch.",
            ["model"],
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60),
            registry=registry,
        )
        self._embedded = Counter(
            "ticketsearch_worker_embedded_tickets", "Tickets embedded.", ["model"], registry=registry
        )
        self._failures = Counter(
            "ticketsearch_worker_failed_batches",
            "Batches on which the model failed.",
            ["model"],
            registry=registry,
        )

    @contextmanager
    def measure_batch(self, model_name: str, ticket_count: int) -> Iterator[None]:
        """Record the duration and outcome of the block, which embeds `ticket_count` tickets."""
        with (
            self._failures.labels(model_name).count_exceptions(),
            self._batch_seconds.labels(model_name).time(),
        ):
            yield
        self._embedded.labels(model_name).inc(ticket_count)


@contextmanager
def serve_worker_metrics(engine: Engine, host: str, port: int) -> Iterator[tuple[WorkerMetrics, int]]:
    """Serve /metrics on `host` and `port` from a thread, and yield the metrics and the bound port.

    Raises:
        InputError: The address is unavailable.
    """
    registry = create_registry(engine)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port} ({error}); see --metrics-port.") from error
    with server:
        try:
            yield WorkerMetrics(registry), server.server_port
        finally:
            server.shutdown()
