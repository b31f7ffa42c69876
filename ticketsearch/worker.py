"""The worker, which embeds queued tickets. Any number of workers can run concurrently."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from ticketsearch.database import migration_runner
from ticketsearch.encoders.vector_cache import VectorCache
from ticketsearch.errors import DatabaseError, ModelError, SchemaError
from ticketsearch.repositories import embedding_models, query_vectors
from ticketsearch.repositories.embedding_models import Model, PendingModel
from ticketsearch.repositories.embedding_requests import serve_embedding_requests
from ticketsearch.repositories.queue import QueueItem, QueueRepository
lazy from ticketsearch.metrics import WorkerMetrics

log = logging.getLogger("ticketsearch")

POLL_SECONDS = 0.1
MIN_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30.0
STORE_DELAYS_SECONDS = (0, 0.05, 0.15, 0.5, 1.5)
MIN_REFRESH_INTERVAL_SECONDS = 10
QUERY_CHECK_INTERVAL_SECONDS = 10
MAX_REFRESH_TIME_FRACTION = 0.01
SHUTDOWN_TIMEOUT_SECONDS = 10
# Alerts and forms repeat their text across batches.
VECTOR_CACHE_SIZE = 4096
HEALTH_CHECK_TEXT = "the printer is not working"


class _Backoff(NamedTuple):
    seconds: float = 0.0
    deadline: float = 0.0  # on the monotonic clock


class Worker:
    """Embeds the queued tickets of every model that has an encoder.

    Args:
        engine: The database.
        batch: The maximum number of tickets that are leased at once.
        lease: The time after which a dead worker's tickets return to the queue.
        delay: The wait after a ticket's first failure. It quadruples with each further failure.
        max_attempts: The number of failures after which a ticket is set aside.
        metrics: The Prometheus metrics to update.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        batch: int = 128,
        lease: timedelta = timedelta(minutes=1),
        delay: timedelta = timedelta(seconds=2),
        max_attempts: int = 6,
        metrics: WorkerMetrics | None = None,
    ) -> None:
        self.engine, self.metrics = engine, metrics
        self.batch, self.lease, self.delay, self.max_attempts = batch, lease, delay, max_attempts
        self._next_refresh_time = 0.0
        self._vector_cache = VectorCache(VECTOR_CACHE_SIZE)
        self._is_reindexing = False
        self._next_query_check_times: dict[str, float] = {}
        self._backoff_by_model: dict[str, _Backoff] = {}

    def run(self, stop: threading.Event | None = None) -> None:
        """Embed tickets and SQL clients' queries until stop is set, retrying after outages.

        Raises:
            SchemaError: The schema is not at this version's revision.
        """
        stop = stop or threading.Event()
        backoff_seconds = 0.0
        while not stop.wait(backoff_seconds):
            try:
                with migration_runner.connect_checked(self.engine) as connection:
                    queue = QueueRepository(connection)
                    while not stop.is_set():
                        models = _list_encodable_models(connection)
                        claimed_count = sum(self._try_batch(queue, model) for model in models)
                        if time.monotonic() > self._next_refresh_time:
                            self._refresh_statistics(queue)
                        self._is_reindexing = self._is_reindexing and queue.reindex_page()
                        backoff_seconds = 0.0
                        if not self._is_reindexing and not claimed_count:
                            stop.wait(POLL_SECONDS)
            except SchemaError:
                raise
            except DatabaseError as error:
                backoff_seconds = _compute_backoff(backoff_seconds)
                log.warning("%s Trying again in %g s.", error, backoff_seconds)

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Call `run` in a thread until the block exits."""
        stop = threading.Event()
        thread = threading.Thread(target=self.run, args=[stop], name="ticketsearch worker", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(SHUTDOWN_TIMEOUT_SECONDS)

    def drain(
        self,
        model: str | None = None,
        progress: Callable[[int], object] = lambda _: None,
        stop: threading.Event | None = None,
    ) -> int:
        """Embed the tickets that are queued now, and return how many this worker claimed.

        It waits for tickets that other workers have leased, but not for those that have failed.

        Args:
            model: The name of the only model to embed for.
            progress: Called with the size of each batch.
            stop: Ends the work after the current batch.

        Raises:
            ModelError: A model cannot be loaded, or fails on every text.
        """
        stop = stop or threading.Event()
        total_count = 0
        with migration_runner.connect_checked(self.engine) as connection:
            queue = QueueRepository(connection)
            queue.refresh_statistics()
            queue.reindex_all()
            start_time = queue.get_server_time()
            for encodable_model in _list_encodable_models(connection):
                stored_model = embedding_models.get_stored_model(encodable_model)
                while model in (None, encodable_model.name) and not stop.is_set():
                    total_count += (claimed_count := self._process_batch(queue, encodable_model))
                    progress(claimed_count)
                    if time.monotonic() > self._next_refresh_time:  # calibrates on the first vectors
                        self._refresh_statistics(queue)
                    if claimed_count < self.batch and not queue.has_unfinished_items(
                        stored_model, start_time
                    ):
                        break
                    if not claimed_count:
                        stop.wait(POLL_SECONDS)
                while model in (None, encodable_model.name) and not stop.is_set():
                    if not self._embed_stored_queries(queue, encodable_model):
                        break
            self._refresh_statistics(queue)
        return total_count

    def _try_batch(self, queue: QueueRepository, model: Model | PendingModel) -> int:
        """Process one batch. A failing model has its own backoff, so that it delays no other."""
        backoff = self._backoff_by_model.get(model.name, _Backoff())
        if time.monotonic() < backoff.deadline:
            return 0
        try:
            is_active = isinstance(model, Model) and model.active
            claimed_count = serve_embedding_requests(queue.connection, model) if is_active else 0
            claimed_count += self._process_batch(queue, model)
            if time.monotonic() > self._next_query_check_times.get(model.name, 0):
                claimed_count += self._embed_stored_queries(queue, model)
        except ModelError as error:
            seconds = _compute_backoff(backoff.seconds)
            self._backoff_by_model[model.name] = _Backoff(seconds, time.monotonic() + seconds)
            log.warning("%s Trying again in %g s.", error, seconds)
            return 0
        self._backoff_by_model.pop(model.name, None)
        return claimed_count

    def _process_batch(self, queue: QueueRepository, model: Model | PendingModel) -> int:
        # The model is loaded before the claim, so that no lease expires during a download.
        model = embedding_models.pin_model(queue.connection, model)
        if items := queue.claim_items(model, self.batch, self.lease, self.max_attempts):
            try:
                self._embed_items(queue, model, items)
            except ModelError, KeyboardInterrupt:
                for item in items:
                    queue.release_item(model, item, timedelta(0), None)
                raise
        return len(items)

    def _embed_items(self, queue: QueueRepository, model: Model, items: Sequence[QueueItem]) -> None:
        """Embed and store items. After a failure, bisect them to find the ticket that causes it."""
        encoder = model.load_encoder()
        try:
            with self.metrics.measure_batch(model.name, len(items)) if self.metrics else nullcontext():
                vectors = self._vector_cache.encode(
                    encoder, model.pin, [item.content for item in items], "document"
                )
        except ModelError as error:
            encoder.encode_documents([HEALTH_CHECK_TEXT])  # raises if the model fails on every text
            if middle := len(items) // 2:
                self._embed_items(queue, model, items[:middle])
                self._embed_items(queue, model, items[middle:])
            else:
                self._record_failure(queue, model, items[0], error)
            return
        # A locked row is skipped; without a retry it would stay queued until its lease expires.
        for delay_seconds in STORE_DELAYS_SECONDS:
            time.sleep(delay_seconds)
            if queue.store_vectors(model, items, vectors):
                return

    def _embed_stored_queries(self, queue: QueueRepository, model: Model | PendingModel) -> int:
        """Embed one batch of the labelled queries that lack a vector, and return its size."""
        count = 0
        if isinstance(model, Model):
            try:
                count = query_vectors.embed_stored_queries(queue.connection, model)
            except ModelError as error:  # their votes still count by keywords
                log.warning("A labelled query could not be embedded: %s", error)
        if not count:
            self._next_query_check_times[model.name] = time.monotonic() + QUERY_CHECK_INTERVAL_SECONDS
        return count

    def _record_failure(
        self, queue: QueueRepository, model: Model, item: QueueItem, error: ModelError
    ) -> None:
        retry_delay = self.delay * 4 ** (item.attempt - 1) if item.attempt < self.max_attempts else None
        queue.release_item(model, item, retry_delay, str(error))
        outcome = "is set aside" if retry_delay is None else "failed"
        log.warning("Ticket %r %s: %s", item.ticket_id, outcome, error)

    def _refresh_statistics(self, queue: QueueRepository) -> None:
        start_time = time.monotonic()
        queue.refresh_statistics()
        query_vectors.repair_stored_queries(queue.connection)
        self._is_reindexing = True
        interval_seconds = (time.monotonic() - start_time) / MAX_REFRESH_TIME_FRACTION
        self._next_refresh_time = start_time + max(MIN_REFRESH_INTERVAL_SECONDS, interval_seconds)


def retry_failed(engine: Engine) -> int:
    """Requeue the tickets that failed or were set aside, and return their number."""
    with migration_runner.connect_checked(engine) as connection:
        return QueueRepository(connection).retry_failed_items()


def _list_encodable_models(connection: Connection) -> list[Model | PendingModel]:
    """Return the models that have an encoder, which excludes external ones."""
    current_model = embedding_models.resolve_model(connection)
    is_pending = isinstance(current_model, PendingModel)
    models = [current_model] if is_pending else embedding_models.list_models(connection)
    return [model for model in models if model.embeds]


def _compute_backoff(previous_seconds: float) -> float:
    return min(max(2 * previous_seconds, MIN_BACKOFF_SECONDS), MAX_BACKOFF_SECONDS)
