"""Access control (hosts, origins, tokens, body sizes), and startup and shutdown of `serve`."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx2
import pytest

from tests.support.web_server import SEARCH_TOKEN, WRITE_TOKEN, run_server
from ticketsearch.web import peer_credentials
from ticketsearch.web.access import AccessPolicy

TICKET = {"title": "Printer offline", "status": "solved"}
JSON_HEADERS = {"Content-Type": "application/json"}


@contextmanager
def open_client(engine, access_policy=None):
    with (
        run_server(engine, access_policy) as base_url,
        httpx2.Client(base_url=base_url, trust_env=False) as client,
    ):
        yield client


def build_auth_header(token):
    return {"Authorization": f"Bearer {token}"}


def test_tokenless_server_accepts_only_local_same_origin_requests(engine, tickets):
    with open_client(engine) as client:
        own_origin = str(client.base_url).rstrip("/")
        for headers, status in [
            ({"Host": "tickets.example.com"}, 400),
            ({"Host": "localhost.example.com"}, 400),
            ({"Host": "localhost@example.com"}, 400),
            ({"Origin": "https://example.com"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "cross-site"}, 403),
            ({"X-Forwarded-For": "192.0.2.1"}, 403),
            ({"Content-Type": "text/plain"}, 415),
        ]:
            response = client.put("api/tickets/1", json=TICKET, headers=headers)
            assert (response.status_code, list(response.json())) == (status, ["error"]), headers
        assert tickets.count() == 0
        assert client.get("", headers={"Host": "tickets.example.com"}).status_code == 400
        for headers in [{}, {"Host": "localhost:8000"}, {"Host": "[::1]:8000"}, {"Origin": own_origin}]:
            assert client.put("api/tickets/1", json=TICKET, headers=headers).status_code == 200
        # A shared link is followed from another site.
        assert client.get("", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can act as another user")
def test_tokenless_server_rejects_other_users(engine, tickets):
    with open_client(engine) as client:
        assert client.put("api/tickets/1", json=TICKET).status_code == 200

        def run_curl(path, *options):
            command = [
                "curl",
                "-qs",
                "--noproxy",
                "*",
                "-w",
                " %{http_code}",
                *options,
                f"{client.base_url}{path}",
            ]
            return subprocess.run(command, user=65534, capture_output=True, text=True, check=True).stdout

        for options in [(), ("-X", "DELETE")]:
            assert re.fullmatch(r".*only the user who started it.* 403", run_curl("api/tickets/1", *options))
        assert run_curl("api/health").endswith(" 200")
    assert tickets.count() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="sock_diag is a Linux interface")
def test_peer_uid_is_known_only_while_the_client_socket_is_open():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server_address = listener.getsockname()
        with socket.create_connection(server_address) as client:
            client_address = client.getsockname()
            assert peer_credentials.get_peer_uid(client_address, server_address) == os.geteuid()
        assert peer_credentials.get_peer_uid(client_address, server_address) is None
        assert peer_credentials.get_peer_uid(server_address, server_address) is None


def test_token_is_generated_where_peers_cannot_be_identified(engine, monkeypatch):
    monkeypatch.setattr(peer_credentials, "get_peer_uid", lambda *_: None)
    policy = AccessPolicy()
    with open_client(engine, policy) as client:
        assert client.get("api/caller").status_code == 401
        headers = build_auth_header(policy.generated_token)
        assert client.get("api/caller", headers=headers).json() == {"role": "write"}
        assert client.get("api/caller", headers=headers | {"Host": "example.com"}).status_code == 400


def test_token_roles(engine, tickets):
    with open_client(engine, AccessPolicy(SEARCH_TOKEN, WRITE_TOKEN)) as client:
        schema = client.get("openapi.json").json()
        assert schema["security"] == [{"token": []}]
        routes = [(method, path) for path, methods in schema["paths"].items() for method in methods]
        assert len(routes) > 15

        def find_routes_with_status(status, **options):
            return {
                route for route in routes if client.request(*route, json={}, **options).status_code == status
            }

        private = set(routes) - {("get", "/api/health")}
        assert find_routes_with_status(401) == private
        assert find_routes_with_status(401, headers=build_auth_header(WRITE_TOKEN[:-1])) == private
        assert find_routes_with_status(401, params={"token": WRITE_TOKEN}) == private
        assert find_routes_with_status(403, headers=build_auth_header(SEARCH_TOKEN)) == {
            ("post", "/api/tickets"),
            ("put", "/api/tickets/{id}"),
            ("delete", "/api/tickets/{id}"),
        }
        assert tickets.count() == 0
        assert (
            client.put("api/tickets/1", json=TICKET, headers=build_auth_header(WRITE_TOKEN)).status_code
            == 200
        )
        label = {"text": "printer", "ticket_id": "1", "relevance": 1, "judge": "tester"}
        assert (
            client.post("api/labels", json=label, headers=build_auth_header(SEARCH_TOKEN)).status_code == 204
        )
        custom_host_headers = {"Host": "tickets.example.com", **build_auth_header(SEARCH_TOKEN)}
        assert client.get("api/caller", headers=custom_host_headers).json() == {"role": "search"}


def test_allowed_hosts(engine):
    with open_client(engine, AccessPolicy(SEARCH_TOKEN, WRITE_TOKEN, ["Tickets.example.com"])) as client:
        for headers, status in [
            ({"Host": "tickets.example.com:8443", "X-Forwarded-For": "192.0.2.1"}, 200),
            ({"Origin": "https://tickets.example.com"}, 200),  # a proxy has rewritten the host
            ({"Host": "other.example.com"}, 400),
            ({"Origin": "https://other.example.com"}, 403),
        ]:
            assert (
                client.get("api/caller", headers=headers | build_auth_header(SEARCH_TOKEN)).status_code
                == status
            )


def test_body_size_limits(engine):
    with open_client(engine) as client:
        for path, size in [("/api/search", 4_000_001), ("/api/tickets", 32_000_001)]:
            # Rejected by Content-Length: the body is never sent.
            with closing(HTTPConnection("127.0.0.1", client.base_url.port, timeout=30)) as connection:
                connection.request("POST", path, headers={**JSON_HEADERS, "Content-Length": str(size)})
                assert connection.getresponse().status == 413
        chunked = client.post("api/search", content=iter([b" " * 100_000] * 41), headers=JSON_HEADERS)
        assert (chunked.status_code, chunked.json()) == (413, {"error": "The request is larger than 4 MB."})
        assert (
            client.put("api/tickets/1", json={**TICKET, "attributes": {"log": "x" * 5_000_000}}).status_code
            == 200
        )


def test_security_headers(engine):
    with open_client(engine) as client:
        for path, status in [("", 200), ("main.js", 200), ("api/health", 200), ("docs", 404), ("redoc", 404)]:
            response = client.get(path)
            policy = response.headers["Content-Security-Policy"]
            assert (response.status_code, response.headers["X-Content-Type-Options"]) == (status, "nosniff")
            assert policy.startswith("default-src 'none'")
            assert not re.search(r"unsafe|http|\*", policy)
        assert client.get("api/labels").headers["Cache-Control"] == "no-store"


def test_only_the_panel_can_be_framed_and_only_by_listed_origins(engine):
    def get_frame_ancestors(client, path):
        return re.search("frame-ancestors (.*?);", client.get(path).headers["Content-Security-Policy"])[1]

    with open_client(engine) as client:
        assert get_frame_ancestors(client, "panel.html") == "'none'"
    policy = AccessPolicy(frame_origins=["https://a.example.com/", "http://b.example.com:8080"])
    with open_client(engine, policy) as client:
        assert get_frame_ancestors(client, "panel.html") == "https://a.example.com http://b.example.com:8080"
        assert get_frame_ancestors(client, "") == "'none'"
        assert client.get("api/caller", headers={"Origin": "https://a.example.com"}).status_code == 403


@pytest.mark.parametrize(
    ("arguments", "tokens", "message"),
    [
        (["--host", "0.0.0.0"], ("", ""), "set both"),
        (["--host", ""], ("", ""), "set both"),
        (["--allow-host", "tickets.example.com"], ("", ""), "set both"),
        ([], (SEARCH_TOKEN, ""), "set both"),
        ([], ("hunter2", WRITE_TOKEN), "16 to 500"),
        ([], (WRITE_TOKEN, WRITE_TOKEN), "must differ"),
        (["--allow-host", "https://example.com/"], (SEARCH_TOKEN, WRITE_TOKEN), "bare name"),
        (["--allow-frame", "*"], ("", ""), "must be an origin"),
        (["--allow-frame", "https://example.com; script-src *"], ("", ""), "must be an origin"),
        ([], ("", ""), "Cannot listen"),
    ],
)
def test_serve_rejects_invalid_settings(run_cli, monkeypatch, arguments, tokens, message):
    monkeypatch.setenv("TICKETSEARCH_SEARCH_TOKEN", tokens[0])
    monkeypatch.setenv("TICKETSEARCH_WRITE_TOKEN", tokens[1])
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = run_cli("serve", "--port", occupied_socket.getsockname()[1], *arguments)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert message in result.err
    assert not any(token in result.err for token in tokens if token)


def test_serve_does_not_migrate(run_cli, empty_database_url):
    result = run_cli("serve", "--port", 0)
    assert result.code == 1
    assert "ticketsearch db upgrade" in result.err


@pytest.mark.one_server("connects read-only")
def test_serve_read_only_startup_logging_and_shutdown(url):
    environment = os.environ | {"PGOPTIONS": "-c default_transaction_read_only=on"}
    command = [sys.executable, "-m", "ticketsearch", "serve", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as server:
        try:
            base_url = re.fullmatch(r"Serving on (http://127\.0\.0\.1:\d+/) .*\n", server.stdout.readline())[
                1
            ]
            response = httpx2.post(
                f"{base_url}api/search", json={"text": "private"}, trust_env=False, timeout=60
            )
            assert response.json() == {"hits": []}
        finally:
            server.send_signal(signal.SIGINT)
        assert server.stdout.read().strip() == ""
    assert server.returncode in (0, 130)
