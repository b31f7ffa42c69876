"""Recurring problems and current outages."""

from fastapi import APIRouter, Request, Response

from ticketsearch.trends.outages import find_matching_outage, find_outages
from ticketsearch.web import trend_schemas
from ticketsearch.web.service import (
    SearchServiceDependency,
    ServiceDependency,
    build_json_response,
    run_long_job,
)
lazy from ticketsearch.trends.problems import find_problems, list_plot_months

router = APIRouter(tags=["trends"])


@router.post("/problems", response_model=trend_schemas.ProblemList)
async def list_problems(
    request: Request, service: ServiceDependency, body: trend_schemas.ProblemsRequest
) -> Response:
    """The recurring problems, largest first. It reads every ticket that passes the filters."""

    def run_job() -> object:
        with service.open_repository() as tickets:
            problems = find_problems(tickets, **body.model_dump())
        return {"problems": [problem.to_dict() for problem in problems], "months": list_plot_months(problems)}

    return await run_long_job(request, service, run_job)


@router.post("/outages", response_model=trend_schemas.OutageList)
def list_outages(service: SearchServiceDependency, body: trend_schemas.OutagesRequest) -> Response:
    """Groups of similar tickets that arrive far faster than usual, most significant first."""
    with service.open_repository() as tickets:
        outages = find_outages(tickets, **body.model_dump())
    return build_json_response({"outages": [outage.to_dict() for outage in outages]})


@router.post("/outages/match", response_model=trend_schemas.OutageMatch)
def match_outage(service: SearchServiceDependency, body: trend_schemas.OutageMatchRequest) -> Response:
    """The current outage that a query describes, if there is one."""
    with service.open_repository() as tickets:
        outages = service.outage_cache.get_outages(tickets)
        outage = find_matching_outage(tickets, **body.model_dump(), outages=outages)
    return build_json_response({"outage": outage and outage.to_dict()})
