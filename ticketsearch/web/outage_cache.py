"""The current outages, shared by all searches of one server."""

import time

from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.trends.outages import Outage, find_outages, list_recent_ids

MAX_AGE_SECONDS = 30


class OutageCache:
    """Valid for MAX_AGE_SECONDS, and only while the same recent tickets are visible."""

    def __init__(self) -> None:
        self._entry: tuple[float, set[str], list[Outage]] = (0, set(), [])

    def get_outages(self, tickets: TicketRepository) -> list[Outage]:
        """Return `find_outages(tickets)`."""
        expires_at, cached_ids, outages = self._entry
        recent_ids = set(list_recent_ids(tickets))
        if recent_ids != cached_ids or time.monotonic() > expires_at:
            outages = find_outages(tickets)
            self._entry = time.monotonic() + MAX_AGE_SECONDS, recent_ids, outages
        return outages
