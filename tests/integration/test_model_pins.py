"""The endpoint and the probe that a database records for each model."""

import pytest

from tests.support.embedding_server import EmbeddingServer
from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, get_ids, make_ticket
from ticketsearch import ModelError, TicketRepository
from ticketsearch.admin import model_switch
from ticketsearch.encoders import loading
from ticketsearch.worker import Worker

pytestmark = pytest.mark.model(BAG_OF_WORDS_MODEL)


@pytest.fixture(autouse=True)
def restart(monkeypatch):
    """Forget the loaded models, as a new process would."""
    monkeypatch.setattr(loading, "_loaded", {})
    return loading._loaded.clear


@pytest.fixture
def populated(tickets, session, embedding_server):
    tickets.save_all([make_ticket("1", "printer jam"), make_ticket("2", "vpn drops")])
    session.commit()


def search_ids(session, text="vpn"):
    try:
        return get_ids(TicketRepository(session).search(text, 1, mode="semantic"))
    finally:
        session.rollback()


def test_texts_go_only_to_the_pinned_endpoint(
    populated, session, url, embedding_server, monkeypatch, run_cli
):
    endpoint = embedding_server.environment["OPENAI_BASE_URL"]
    assert run_sql(url, "SELECT endpoint FROM ticketsearch.models") == [(endpoint,)]
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    assert search_ids(session) == ["2"]
    with EmbeddingServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other_endpoint := other.environment["OPENAI_BASE_URL"])
        with pytest.raises(ModelError, match="needs OPENAI_API_KEY"):
            search_ids(session, "jam")
        assert other.requests == other.probe_requests == []

        other.weights = "other"
        assert "has changed" in run_cli("model", "endpoint", other_endpoint).err
        other.weights = ""
        assert run_cli("model", "endpoint", other_endpoint).code == 0
        assert search_ids(session, "printer") == ["1"] and len(other.requests) == 1


def test_changed_weights_are_detected_and_reset(
    populated, tickets, session, url, embedding_server, restart, run_cli
):
    assert run_cli("db", "status").code == 0
    embedding_server.weights = "retrained"
    restart()
    with pytest.raises(ModelError, match="has changed"):
        search_ids(session)
    assert tickets.save_all([make_ticket("3", "mail")]) == (1, 0)
    session.commit()
    status = run_cli("db", "status")
    assert status.code == 1 and "has changed" in status.err

    assert run_cli("model", "reset").code != 0
    assert run_cli("model", "reset", "--yes").code == run_cli("worker", "--once").code == 0
    assert tickets.search("vpn drops", 1)[0].cosine == pytest.approx(1, abs=1e-6)
    assert run_cli("db", "status").code == 0


def test_added_pair_detects_a_changed_query_model(populated, engine, session, tmp_path, restart):
    for side in ("query", "document"):
        (tmp_path / side).write_text("printer 1 0\nvpn 0 1\n")
    name = model_switch.add_model(engine, f"query={tmp_path}/query,document={tmp_path}/document").name
    (tmp_path / "query").write_text("printer 1 0\nvpn 0 -1\n")
    restart()
    with pytest.raises(ModelError, match=r"has changed .*probe cosine -?0\.00"):
        Worker(engine).drain(name)


def test_replacing_the_initial_model_clears_its_pin(engine, tickets, embedding_server, monkeypatch):
    Worker(engine).drain()
    monkeypatch.setenv("TICKETSEARCH_MODEL", "openai:other:32")
    assert tickets.save_all([make_ticket("1")]) == (1, 1)


def test_queue_error_and_log_omit_ticket_text(tickets, session, engine, url, embedding_server, caplog):
    embedding_server.fail_on = "confidential"
    tickets.save(make_ticket("1", "confidential"))
    session.commit()
    Worker(engine).drain()
    [(error,)] = run_sql(url, "SELECT error FROM ticketsearch.queue")
    assert "status 400" in error and "status 400" in caplog.text
    assert "confidential" not in error + caplog.text
