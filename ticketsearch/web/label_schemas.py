"""Request and response bodies of the label and quality routes."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from ticketsearch.repositories.search_options import Mode
from ticketsearch.web.schemas import RequestBody, ResponseBody, TicketDetail, Vector

MAX_QUERIES = 100
MAX_SKIPPED_PAIRS = 10_000

type JudgeName = Annotated[str, Field(pattern=r"\S", max_length=100)]


class LabelKey(RequestBody):
    text: str | None = None
    """The query, which is stored with the label. Give this or `query_id`."""
    query_id: str | None = None
    ticket_id: str


class LabelRequest(LabelKey):
    relevance: int = Field(ge=0, le=100)
    """0 for did not help, 1 or more for helped."""
    judge: JudgeName
    """The name stored with the label. Each judge has one vote for a query and a ticket."""
    vector: Vector | None = None
    """The query's own vector. No model runs then."""
    ticket_digest: str | None = None
    """The digest of the text that was judged. If the ticket has changed since, the status is 409."""


class WithdrawRequest(LabelKey):
    judge: JudgeName | None = None
    """Whose vote to withdraw. Required if several judges have voted."""


class Label(ResponseBody):
    query_id: str
    ticket_id: str
    relevance: int | None
    """Null while the judgement is pending."""
    judge: str | None
    judged_at: datetime | None


class LabelList(ResponseBody):
    labels: list[Label]


class PoolRequest(RequestBody):
    texts: list[str] | None = Field(None, max_length=MAX_QUERIES, min_length=1)
    """New queries. Without them, those that `quality` measures."""
    k: int = Field(3, ge=1, le=10)
    """How many hits of each search mode are to be judged."""
    status: str = "solved"


class PoolResult(ResponseBody):
    added: int


class UnpoolRequest(RequestBody):
    query_id: str
    judge: JudgeName | None = None
    """The judge whose votes for the query are deleted too."""


class PairKey(RequestBody):
    query_id: str
    ticket_id: str


class LeaseRequest(RequestBody):
    labeller: JudgeName
    """Any string that identifies the client."""
    skipped: list[PairKey] = Field([], max_length=MAX_SKIPPED_PAIRS)


class QueryView(ResponseBody):
    id: str
    text: str


class PendingPair(ResponseBody):
    query: QueryView
    ticket: TicketDetail
    ticket_digest: str


class PendingLabels(ResponseBody):
    judged: int
    total: int
    next: PendingPair | None


class PrecisionAtK(ResponseBody):
    k: int
    mean: float
    low: float
    high: float


class QualityReport(ResponseBody):
    mode: Mode
    queries: int
    """The number of evaluated queries."""
    labelled_queries: int
    """The number of queries that were listed for labelling or are fully judged."""
    unjudged: int
    """The number of hits without a label, which count as not relevant."""
    precision: list[PrecisionAtK]
    """With 95% intervals. Empty when there are no labels."""
