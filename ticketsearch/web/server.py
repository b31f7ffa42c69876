"""The listening socket and the Uvicorn server."""

import logging
import socket

import uvicorn
from fastapi import FastAPI

from ticketsearch.errors import InputError, ModelError
from ticketsearch.web.service import Service

logger = logging.getLogger("ticketsearch")


def create_listener(host: str, port: int) -> socket.socket:
    """Bind `host` and `port`, before any model loads. Raise InputError if the address is unavailable."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise InputError(f"Cannot listen on {host} port {port} ({error}); see --host and --port.") from error
    # Inherited by connections. Otherwise Nagle's algorithm delays each response body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def preload_model(service: Service) -> None:
    """Check the database and load its model, so that the first search has no load latency."""
    try:
        with service.open_repository() as tickets:
            if tickets.current_model().embeds:
                tickets.embed("ready")
    except ModelError as error:
        logger.warning("%s Until it loads, only keyword search works.", error)


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
