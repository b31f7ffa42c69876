"""The Prometheus metrics of the server and the worker."""

import socket

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, make_ticket
from tests.support.web_server import SEARCH_TOKEN, WRITE_TOKEN, run_server
from ticketsearch import connect
from ticketsearch.metrics import create_registry, serve_worker_metrics
from ticketsearch.web.access import AccessPolicy
from ticketsearch.worker import Worker


def read_samples(exposition, name):
    """Return the values of the metric `name`, by their label values in the order of the label names."""
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == f"ticketsearch_{name}"
    }


def test_server_metrics_count_requests_without_their_text(engine, tickets):
    tickets.save(make_ticket("PRIVATE-1", "Printer offline"), [1, 0, 0])
    tickets.session.commit()
    with (
        run_server(engine, AccessPolicy(SEARCH_TOKEN, WRITE_TOKEN)) as base_url,
        httpx2.Client(base_url=base_url, trust_env=False) as client,
    ):
        assert client.get("metrics").status_code == 401
        client.headers["Authorization"] = f"Bearer {SEARCH_TOKEN}"
        client.post("api/search", json={"text": "printer offline"})
        client.post("api/search", json={"text": "private"})
        client.post("api/display/search", json={"vector": [0, 1, 0], "mode": "semantic"})
        client.get("api/tickets/PRIVATE-1")
        client.get("api/private")
        exposition = client.get("metrics").text

    assert read_samples(exposition, "searches_total") == {
        ("strong", "hybrid"): 1,
        ("none", "hybrid"): 1,
        ("weak", "semantic"): 1,
    }
    assert read_samples(exposition, "http_request_duration_seconds_count") == {
        ("POST", "/search", "200"): 2,
        ("POST", "/display/search", "200"): 1,
        ("GET", "/tickets/{id}", "200"): 1,
        ("other", "other", "404"): 1,
    }
    assert "private" not in exposition.lower()


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_worker_metrics_follow_the_queue(url, engine, tickets, embedding_server):
    tickets.save_all([make_ticket(key, f"Printer {key}") for key in "abc"], defer=True)
    tickets.session.commit()
    run_sql(
        url,
        "UPDATE ticketsearch.embeddings SET queued_at = now() - interval '1 day' WHERE ticket_id = 'a'",
        "UPDATE ticketsearch.embeddings SET due_at = NULL, error = 'Failed' WHERE ticket_id = 'c'",
    )
    with serve_worker_metrics(engine, "127.0.0.1", 0) as (metrics, port):

        def scrape(*names):
            exposition = httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
            return [read_samples(exposition, name)[BAG_OF_WORDS_MODEL,] for name in names]

        queue_metrics = ("queue_depth", "queue_oldest_age_seconds", "queue_set_aside")
        assert scrape(*queue_metrics) == [2, pytest.approx(86_400, rel=0.05), 1]
        Worker(engine, metrics=metrics).drain()
        assert scrape(*queue_metrics) == [0, 0, 1]
        assert scrape("worker_embedded_tickets_total", "worker_failed_batches_total") == [2, 0]


def test_unreachable_database_is_a_metric(tmp_path):
    registry = create_registry(connect(f"host={tmp_path}"))
    assert registry.get_sample_value("ticketsearch_database_up") == 0


def test_worker_command_serves_metrics_or_names_the_occupied_port(url, run_cli):
    assert "Serving /metrics on 127.0.0.1" in run_cli("worker", "--once", "--metrics-port", 0).err
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = run_cli("worker", "--once", "--metrics-port", occupied_socket.getsockname()[1])
    assert result.code == 1
    assert "--metrics-port" in result.err
