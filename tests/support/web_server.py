"""The real server on a free loopback port, in a thread of the test's process."""

import threading
from contextlib import contextmanager

from ticketsearch.web import server
from ticketsearch.web.access import AccessPolicy
from ticketsearch.web.app import create_app
from ticketsearch.web.links import TicketUrlTemplate
from ticketsearch.web.service import Service

SEARCH_TOKEN = "search-0123456789abcdef"
WRITE_TOKEN = "write-0123456789abcdef"


@contextmanager
def run_server(engine, access_policy=None, ticket_url=None, **service_options):
    """Run the server and yield its base URL."""
    service = Service(engine, TicketUrlTemplate(ticket_url), **service_options)
    uvicorn_server = server.create_server(create_app(service, access_policy or AccessPolicy()))
    with server.create_listener("127.0.0.1", 0) as listener, run_in_thread(uvicorn_server, listener):
        yield server.get_base_url(listener)


@contextmanager
def run_in_thread(uvicorn_server, listener):
    thread = threading.Thread(target=uvicorn_server.run, args=[[listener]])
    thread.start()
    try:
        yield
    finally:
        uvicorn_server.should_exit = True
        thread.join()
