"""The application factory: routes, static files and middleware."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ticketsearch.web import (
    error_handlers,
    label_routes,
    search_routes,
    status_routes,
    ticket_routes,
    trend_routes,
)
from ticketsearch.web.access import AccessPolicy
from ticketsearch.web.metrics import MetricsMiddleware, get_metrics
from ticketsearch.web.middleware import METRICS_PATH, SecurityMiddleware
from ticketsearch.web.schemas import ErrorResponse
from ticketsearch.web.service import Service


def create_app(service: Service, access_policy: AccessPolicy) -> FastAPI:
    """Return the ASGI application that serves `service` to the clients that `access_policy` accepts."""
    error_response = {"model": ErrorResponse, "description": "One line that names the cause."}
    app = FastAPI(
        title="ticketsearch",
        summary="Find the solved helpdesk tickets that help most.",
        version=version("ticketsearch"),
        docs_url=None,  # both documentation pages load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": error_response, "5XX": error_response},
        exception_handlers={HTTPException: _handle_error, RequestValidationError: _handle_error},
        generate_unique_id_function=lambda route: route.name,
        # Telemetry records would include request bodies, which contain ticket text.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.add_middleware(SecurityMiddleware, access_policy=access_policy)
    app.add_middleware(MetricsMiddleware, metrics=service.metrics)
    app.add_api_route(METRICS_PATH, get_metrics, include_in_schema=False)
    for routes in (search_routes, ticket_routes, label_routes, trend_routes, status_routes):
        app.include_router(routes.router, prefix="/api")
    app.frontend("/", directory=Path(__file__).with_name("static"), fallback=None)
    if access_policy.has_tokens:  # checked in the middleware, so FastAPI does not document them
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


async def _handle_error(_: Request, error: Exception) -> Response:
    return error_handlers.build_error_response(error)
