"""Search routes: stored tickets for API clients, and rendered views for the page."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from ticketsearch.errors import InputError, ModelError
from ticketsearch.models.hit import Hit
from ticketsearch.repositories.tickets import TicketRepository
from ticketsearch.web import schemas, ticket_views
from ticketsearch.web.hit_views import build_hit_views, build_query_views
from ticketsearch.web.service import SearchServiceDependency, build_json_response, get_ticket_or_404

_OPEN_MATCH_OPTIONS: dict[str, Any] = {"k": 3, "distinct_fixes": False}

router = APIRouter(tags=["search"])


@router.post("/search", response_model=schemas.HitList)
def search_tickets(service: SearchServiceDependency, body: schemas.SearchRequest) -> Response:
    """The k tickets that fit a text, a vector or both, best first."""
    with service.open_repository(body.model) as tickets:
        hits = _run_search(tickets, body)
    service.metrics.count_search(body.mode, hits)
    return build_json_response({"hits": [hit.to_dict() for hit in hits]})


@router.post("/similar", response_model=schemas.HitList)
def find_similar_tickets(service: SearchServiceDependency, body: schemas.SimilarRequest) -> Response:
    """The k tickets most like a stored one. Runs no model."""
    with service.open_repository(body.model) as tickets:
        return build_json_response({"hits": [hit.to_dict() for hit in _run_similar(tickets, body)]})


@router.post("/embed", response_model=schemas.QueryEmbedding)
def embed_query(service: SearchServiceDependency, body: schemas.EmbedRequest) -> Response:
    """The vector that a search uses for a text, for the `embedding` argument in SQL."""
    with service.open_repository(body.model) as tickets:
        model = tickets.current_model()
        if not model.embeds:
            raise InputError(f"The model {model.name} is external, so it cannot embed text.")
        vector = TicketRepository(tickets.session, model.name).embed(body.text)
    return build_json_response({"model": model.name, "vector": vector.tolist()})


@router.post("/display/search", response_model=schemas.SearchView)
def search_ticket_views(service: SearchServiceDependency, body: schemas.SearchRequest) -> Response:
    """The same search, for display: rendered excerpts, URLs, labels and the words to highlight."""
    with service.open_repository(body.model) as tickets:
        hits = _fetch_for_display(_run_search, tickets, body)
        service.metrics.count_search(body.mode, hits)
        open_matches = tickets.find_open_matches(
            body.text or "", hits, vector=body.vector, **body.get_options() | _OPEN_MATCH_OPTIONS
        )
        views = build_hit_views(tickets, service.url_template, hits, body.text, body.k)
        return build_json_response(views | build_query_views(tickets, body.text, open_matches))


@router.post("/display/similar", response_model=schemas.HitViewList)
def find_similar_ticket_views(service: SearchServiceDependency, body: schemas.SimilarRequest) -> Response:
    """Similar tickets, for display."""
    with service.open_repository(body.model) as tickets:
        hits = _fetch_for_display(_run_similar, tickets, body)
        return build_json_response(build_hit_views(tickets, service.url_template, hits, None, body.k))


@router.post("/display/ticket", response_model=schemas.TicketDetail)
def get_ticket_detail(service: SearchServiceDependency, body: schemas.TicketDetailRequest) -> Response:
    """One ticket, rendered for display."""
    with service.open_repository() as tickets:
        return build_json_response(
            ticket_views.build_ticket_detail(
                tickets, service.url_template, get_ticket_or_404(tickets, body.id), body.text
            )
        )


def _run_search(tickets: TicketRepository, body: schemas.SearchRequest) -> list[Hit]:
    if body.text is None and body.vector is None:
        raise InputError("Search for a `text`, a `vector`, or both.")
    try:
        return tickets.search(body.text or "", vector=body.vector, **body.get_options())
    except ModelError as error:
        if body.mode == "semantic" and body.vector is None and not tickets.current_model().embeds:
            raise InputError(str(error)) from error  # a missing vector is a client error, not an outage
        raise


def _run_similar(tickets: TicketRepository, body: schemas.SimilarRequest) -> list[Hit]:
    try:
        return tickets.similar(body.id, **body.get_options())
    except InputError:
        get_ticket_or_404(tickets, body.id)
        raise


def _fetch_for_display[R: schemas.RankingOptions](
    run_search: Callable[[TicketRepository, R], list[Hit]], tickets: TicketRepository, body: R
) -> list[Hit]:
    """Return more than `body.k` hits: enough to count the strong ones, and to know whether more follow."""
    max_count = schemas.MAX_DISPLAYED_HITS
    if body.k > max_count:
        raise InputError(f"k must be at most {max_count} for display; got {body.k}.")
    count = min(max(body.k + schemas.LOOKAHEAD_COUNT, schemas.MIN_COUNTED_HITS), max_count)
    return run_search(tickets, body.model_copy(update={"k": count}))
