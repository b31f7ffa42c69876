"""Relevance labels, and the ranking quality measured with them."""

from typing import Annotated

import fastapi
from fastapi import APIRouter, Request, Response

from ticketsearch.errors import InputError
from ticketsearch.evaluation.measures import DEPTH, evaluate
from ticketsearch.evaluation.selection import select_measurable_queries
from ticketsearch.models import Ticket
from ticketsearch.repositories.labelling import LabellingQueue, compute_ticket_digest
from ticketsearch.repositories.labels import LabelRepository, Query
from ticketsearch.repositories.search_options import Mode, parse_statuses
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.web import label_schemas as schemas
from ticketsearch.web import ticket_views
from ticketsearch.web.error_handlers import ApiError
from ticketsearch.web.service import (
    Service,
    ServiceDependency,
    build_json_response,
    get_text_modes,
    get_ticket_or_404,
    run_long_job,
)

# Each query costs one search. `ticketsearch evaluate` has no limit.
MAX_EVALUATED_QUERIES = 300

router = APIRouter(tags=["labels"])


@router.post("/labels", status_code=204)
def save_label(service: ServiceDependency, body: schemas.LabelRequest) -> None:
    """Records a judge's vote on whether a ticket helped with a query. Similar searches use it at once."""
    with service.open_repository(writable=True) as tickets:
        labels = LabelRepository(tickets.session)
        query, ticket = _resolve_query(labels, body), get_ticket_or_404(tickets, body.ticket_id)
        if body.ticket_digest not in (None, compute_ticket_digest(ticket)):
            raise ApiError(409, "ticket_changed", f"Ticket {ticket.id!r:.80} has changed since it was read.")
        labels.judge(query, ticket.id, body.relevance, body.judge.strip(), vector=body.vector)


@router.post("/labels/withdraw", status_code=204)
def withdraw_label(service: ServiceDependency, body: schemas.WithdrawRequest) -> None:
    """Deletes a judge's vote, if it exists."""
    with service.open_repository(writable=True) as tickets:
        labels = LabelRepository(tickets.session)
        query_id = _resolve_query(labels, body).id
        judges = [
            label.judge
            for label in labels.labels(query_id)
            if label.ticket_id == body.ticket_id and label.relevance is not None
        ]
        if body.judge is None and len(judges) > 1:
            raise InputError(f"{len(judges)} judges have voted; give `judge`.")
        for judge in judges if body.judge is None else [body.judge.strip()]:
            labels.forget(query_id, body.ticket_id, judge)


@router.get("/labels", response_model=schemas.LabelList)
def list_labels(service: ServiceDependency, query_id: str | None = None) -> Response:
    """Every label, or those of one query."""
    with service.open_repository() as tickets:
        return build_json_response({"labels": LabelRepository(tickets.session).labels(query_id)})


@router.get("/labels/waiting", response_model=schemas.PendingLabels)
def get_pending_label(
    service: ServiceDependency, skip: Annotated[int, fastapi.Query(ge=0, le=schemas.MAX_SKIPPED_PAIRS)] = 0
) -> Response:
    """The next query and ticket to be judged, whether or not a labeller has leased them."""
    with service.open_repository() as tickets:
        pairs = LabelRepository(tickets.session).waiting(1, skip)
        return _build_pending_response(service, tickets, pairs[0] if pairs else None)


@router.post("/labels/next", response_model=schemas.PendingLabels)
def lease_pending_label(service: ServiceDependency, body: schemas.LeaseRequest) -> Response:
    """The next query and ticket to be judged, which other labellers do not get for five minutes."""
    with service.open_repository(writable=True) as tickets:
        skipped = [(pair.query_id, pair.ticket_id) for pair in body.skipped]
        pair = LabellingQueue(tickets.session).lease_next(body.labeller, skipped)
        return _build_pending_response(service, tickets, pair)


@router.post("/labels/unpool", status_code=204)
def unpool_query(service: ServiceDependency, body: schemas.UnpoolRequest) -> None:
    """Takes a query off the list to be judged. Other judges' votes stay."""
    with service.open_repository(writable=True) as tickets:
        LabellingQueue(tickets.session).remove_query(body.query_id, body.judge and body.judge.strip())


@router.post("/labels/pool", response_model=schemas.PoolResult)
async def pool_labels(request: Request, service: ServiceDependency, body: schemas.PoolRequest) -> Response:
    """Puts each query's first k hits, in every search mode, on the list to be judged."""

    def run_job() -> object:
        with service.open_repository(writable=True) as tickets:
            labels = LabelRepository(tickets.session)
            if body.texts is None:
                queries = select_measurable_queries(
                    tickets, labels.qrels(), MAX_EVALUATED_QUERIES, status=parse_statuses(body.status)
                )[:MAX_EVALUATED_QUERIES]
            else:
                queries = [Query.of(text) for text in body.texts]
            modes = get_text_modes(tickets)
            return {
                "added": sum(
                    labels.pool(queries, body.k, mode=mode, status=parse_statuses(body.status))
                    for mode in modes
                )
            }

    return await run_long_job(request, service, run_job)


@router.get("/quality", response_model=schemas.QualityReport)
async def get_quality(
    request: Request, service: ServiceDependency, mode: Mode = "hybrid", status: str = "solved"
) -> Response:
    """Precision@1 to 10 of one search mode, over up to 300 queries that were pooled or are fully judged."""

    def run_job() -> object:
        with service.open_repository() as tickets:
            if mode == "semantic" and mode not in get_text_modes(tickets):
                raise InputError("Labelled queries have no vectors, and this database's model makes none.")
            qrels = LabelRepository(tickets.session).qrels()
            queries = select_measurable_queries(
                tickets, qrels, MAX_EVALUATED_QUERIES, status=parse_statuses(status)
            )
            report = {"mode": mode, "labelled_queries": len(queries)}
            if not queries:
                return report | {"queries": 0, "unjudged": 0, "precision": []}
            evaluation = evaluate(
                tickets, queries[:MAX_EVALUATED_QUERIES], qrels, mode=mode, status=parse_statuses(status)
            )
        precision = [{"k": k, **evaluation.measure(f"P@{k}")._asdict()} for k in range(1, DEPTH + 1)]
        return report | {
            "queries": len(evaluation.queries),
            "unjudged": evaluation.unjudged,
            "precision": precision,
        }

    return await run_long_job(request, service, run_job)


def _build_pending_response(
    service: Service, tickets: TicketRepository, pair: tuple[Query, Ticket] | None
) -> Response:
    judged, total = LabelRepository(tickets.session).progress()
    view = None
    if pair:
        query, ticket = pair
        view = {
            "query": {"id": query.id, "text": ticket_views.render_query_text(tickets, query.text)},
            "ticket": ticket_views.build_ticket_detail(tickets, service.url_template, ticket, None),
            "ticket_digest": compute_ticket_digest(ticket),
        }
    return build_json_response({"judged": judged, "total": total, "next": view})


def _resolve_query(labels: LabelRepository, body: schemas.LabelKey) -> Query:
    if body.text is not None and body.query_id is None:
        return Query.of(body.text)
    if body.text is not None or body.query_id is None:
        raise InputError("Give either the query's `text` or its `query_id`.")
    if (query := labels.query(body.query_id)) is None:
        raise ApiError(404, "query_not_found", f"There is no query {body.query_id!r:.80}.")
    return query
