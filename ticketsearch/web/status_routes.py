"""Health checks, the caller's role and collection statistics."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from ticketsearch.admin import health
from ticketsearch.errors import DatabaseError, SchemaError
from ticketsearch.repositories.overview import count_tickets
from ticketsearch.web import schemas
from ticketsearch.web.service import ServiceDependency, build_json_response, get_text_modes

MAX_CATEGORIES = 500
HEALTH_TIMEOUT_SECONDS = 2

router = APIRouter(tags=["status"])


@router.get("/health", response_model=schemas.HealthStatus, openapi_extra={"security": []})
def get_health(service: ServiceDependency) -> Response:
    """200 if the database answers and has this version's schema, else 503. Cheap, and needs no token."""
    service.statement_timeout_seconds = HEALTH_TIMEOUT_SECONDS
    try:
        with service.open_repository() as tickets:
            tickets.current_model()
    except SchemaError:
        raise
    except DatabaseError as error:  # unauthenticated route: omit the database's address
        raise HTTPException(503, "The database does not answer; /api/status says why.") from error
    return build_json_response({"status": "ok"})


@router.get("/status", response_model=dict[str, Any])
def get_status(service: ServiceDependency) -> Response:
    """The report of `ticketsearch db status`, with a list of `problems`."""
    report = health.check_health(service.engine)
    if report.tickets is None:  # the check failed before counting tickets
        raise HTTPException(503, report.problems[0])
    return build_json_response(report.to_dict())


@router.get("/caller", response_model=schemas.CallerRole)
async def get_caller(request: Request) -> Response:
    """The role of the request's token."""
    return build_json_response({"role": request.state.role})


@router.get("/overview", response_model=schemas.Overview)
def get_overview(service: ServiceDependency) -> Response:
    """The available search modes, ticket counts by status, and categories."""
    with service.open_repository() as tickets:
        counts = count_tickets(tickets.session)
        modes = get_text_modes(tickets)
    categories = [name for name, _ in counts.by_category.most_common(MAX_CATEGORIES)]
    return build_json_response({"modes": modes, "statuses": counts.by_status, "categories": categories})
