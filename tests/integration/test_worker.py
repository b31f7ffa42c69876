"""The queue and the worker."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from tests.support.embedding_server import build_error_reply
from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, embed_words, get_ids, make_ticket, wait_until
from ticketsearch import LabelRepository, ModelError, Query
from ticketsearch.worker import Worker

pytestmark = [pytest.mark.model(BAG_OF_WORDS_MODEL), pytest.mark.usefixtures("embedding_server")]


def list_queued_ids(url):
    return [key for (key,) in run_sql(url, "SELECT ticket_id FROM ticketsearch.queue ORDER BY 1")]


def has_embedding_of(tickets, key, text):
    cosines = {hit.ticket.id: hit.cosine for hit in tickets.search(embed_words(text), 1000, mode="semantic")}
    return cosines.get(key) == pytest.approx(1)


def test_every_write_method_indexes_and_enqueues(tickets, session, engine, url):
    tickets.save(make_ticket("deferred", "plotter"), defer=True)
    session.add(make_ticket("orm", "plotter"))
    connection = session.connection().connection.driver_connection
    connection.execute(
        "INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('sql', 'solved', 'plotter')"
    )
    with connection.cursor().copy("COPY ticketsearch.tickets (id, status, description) FROM STDIN") as copy:
        copy.write_row(("copy", "solved", "plotter"))
    expected_ids = ["copy", "deferred", "orm", "sql"]
    assert sorted(get_ids(tickets.search("plotter", mode="keyword"))) == expected_ids
    session.commit()
    assert list_queued_ids(url) == expected_ids
    assert Worker(engine).drain() == 4
    assert list_queued_ids(url) == [] and all(
        has_embedding_of(tickets, key, "plotter") for key in expected_ids
    )


def test_text_change_invalidates_vector(tickets, session, url):
    tickets.save(make_ticket("1", "printer"))
    session.commit()
    run_sql(url, "UPDATE ticketsearch.tickets SET category = 'moved', resolution = 'restarted'")
    assert get_ids(tickets.search(embed_words("printer"), category="moved")) == ["1"]
    run_sql(url, "UPDATE ticketsearch.tickets SET title = 'scanner'")
    assert tickets.search("printer") == [] and list_queued_ids(url) == ["1"]
    assert tickets.search("scanner")[0].cosine is None


@pytest.mark.one_server("Citus never changes a distribution column")
def test_id_change_preserves_vector(tickets, session, url):
    tickets.save(make_ticket("1", "printer"))
    session.commit()
    run_sql(url, "UPDATE ticketsearch.tickets SET id = '2'")
    assert has_embedding_of(tickets, "2", "printer")


def test_delete_removes_dependent_rows(tickets, session, url):
    tickets.save_all([make_ticket("1", "printer"), make_ticket("2", "scanner")])
    labels = LabelRepository(session)
    labels.judge(Query("from 1", "printer", ticket_id="1"), "2", 1, "me")
    labels.judge(Query("other", "toner"), "1", 1, "me")
    session.commit()
    assert tickets.delete("1")
    session.commit()
    for table in ("embeddings", "keywords", "queries"):
        assert run_sql(url, f"SELECT count(*) FROM ticketsearch.{table} WHERE ticket_id = '1'") == [(0,)]
    assert labels.labels() == []


def test_save_enqueues_on_model_failure(tickets, session, url, embedding_server, caplog):
    embedding_server.fail_on = "POISON"
    assert tickets.save(make_ticket("1", "POISON")) == (1, 0)
    session.commit()
    assert list_queued_ids(url) == ["1"] and "wait for `ticketsearch worker`" in caplog.text


def test_concurrent_edit_does_not_block_and_is_embedded(
    tickets, session, engine, url, embedding_server, monkeypatch
):
    tickets.save(make_ticket("1", "old words"), defer=True)
    session.commit()
    build_response = embedding_server.build_response

    def edit_then_respond(authorization, request):
        if request["input"] == ["old words"]:
            run_sql(url, "SET lock_timeout = '2s'", "UPDATE ticketsearch.tickets SET title = 'new text'")
        return build_response(authorization, request)

    monkeypatch.setattr(embedding_server, "build_response", edit_then_respond)
    Worker(engine).drain()
    assert not has_embedding_of(tickets, "1", "old words")
    Worker(engine).drain()
    assert has_embedding_of(tickets, "1", "new text")


def test_store_retries_locked_row(tickets, session, engine, url, embedding_server, monkeypatch):
    tickets.save(make_ticket("1", "some words"), defer=True)
    session.commit()
    build_response = embedding_server.build_response
    with psycopg.connect(url) as writer:

        def lock_then_respond(authorization, request):
            if request["input"] == ["some words"]:
                writer.execute("UPDATE ticketsearch.tickets SET category = 'moved'")
                threading.Timer(0.1, writer.commit).start()
            return build_response(authorization, request)

        monkeypatch.setattr(embedding_server, "build_response", lock_then_respond)
        assert Worker(engine).drain() == 1  # a second claim after the lease would count twice
    assert has_embedding_of(tickets, "1", "some words")


def test_failing_ticket_backs_off_and_is_set_aside(tickets, session, engine, url, embedding_server, run_cli):
    embedding_server.fail_on = "POISON"
    tickets.save_all([make_ticket(str(n), "POISON" if n == 3 else "fine") for n in range(8)], defer=True)
    session.commit()
    worker, delay_minutes = Worker(engine, delay=timedelta(minutes=10), max_attempts=3), []
    for _ in range(3):
        worker.drain()
        delay_minutes += run_sql(
            url, "SELECT round(date_part('epoch', due_at - now()) / 60) FROM ticketsearch.queue"
        )
        run_sql(url, "UPDATE ticketsearch.embeddings SET due_at = now() WHERE due_at IS NOT NULL")
    assert delay_minutes == [(10,), (40,), (None,)] and worker.drain() == 0
    assert "1 tickets are set aside" in run_cli("db", "status").err
    embedding_server.fail_on = None
    assert run_cli("worker", "--retry", "--once").code == 0 and list_queued_ids(url) == []


def test_model_outage_preserves_attempt_count(tickets, session, engine, url, embedding_server):
    tickets.save(make_ticket("1"), defer=True)
    session.commit()
    tickets.embed("loads the model")
    embedding_server.replies += [build_error_reply(401, "The key has expired")] * 2
    with pytest.raises(ModelError):
        Worker(engine).drain()
    assert run_sql(url, "SELECT attempts, error, due_at <= now() FROM ticketsearch.queue") == [
        (0, None, True)
    ]


def test_expired_lease_is_reclaimed(tickets, session, engine, url):
    tickets.save(make_ticket("1"), defer=True)
    session.commit()
    assert len(run_sql(url, "SELECT * FROM ticketsearch.claim_queue_items(1, 10, '0.3 s', 6)")) == 1
    assert Worker(engine).drain() == 1 and list_queued_ids(url) == []


def test_concurrent_workers_skip_locked_ticket(tickets, session, engine, url, embedding_server):
    tickets.save_all([make_ticket(f"{n:03}", f"text {n}") for n in range(200)], defer=True)
    session.commit()
    stop = threading.Event()
    with psycopg.connect(url) as writer, ThreadPoolExecutor() as pool:
        writer.execute("UPDATE ticketsearch.tickets SET category = 'held' WHERE id = '000'")
        workers = [pool.submit(Worker(engine, batch=7).run, stop) for _ in range(3)]
        try:
            wait_until(lambda: list_queued_ids(url) == ["000"])
            writer.commit()
            wait_until(lambda: list_queued_ids(url) == [])
        finally:
            stop.set()
    assert [worker.result() for worker in workers] == [None] * 3
    texts = [
        text for request in embedding_server.requests for text in request["input"] if text.startswith("text ")
    ]
    assert len(texts) == len(set(texts)) == 200


def test_worker_command_reconnects_and_exits_on_sigterm(url, tickets, session):
    with subprocess.Popen([sys.executable, "-m", "ticketsearch", "worker"], stderr=subprocess.PIPE) as worker:
        try:
            for key in "12":
                run_sql(
                    url, f"INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('{key}', 'open', 'x')"
                )
                wait_until(lambda: list_queued_ids(url) == [])
                run_sql(
                    url,
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid() "
                    "AND datname = current_database() AND application_name = 'ticketsearch'",
                )
        finally:
            worker.send_signal(signal.SIGTERM)
        assert b"Traceback" not in worker.communicate()[1] and worker.returncode == 0
