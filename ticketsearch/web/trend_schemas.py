"""Request and response bodies of the routes for problems and outages."""

from datetime import datetime

from pydantic import Field

from ticketsearch.repositories.search_options import Mode
from ticketsearch.web.schemas import Names, RequestBody, ResponseBody, Time, Vector


class ProblemsRequest(RequestBody):
    k: int | None = Field(None, ge=1)
    """The maximum number of problems; all by default."""
    category: str | Names | None = None
    before: Time | None = None
    after: Time | None = None


class Fix(ResponseBody):
    resolution: str
    """A masked excerpt from the ticket `source_id`."""
    source_id: str
    is_internal: bool
    count: int
    ticket_ids: list[str]


class RecurringProblem(ResponseBody):
    title: str
    count: int
    open_count: int
    share_without_fix: float | None
    """Of the closed tickets; null if all are open."""
    monthly_counts: dict[str, int]
    """By YYYY-MM in UTC. Empty months are omitted."""
    fixes: list[Fix]
    ticket_ids: list[str]


class ProblemList(ResponseBody):
    problems: list[RecurringProblem]
    months: list[str]
    """A common axis for plots of `monthly_counts`."""


class OutagesRequest(RequestBody):
    at: Time | None = None
    """The time to check, instead of now."""
    category: str | Names | None = None


class OutageMatchRequest(RequestBody):
    text: str
    vector: Vector | None = None
    mode: Mode = "hybrid"


class Outage(ResponseBody):
    title: str
    count: int
    window_hours: int
    expected_count: float
    """The usual number of such tickets in `window_hours`."""
    first_created_at: datetime
    last_created_at: datetime
    ticket_ids: list[str]


class OutageList(ResponseBody):
    outages: list[Outage]


class OutageMatch(ResponseBody):
    outage: Outage | None
