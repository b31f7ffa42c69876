"""Request and response bodies. Types are validated here; the repositories validate the values."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ticketsearch.models.ticket import Status
from ticketsearch.repositories.search_options import Mode

MAX_K = 1000
MAX_OFFSET = 10_000
MAX_DISPLAYED_HITS = 100
# Strong hits are counted among at least this many. More would need a second round of ranking.
MIN_COUNTED_HITS = 40
LOOKAHEAD_COUNT = 10
MAX_TICKETS = 1000

type Time = Annotated[
    str, Field(description="ISO 8601; in UTC if it names no zone.", examples=["2026-03-01"])
]
type Vector = Annotated[list[float], Field(max_length=16_000, fail_fast=True)]
type Names = Annotated[list[str], Field(fail_fast=True)]
type ModelName = Annotated[
    str,
    Field(description="One of the database's models. Vectors of any other model are then rejected."),
]


class RequestBody(BaseModel):
    # A misspelt filter must not be ignored.
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class ResponseBody(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class ErrorResponse(ResponseBody):
    error: str


class RankingOptions(RequestBody):
    k: int = Field(10, ge=1, le=MAX_K)
    mode: Mode = "hybrid"
    status: str = "solved"
    """solved, open, rejected, several with commas, or any."""
    category: str | Names | None = None
    """One category, or any of several."""
    before: Time | None = None
    after: Time | None = None
    attributes: dict[str, Any] | Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None
    """JSON that the ticket's attributes must contain, or a list of alternatives."""
    ids: Names | None = None
    """Only these tickets. An empty list matches none."""
    exclude: str | Names | None = None
    """The id of a ticket to omit, or several."""
    offset: int = Field(0, ge=0, le=MAX_OFFSET)
    """The number of hits to skip."""
    exact: bool = False
    """Bypass the index."""
    distinct_fixes: bool = False
    """One hit for each distinct fix, with the other tickets in `same_fix_ids`."""
    rerank: bool = False
    votes: bool = True
    """Let the labels of similar queries count."""
    model: ModelName | None = None

    def get_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `search` and `similar`."""
        return {name: getattr(self, name) for name in RankingOptions.model_fields if name != "model"}


class SearchRequest(RankingOptions):
    text: str | None = None
    vector: Vector | None = None
    """The query's own vector, with or without its text. No model runs then."""


class SimilarRequest(RankingOptions):
    id: str


class EmbedRequest(RequestBody):
    text: str
    model: ModelName | None = None


class QueryEmbedding(ResponseBody):
    model: str
    vector: list[float]


class TicketFields(RequestBody):
    title: str | None = None
    description: str | None = None
    resolution: str | None = None
    status: Status
    category: str | None = None
    created_at: Time | None = None
    resolved_at: Time | None = None
    attributes: dict[str, Any] | None = None


class SaveTicketRequest(TicketFields):
    id: str | None = None
    """If given, the same as in the URL path."""
    vector: Vector | None = None


class BatchTicket(TicketFields):
    id: str
    vector: Vector | None = None
    """Required for every ticket of the list, or for none."""


class SaveResult(ResponseBody):
    written: int
    """Tickets that were new or changed."""
    embedded: int
    """Tickets that got a new vector."""


class TicketBase(ResponseBody):
    id: str
    title: str | None
    description: str | None
    resolution: str | None
    status: Status
    category: str | None
    created_at: datetime | None
    resolved_at: datetime | None


class StoredTicket(TicketBase):
    attributes: dict[str, Any]


class Hit(StoredTicket):
    score: float
    """The sort key; not a probability."""
    cosine: float | None
    """Exact. Null when the query or the ticket has no vector."""
    keyword_match: float
    keyword_bonus: float
    language_bonus: float
    age_penalty: float
    rerank_bonus: float
    vote_bonus: float
    fix_penalty: float
    duplicate_bonus: float
    has_fix: bool
    """Whether the resolution says what was done."""
    same_fix_ids: list[str]
    """With `distinct_fixes`, the other matching tickets with this fix."""
    strong: bool
    """Whether the match is significant, rather than only the nearest available."""


class HitList(ResponseBody):
    hits: list[Hit]


class TicketView(TicketBase):
    """A ticket with its markup rendered as plain text."""

    url: str | None
    """Its URL in the ticketing system."""
    cut: list[str]
    """The names of the truncated fields."""
    copy_text: str
    """The resolution as it was written: verbatim, unless it is stored as HTML."""
    resolution_internal: bool
    """Whether the resolution comes from a note that only agents may read."""


class Vote(ResponseBody):
    judge: str | None
    relevance: int


class HitView(TicketView):
    score: float
    cosine: float | None
    strong: bool
    has_fix: bool
    """Whether the resolution says what was done."""
    same_fix_ids: list[str]
    """With `distinct_fixes`, the other matching tickets with this fix."""
    votes: list[Vote]
    """Each judge's label for this query's text."""


class HitViewList(ResponseBody):
    hits: list[HitView]
    marked: list[str]
    """The words of these hits that match the query."""
    has_more: bool
    """Whether a higher k would return more hits."""
    strong_count: int
    """The number of strong hits, including those beyond k."""
    strong_count_is_capped: bool
    """Whether more strong hits may follow those that were counted."""


class TicketReference(ResponseBody):
    id: str
    title: str


class SearchView(HitViewList):
    searched_text: str | None
    """The query without its markup, secrets and boilerplate. Null if nothing was removed."""
    open_matches: list[TicketReference]
    """Open tickets that match strongly, if no hit does."""


class TicketDetailRequest(RequestBody):
    id: str
    text: str | None = None
    """The query whose words are highlighted."""


class TicketDetail(TicketView):
    original: TicketView | None
    """For a ticket closed as a duplicate, the ticket that has the fix."""
    stored_texts: dict[Literal["description", "resolution"], str]
    """The unrendered text of the fields that rendering changes."""
    attributes: dict[str, Any]
    marked: list[str]


class HealthStatus(ResponseBody):
    status: Literal["ok"]


class CallerRole(ResponseBody):
    role: Literal["search", "write"]


class Overview(ResponseBody):
    modes: list[Mode]
    """The modes that accept a query without a vector."""
    statuses: dict[Status, int]
    categories: list[str]
    """The 500 most frequent."""
