"""State and helpers shared by the routes."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json
from sqlalchemy import Engine, QueuePool
from sqlalchemy.orm import Session

from ticketsearch.database.statements import translate_errors
from ticketsearch.database.timeouts import set_statement_timeout
from ticketsearch.errors import InputError, ModelError
from ticketsearch.models.ticket import Ticket
from ticketsearch.repositories.search_options import MODES, Mode
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.web.cancellation import RequestCancellation
from ticketsearch.web.error_handlers import ApiError
from ticketsearch.web.links import TicketUrlTemplate
from ticketsearch.web.metrics import ServerMetrics
from ticketsearch.web.outage_cache import OutageCache

DEFAULT_SEARCH_TIMEOUT_SECONDS = 10.0


class Service:
    """The application state. Each request gets a shallow copy with its own cancellation and timeout.

    Args:
        engine: The database.
        url_template: The template for links to the ticketing system.
        search_timeout_seconds: How long a search waits for a connection, and for each statement.
    """

    def __init__(
        self,
        engine: Engine,
        url_template: TicketUrlTemplate,
        search_timeout_seconds: float = DEFAULT_SEARCH_TIMEOUT_SECONDS,
    ) -> None:
        self.engine, self.url_template = engine, url_template
        self.search_timeout_seconds = search_timeout_seconds
        self.statement_timeout_seconds: float | None = None
        self.cancellation = RequestCancellation()
        # Blocked searches leave one connection for health checks and writes.
        pool_size = engine.pool.size() if isinstance(engine.pool, QueuePool) else 1
        self.search_slots = asyncio.Semaphore(max(pool_size - 1, 1))
        self.metrics = ServerMetrics(engine)
        self.long_job_lock = asyncio.Lock()
        self.outage_cache = OutageCache()
        # Read-only transactions enforce on a primary the restrictions of a hot standby.
        self._read_only_engine = engine.execution_options(postgresql_readonly=True)

    @contextmanager
    def open_repository(
        self, model: str | None = None, *, writable: bool = False
    ) -> Iterator[TicketRepository]:
        """Yield a repository for `model` in a new transaction, which is read-only unless `writable`.

        A read-only transaction is cancelled when the client disconnects; a write runs to completion.

        Raises:
            InputError: The database has no model named `model`.
            DatabaseError: The database is unreachable or rejected a statement.
        """
        if not writable:
            self.cancellation.raise_if_disconnected()
        with (
            translate_errors(),
            Session(self.engine if writable else self._read_only_engine) as session,
            session.begin(),
            ExitStack() as stack,
        ):
            if not writable:
                stack.enter_context(self.cancellation.track_connection(session.connection()))
            if self.statement_timeout_seconds:
                set_statement_timeout(session.connection(), self.statement_timeout_seconds)
            tickets = TicketRepository(session, model)
            if model is not None:
                try:
                    tickets.current_model()
                except ModelError as error:  # an unknown name is a client error, not an outage
                    raise InputError(str(error)) from error
            yield tickets


async def _provide_service(request: Request) -> AsyncIterator[Service]:
    service: Service = copy.copy(request.app.state.service)
    service.cancellation = RequestCancellation()
    watcher = asyncio.create_task(service.cancellation.cancel_on_disconnect(request))
    try:
        yield service
    finally:
        watcher.cancel()


ServiceDependency = Annotated[Service, Depends(_provide_service, scope="function")]


async def _provide_search_service(service: ServiceDependency) -> AsyncIterator[Service]:
    service.statement_timeout_seconds = service.search_timeout_seconds
    try:
        # Waiting on the event loop keeps the worker threads free for other routes.
        await asyncio.wait_for(service.search_slots.acquire(), service.search_timeout_seconds)
    except TimeoutError:
        raise ApiError(503, "timeout", "Every connection to the database is in use; try again.") from None
    try:
        yield service
    finally:
        service.search_slots.release()


SearchServiceDependency = Annotated[Service, Depends(_provide_search_service, scope="function")]


def build_json_response(content: object) -> Response:
    """Serialize `content`, skipping FastAPI's response validation. The tests validate the models instead."""
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")


async def run_long_job(request: Request, service: Service, job: Callable[[], object]) -> Response:
    """Run `job` under a lock, so that long jobs cannot exhaust the connection pool."""
    async with service.long_job_lock:
        if await request.is_disconnected():
            raise HTTPException(408, "The client disconnected.")
        return build_json_response(await run_in_threadpool(job))


def get_text_modes(tickets: TicketRepository) -> tuple[Mode, ...]:
    """Return the modes that accept a query without a vector: only "keyword" for an external model."""
    return MODES if tickets.current_model().embeds else ("keyword",)


def get_ticket_or_404(tickets: TicketRepository, ticket_id: str) -> Ticket:
    if (ticket := tickets.get(ticket_id)) is None:
        raise build_not_found_error(ticket_id)
    return ticket


def build_not_found_error(ticket_id: str) -> HTTPException:
    return ApiError(404, "ticket_not_found", f"There is no ticket {ticket_id!r:.80}.")
