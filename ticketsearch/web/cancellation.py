"""Cancellation of a request's database statements when its client disconnects."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException, Request
from sqlalchemy import Connection

from ticketsearch.database.timeouts import cancel_statement
from ticketsearch.errors import DatabaseError

# Most searches end within one interval, and a cancel request costs PostgreSQL a process.
CANCEL_INTERVAL_SECONDS = 0.2


class RequestCancellation:
    """Links one request, on the event loop, to the connection that its handler uses in a worker thread."""

    def __init__(self) -> None:
        self._is_disconnected = False
        self._connection: Connection | None = None
        # Held while cancelling, so that the connection cannot be serving another request by then.
        self._lock = threading.Lock()

    def raise_if_disconnected(self) -> None:
        if self._is_disconnected:
            raise HTTPException(408, "The client disconnected.")

    @contextmanager
    def track_connection(self, connection: Connection) -> Iterator[None]:
        """Make the statements of `connection` cancellable. Raise HTTPException 408 if the client has left."""
        self.raise_if_disconnected()
        self._connection = connection
        try:
            yield
        except DatabaseError:
            self.raise_if_disconnected()  # a cancellation is no server error
            raise
        finally:
            with self._lock:
                self._connection = None

    async def cancel_on_disconnect(self, request: Request) -> None:
        """Run until cancelled. The body of `request` must have been read."""
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self._is_disconnected = True
        while True:  # a cancel request that arrives between two statements has no effect
            await asyncio.sleep(CANCEL_INTERVAL_SECONDS)
            await asyncio.to_thread(self._cancel_statement)

    def _cancel_statement(self) -> None:
        with self._lock:
            if self._connection is not None:
                cancel_statement(self._connection)
