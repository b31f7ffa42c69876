"""Storing in batches, embedding afterwards, and resuming after a failure."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import text

from tests.support.embedding_server import compute_word_vector
from tests.support.samples import wait_until
from ticketsearch import InputError, ModelError, encoders
from ticketsearch.importing import ImportOptions, Listener, import_files, storing

WORDS_MODEL = "openai:words:16"

pytestmark = pytest.mark.usefixtures("embedding_server")


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    monkeypatch.setattr(storing, "MAX_BATCH_ROWS", 4)

    def write_file(rows):
        path = tmp_path / "tickets.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write_file


@pytest.fixture
def run_sql(engine):
    def run_sql(statement):
        with engine.begin() as connection:
            result = connection.execute(text(statement))
            return result.all() if result.returns_rows else None

    return run_sql


def build_rows(count, **fields):
    return [{"id": f"T{n:04}", "title": f"fault {n}", "status": "solved", **fields} for n in range(count)]


def get_vectors(run_sql):
    found = run_sql(
        "SELECT ticket_id, embedding::real[] FROM ticketsearch.embeddings WHERE embedding IS NOT NULL"
    )
    return dict(found)


def get_embedded_texts(embedding_server):
    return [
        text for request in embedding_server.requests for text in request["input"] if text.startswith("fault")
    ]


@pytest.mark.model(WORDS_MODEL)
def test_only_changes_are_written_and_embedded(engine, write_file, run_sql, embedding_server, monkeypatch):
    rows = build_rows(30, created_at="2026-01-15", attributes={"floor": 1})
    result = import_files(engine, write_file(rows))
    assert (result.added, result.embedded, result.without_vector) == (30, 30, 0)
    assert run_sql("SELECT ticket_count FROM ticketsearch.collection") == [(30,)]

    embedding_server.requests.clear()
    versions = "SELECT id, xmin::text FROM ticketsearch.tickets"
    before = set(run_sql(versions))
    rows[3]["title"], rows[9]["status"], rows[20]["attributes"] = "fault anew", "open", {"floor": True}
    result = import_files(engine, write_file(rows))
    assert (result.added, result.updated, result.unchanged, result.embedded) == (0, 3, 27, 1)
    assert get_embedded_texts(embedding_server) == ["fault anew"]
    assert sorted(key for key, _ in set(run_sql(versions)) - before) == ["T0003", "T0009", "T0020"]
    stored = get_vectors(run_sql)
    for row in rows:
        assert stored[row["id"]] == pytest.approx(compute_word_vector(row["title"], 16), abs=1e-6)

    monkeypatch.setattr(encoders, "load_encoder", lambda *_, **__: pytest.fail("the model was loaded"))
    assert import_files(engine, write_file(rows)).unchanged == 30


@pytest.mark.model(WORDS_MODEL)
def test_deferred_tickets_are_embedded_by_the_next_import(engine, write_file, run_sql, embedding_server):
    path = write_file(build_rows(9))
    assert import_files(engine, path, ImportOptions(defer=True)).without_vector == 9
    assert (embedding_server.requests, run_sql("SELECT count(*) FROM ticketsearch.queue")) == ([], [(9,)])
    result = import_files(engine, path)
    assert (result.unchanged, result.embedded, len(get_vectors(run_sql))) == (9, 9, 9)


@pytest.mark.model(WORDS_MODEL)
def test_model_load_failure_is_not_retried(run_cli, write_file, run_sql, monkeypatch):
    attempts = []

    def fail(name, **_):
        attempts.append(name)
        raise ModelError("The model cannot be downloaded.")

    monkeypatch.setattr(encoders, "load_encoder", fail)
    result = run_cli("import", write_file(build_rows(30)))
    assert (result.code, attempts) == (1, [WORDS_MODEL])
    assert "cannot be downloaded. The tickets are stored, and 30 wait" in result.err.splitlines()[-1]
    assert run_sql("SELECT count(*) FROM ticketsearch.queue") == [(30,)]


@pytest.mark.model(WORDS_MODEL)
def test_failing_ticket_stays_queued(engine, write_file, run_sql, embedding_server):
    embedding_server.fail_on = "fault 21"
    with pytest.raises(ModelError, match="ticketsearch worker"):
        import_files(engine, write_file(build_rows(30)))
    assert run_sql("SELECT count(*) FROM ticketsearch.tickets") == [(30,)]
    assert run_sql("SELECT ticket_id FROM ticketsearch.queue") == [("T0021",)]


@pytest.mark.model(WORDS_MODEL)
def test_all_tickets_are_stored_before_solved_and_newest_are_embedded(engine, write_file, run_sql):
    rows = [
        row | {"status": "open" if n % 2 else "solved", "created_at": f"{1700 + n}-01-01"}
        for n, row in enumerate(build_rows(200))
    ]
    counts, queues = [], []

    class Recorder(Listener):
        def embedding_progress(self, done, total):
            counts.append((done, total, run_sql("SELECT ticket_count FROM ticketsearch.collection")[0][0]))
            queues.append({key for (key,) in run_sql("SELECT ticket_id FROM ticketsearch.queue")})

    import_files(engine, write_file(rows), listener=Recorder())
    assert counts[:3] == [(0, 200, 200), (128, 200, 200), (200, 200, 200)]
    assert queues[1] == {row["id"] for row in rows[1::2][:72]}  # the oldest open ones


@pytest.mark.model(WORDS_MODEL)
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_import_resumes_after_signal(engine, write_file, run_sql, embedding_server, stop):
    path = write_file(build_rows(300))
    embedding_server.delay = 0.5
    program = (
        "import sys, signal, ticketsearch.cli as cli;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(cli.main())"
    )
    with subprocess.Popen([sys.executable, "-c", program, "import", path], stderr=subprocess.PIPE) as process:
        wait_until(lambda: get_vectors(run_sql), 120)
        os.kill(process.pid, stop)
        messages = process.communicate()[1].decode()
    assert "keywords find them now" in messages
    if stop == signal.SIGINT:
        assert (process.returncode, messages.splitlines()[-1][-10:]) == (130, "to resume.")
    run_sql("UPDATE ticketsearch.embeddings SET due_at = now() WHERE due_at > now()")  # expires the lease
    embedded_count = len(get_vectors(run_sql))

    embedding_server.delay = 0
    result = import_files(engine, path)
    assert 0 < embedded_count < 300
    assert (result.unchanged, result.embedded, len(get_vectors(run_sql))) == (300, 300 - embedded_count, 300)


@pytest.mark.one_server("it looks at one server's locks")
def test_batch_is_retried_after_deadlock(engine, write_file, run_sql):
    import_files(engine, write_file(build_rows(2)))
    touch = "UPDATE ticketsearch.tickets SET category = 'Audio' WHERE id = :id"
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool, engine.begin() as other:
        other.execute(text("SET LOCAL deadlock_timeout = '1min'"))  # so that the import is the victim
        other.execute(text(touch), {"id": "T0001"})
        importing = pool.submit(import_files, engine, write_file(build_rows(2, resolution="Rebooted.")))
        wait_until(lambda: run_sql(waiting))
        other.execute(text(touch), {"id": "T0000"})
    assert importing.result().updated == 2
    assert run_sql("SELECT resolution, category FROM ticketsearch.tickets") == [("Rebooted.", "Audio")] * 2


def test_repeated_ids_are_merged_across_batches(engine, write_file, run_sql):
    random = np.random.default_rng(0)
    rows, expected = [], {}
    for n in range(120):
        key = str(random.integers(25))
        row = {
            "id": key,
            "title": key,
            "status": "open",
            str(random.choice(["category", "resolution"])): str(n),
        }
        rows.append(row)
        expected[key] = expected.get(key, {}) | row
    assert import_files(engine, write_file(rows)).added == len(expected)
    assert set(run_sql("SELECT id, category, resolution FROM ticketsearch.tickets")) == {
        (key, row.get("category"), row.get("resolution")) for key, row in expected.items()
    }


def test_vectors_from_the_file(engine, write_file, run_sql, tmp_path):
    given = np.random.default_rng(1).normal(size=(1200, 3))
    rows = [row | {"vector": vector.tolist()} for row, vector in zip(build_rows(1200), given, strict=True)]
    for row, bad in zip(rows, [[0, 0, 0], [1, 2], ["a", 1, 2], [[1, 2, 3]], "x", None], strict=False):
        row["vector"] = bad
    path = write_file(rows)
    storing.MAX_BATCH_ROWS = 256
    result = import_files(engine, path)
    assert [row.place for _, row in result.bad_rows] == [f"line {n}" for n in range(1, 6)]
    assert (result.added, result.embedded, result.without_vector) == (1195, 1194, 1)
    stored = np.array([vector for _, vector in sorted(get_vectors(run_sql).items())])
    assert stored == pytest.approx(given[6:] / np.linalg.norm(given[6:], axis=1, keepdims=True), abs=1e-6)
    assert run_sql("SELECT DISTINCT attributes FROM ticketsearch.tickets") == [({},)]

    (sheet := tmp_path / "sheet.csv").write_text(
        'ID,Subject,Status,Embedding\nT0005,fault 5,Closed,"[0,3,4]"'
    )
    assert import_files(engine, sheet).embedded == 1
    assert get_vectors(run_sql)["T0005"] == pytest.approx([0, 0.6, 0.8])


@pytest.mark.model(WORDS_MODEL)
def test_vectors_of_an_unnamed_model_are_rejected(engine, write_file, run_sql, embedding_server):
    path = write_file(build_rows(1, embedding=[1] * 16))
    with pytest.raises(InputError, match=r"TICKETSEARCH_MODEL.*--ignore-vectors"):
        import_files(engine, path)
    import_files(engine, path, ImportOptions(ignore_vectors=True))
    assert get_vectors(run_sql)["T0000"] == pytest.approx(compute_word_vector("fault 0", 16), abs=1e-6)
