"""The `serve` command."""

from contextlib import nullcontext
from typing import Annotated

from typer import Option

from ticketsearch.cli.output import print_message
from ticketsearch.settings import get_setting
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.demo import create_demo_engine
lazy from ticketsearch.web import server
lazy from ticketsearch.web.access import AccessPolicy
lazy from ticketsearch.web.app import create_app
lazy from ticketsearch.web.links import TicketUrlTemplate
lazy from ticketsearch.web.service import Service
lazy from ticketsearch.worker import Worker

WORKER_BATCH_SIZE = 16  # small, because a shutdown waits for the current batch


def serve(
    host: Annotated[
        str,
        Option(
            help="The address to listen on. Any but loopback needs "
            "TICKETSEARCH_SEARCH_TOKEN and TICKETSEARCH_WRITE_TOKEN."
        ),
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            envvar="TICKETSEARCH_ALLOW_HOST",
            help="An accepted Host header, such as a reverse proxy's name. Can be repeated.",
        ),
    ] = None,
    allow_frame: Annotated[
        list[str] | None,
        Option(
            metavar="ORIGIN",
            envvar="TICKETSEARCH_ALLOW_FRAME",
            help="An origin whose pages may embed the panel. Can be repeated.",
        ),
    ] = None,
    connections: Annotated[int, Option(min=2, max=40, help="The size of the database connection pool.")] = 8,
    search_timeout: Annotated[
        float, Option(min=0.1, max=3600, help="Seconds that a search may wait for the database.")
    ] = 10,
    demo: Annotated[bool, Option("--demo", help="Serve the sample tickets instead of your own.")] = False,
) -> None:
    """Serve the search page and the HTTP API. On the embedded database, also embed queued tickets."""
    access_policy = AccessPolicy.from_settings(host, allow_host or (), allow_frame or ())
    url_template = TicketUrlTemplate(get_setting("TICKET_URL"))
    with server.create_listener(host, port) as listener:
        # No overflow: a new connection has an empty plan cache.
        engine = (create_demo_engine if demo else connect)(pool_size=connections, max_overflow=0)
        service = Service(engine, url_template, search_timeout)
        server.preload_model(service)
        app = create_app(service, access_policy)
        print_message(f"Serving on {server.get_base_url(listener)} until Ctrl-C.")
        if access_policy.generated_token:
            print_message(f"Sign in with the token {access_policy.generated_token}")
        needs_worker = not demo and not get_setting("DATABASE_URL")
        with (
            Worker(connect(), batch=WORKER_BATCH_SIZE).run_in_background() if needs_worker else nullcontext()
        ):
            server.create_server(app).run([listener])
