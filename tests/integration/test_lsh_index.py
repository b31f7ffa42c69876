"""The optional LSH index, checked against NumPy."""

import json
import re
import secrets
import threading

import numpy as np
import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from sqlalchemy.orm import Session

from tests.support.postgres import run_program, run_sql
from tests.support.samples import capture_plans, generate_vectors, get_ids, make_ticket, wait_until
from ticketsearch import DatabaseError, InputError, Ticket, TicketRepository, connect, index, top_k_search
from ticketsearch.admin import model_switch
from ticketsearch.database import migration_runner, steps

DIMENSIONS = 256
pytestmark = [pytest.mark.model(f"external:test:{DIMENSIONS}"), pytest.mark.usefixtures("require_hnsw")]

TICKET_COUNT = 1200
TICKET_IDS = np.array([f"T{n}" for n in range(TICKET_COUNT)])


def generate_text_like_vectors(count, seed):
    """As a text model's vectors do, they share a large component and vary in few directions."""
    return generate_vectors(count, 12, seed) @ generate_vectors(12, DIMENSIONS) + 6


VECTORS = generate_text_like_vectors(TICKET_COUNT, 1)
QUERIES = generate_text_like_vectors(5, 2)


def save_tickets(engine, count, vectors=VECTORS):
    new_tickets = [
        make_ticket(
            f"T{n}",
            "vpn" if n % 7 == 0 else "printer",
            status="open" if n % 10 == 0 else "solved",
            category=f"c{n % 3}",
            created_at=f"{2020 + n % 4}-06-01",
            attributes={"site": n % 2},
        )
        for n in range(count)
    ]
    with Session(engine) as session, session.begin():
        TicketRepository(session).save_all(new_tickets, vectors[:count])


def read_center(url, model_id=1):
    return np.float32(
        run_sql(url, f"SELECT lsh_center::real[] FROM ticketsearch.models WHERE id = {model_id}")[0][0]
    )


def assert_hashes_match_vectors(url, model_id=1):
    center = read_center(url, model_id)
    template = "SELECT ticket_id, status, category, created_at, {} FROM ticketsearch.{} "
    template += f"WHERE model_id = {model_id} ORDER BY 1"
    expected = [
        (*columns, "".join(np.where(np.float32(vector) > center, "1", "0")))
        for *columns, vector in run_sql(url, template.format("embedding::real[]", "embeddings"))
        if vector
    ]
    assert expected and run_sql(url, template.format("hash::text", "lsh_hashes")) == expected


def count_hashes(url):
    return run_sql(url, "SELECT count(*) FROM ticketsearch.lsh_hashes")[0][0]


def test_search_agrees_with_numpy_under_every_filter(cluster, engine, url, tickets, session, run_cli):
    save_tickets(engine, TICKET_COUNT)
    assert run_cli("index", "enable", "--method", "lsh").code == 0
    assert_hashes_match_vectors(url)
    n = np.arange(TICKET_COUNT)
    filters = [
        ({}, n >= 0),
        ({"status": "solved"}, n % 10 > 0),
        ({"status": "open"}, n % 10 == 0),
        ({"category": "c1"}, n % 3 == 1),
        ({"category": ["c0", "c2"]}, n % 3 != 1),
        ({"after": "2021-01-01", "before": "2027-01-01"}, n % 4 > 0),
        ({"attributes": {"site": 1}}, n % 2 == 1),
        ({"exclude": list(TICKET_IDS[::2])}, n % 2 == 1),
        ({"where": Ticket.id.not_like("%0")}, n % 10 > 0),
    ]
    for options, mask in filters:
        for query in QUERIES:
            expected = dict(top_k_search(VECTORS[mask], list(TICKET_IDS[mask]), query, 10))
            hits = tickets.search(query, mode="semantic", **{"status": "any", **options})
            assert {hit.ticket.id: hit.cosine for hit in hits} == pytest.approx(expected, abs=1e-6), options
    for k in (100, TICKET_COUNT + 1):
        expected = top_k_search(VECTORS, list(TICKET_IDS), QUERIES[0], k)
        hits = tickets.search(QUERIES[0], k, mode="semantic", status="any")
        assert set(get_ids(hits)) == dict(expected).keys()
    for text in ("vpn", "printer -vpn"):
        ids = get_ids(tickets.search(text, vector=QUERIES[0]))
        expected_ids = get_ids(tickets.search(text, vector=QUERIES[0], exact=True))
        assert ids[0] == expected_ids[0] and len(set(ids) & set(expected_ids)) >= 9
    session.rollback()

    status = json.loads(run_cli("index", "status", "--json", "--queries", 10).out)
    assert (status["state"], status["method"], status["recall"]) == ("on", "lsh", 1)
    assert "Index: on (LSH)" in run_cli("db", "status").out
    if not cluster.is_citus:
        for options in ({"mode": "semantic"}, {"mode": "hybrid"}, {"mode": "semantic", "exact": True}):
            plans = capture_plans(session, tickets.search, QUERIES[0], **options)
            is_exact = "exact" in options
            assert ("on lsh_hashes" in plans) != is_exact
            assert ("on embeddings c" in plans) == is_exact

    # Hashes barely separate unrelated vectors, so that more of them must be rescored.
    unrelated_vectors = generate_vectors(TICKET_COUNT, DIMENSIONS, 3)
    save_tickets(engine, TICKET_COUNT, unrelated_vectors)
    for query in generate_vectors(5, DIMENSIONS, 4):
        expected = top_k_search(unrelated_vectors, list(TICKET_IDS), query, 10)
        assert get_ids(tickets.search(query, mode="semantic", status="any")) == list(dict(expected))


def test_every_write_maintains_hashes(cluster, engine, url):
    save_tickets(engine, 120)
    index.enable(engine, method="lsh")
    center = read_center(url)
    assert np.linalg.norm(center - VECTORS[:120].mean(axis=0) / np.linalg.norm(VECTORS, axis=1).mean()) < 0.1
    save_tickets(engine, 150, VECTORS[::-1])
    run_sql(
        url,
        "UPDATE ticketsearch.tickets SET status = 'rejected', category = NULL, created_at = NULL "
        "WHERE id = 'T1'",
        "UPDATE ticketsearch.tickets SET title = 'edited' WHERE id = 'T2'",
        "DELETE FROM ticketsearch.tickets WHERE id IN ('T3', 'T4')",
        "SELECT ticketsearch.refresh_statistics(true)",
    )
    assert count_hashes(url) == 147
    if not cluster.is_citus:
        run_sql(
            url,
            "UPDATE ticketsearch.tickets SET id = 'renamed' WHERE id = 'T5'",
            "SET session_replication_role = replica",
            "DELETE FROM ticketsearch.tickets WHERE id = 'T6'",
            "UPDATE ticketsearch.tickets SET status = 'open' WHERE id = 'T7'",
        )
    assert_hashes_match_vectors(url)

    run_sql(url, "DELETE FROM ticketsearch.lsh_hashes WHERE ticket_id < 'T2'")
    index.enable(engine)
    assert_hashes_match_vectors(url)
    assert np.array_equal(read_center(url), center)
    run_sql(url, "TRUNCATE ticketsearch.tickets CASCADE")
    assert count_hashes(url) == 0


def test_center_reveals_no_small_collection_and_follows_growth(engine, url, run_cli):
    save_tickets(engine, 1)
    index.enable(engine, method="lsh")
    assert not read_center(url).any()
    save_tickets(engine, 120)
    assert "mean vector has moved" in run_cli("db", "status").out
    index.enable(engine)
    assert read_center(url).all() and "mean vector has moved" not in run_cli("db", "status").out
    assert_hashes_match_vectors(url)


def test_switching_methods_and_models(engine, url, run_cli):
    def list_hnsw_indexes():
        return run_sql(url, "SELECT indexname FROM pg_indexes WHERE indexname ~ 'hnsw'")

    save_tickets(engine, 20)
    with pytest.raises(InputError, match="method must be hnsw or lsh; got 'ivf'"):
        index.enable(engine, method="ivf")
    index.enable(engine)
    run_sql(
        url,
        *re.split(
            r"(?<=;)\n(?!BEGIN|END)(?=[A-Z])", run_cli("index", "enable", "--method", "lsh", "--sql").out
        ),
    )
    assert index.status(engine, 0).method == "lsh" and not list_hnsw_indexes()
    assert_hashes_match_vectors(url)

    new_model = model_switch.add_model(engine, "external:other:8")
    with Session(engine) as session, session.begin():
        TicketRepository(session, model=new_model.name).save(make_ticket("new"), generate_vectors(1, 8)[0])
    model_switch.switch_model(engine, new_model.name, force=True)
    model_switch.drop_model(engine, f"external:test:{DIMENSIONS}")
    assert index.status(engine, 0).method == "lsh" and count_hashes(url) == 1
    assert_hashes_match_vectors(url, new_model.id)

    index.enable(engine, method="hnsw")
    assert index.status(engine, 0).method == "hnsw" and count_hashes(url) == 0
    index.enable(engine, method="lsh")
    index.disable(engine)
    assert index.status(engine) == index.IndexStatus("off", 0) and count_hashes(url) == 0


def test_build_waits_for_earlier_writer_and_resumes(engine, url, run_cli, monkeypatch):
    save_tickets(engine, 20)
    with psycopg.connect(url) as writer:
        writer.execute("INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('new', 'solved', 'vpn')")
        writer.execute(
            "UPDATE ticketsearch.embeddings SET embedding = l2_normalize(%s::real[]::vector) "
            "WHERE ticket_id = 'new'",
            [QUERIES[0].tolist()],
        )
        with monkeypatch.context() as patch, pytest.raises(DatabaseError, match="has been open"):
            patch.setattr(steps, "TRANSACTION_TIMEOUT_SECONDS", 0)
            index.enable(engine, method="lsh")
        assert "interrupted" in run_cli("db", "status").err
        (builder := threading.Thread(target=index.enable, args=[engine])).start()
        wait_until(lambda: index.status(engine).state == "building")
        assert "already running" in run_cli("index", "disable").err
    builder.join()
    assert index.status(engine, 0).state == "on" and count_hashes(url) == 21
    assert_hashes_match_vectors(url)


def test_policy_hides_hashes(engine, url):
    save_tickets(engine, 40)
    index.enable(engine, method="lsh")
    role = f"reader_{secrets.token_hex(4)}"
    run_sql(
        url,
        f"CREATE ROLE {role} LOGIN PASSWORD '{role}'",
        f"GRANT USAGE ON SCHEMA ticketsearch TO {role}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA ticketsearch TO {role}",
        "ALTER TABLE ticketsearch.tickets ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON ticketsearch.tickets USING (category = 'c0')",
    )
    try:
        reader_url = make_conninfo(url, user=role, password=role)
        with Session(connect(reader_url)) as session:
            hits = TicketRepository(session).search(QUERIES[0], mode="semantic", status="any")
        assert get_ids(hits) == list(
            dict(top_k_search(VECTORS[:40:3], list(TICKET_IDS[:40:3]), QUERIES[0], 10))
        )
        assert count_hashes(reader_url) == 14
    finally:
        run_sql(url, "DROP POLICY own ON ticketsearch.tickets", f"DROP OWNED BY {role}", f"DROP ROLE {role}")


@pytest.mark.one_server("a cluster is backed up node by node")
def test_restore_keeps_index_and_downgrade_drops_it(engine, url, empty_database_url, run_cli, tmp_path):
    save_tickets(engine, 20)
    index.enable(engine, method="lsh")
    run_program("pg_dump", "--format=custom", "--schema=ticketsearch", f"--file={tmp_path / 'dump'}", url)
    assert run_cli("db", "restore", tmp_path / "dump").code == 0
    save_tickets(restored_engine := connect(empty_database_url), 30)
    assert index.status(restored_engine, 5).recall == 1
    assert_hashes_match_vectors(empty_database_url)

    migration_runner.downgrade_schema(engine, "0001")
    assert run_sql(url, "SELECT count(*) FROM ticketsearch.similar('T1', k => 5)") == [(5,)]
