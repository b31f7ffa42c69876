"""Prometheus metrics of the server. Labels come from fixed sets, never from a request's text or path."""

import time
from collections.abc import Sequence

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Histogram, generate_latest
from sqlalchemy import Engine
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ticketsearch.metrics import create_registry
from ticketsearch.models.hit import Hit


class ServerMetrics:
    """The metrics of one server, with those of the queue in `engine`'s database."""

    def __init__(self, engine: Engine) -> None:
        self.registry = create_registry(engine)
        self.request_seconds = Histogram(
            "ticketsearch_http_request_duration_seconds",
            "Time until the response starts.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self._searches = Counter(
            "ticketsearch_searches",
            "Searches by their best hit: strong, weak or none.",
            ["mode", "best_hit"],
            registry=self.registry,
        )

    def count_search(self, mode: str, hits: Sequence[Hit]) -> None:
        best_hit = "strong" if any(hit.strong for hit in hits) else "weak" if hits else "none"
        self._searches.labels(mode, best_hit).inc()


def get_metrics(request: Request) -> Response:
    return Response(
        generate_latest(request.app.state.service.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )


class MetricsMiddleware:
    """ASGI middleware that records the latency of API requests."""

    def __init__(self, app: ASGIApp, metrics: ServerMetrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"].startswith("/api/"):
                route = scope.get("route")
                is_routed = route is not None and scope["method"] in (getattr(route, "methods", None) or ())
                labels = (scope["method"], route.path_format) if route and is_routed else ("other", "other")
                latency = self.metrics.request_seconds.labels(*labels, message["status"])
                latency.observe(time.perf_counter() - start_time)
            await send(message)

        await self.app(scope, receive, send_and_record)
