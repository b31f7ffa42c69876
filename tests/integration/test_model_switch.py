"""Changing the model."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.postgres import run_program, run_psql, run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, embed_words, get_ids, make_ticket, wait_until
from ticketsearch import LabelRepository, ModelError, Query, TicketRepository, index
from ticketsearch.admin import model_switch
from ticketsearch.index.definitions import list_optional_indexes

pytestmark = [pytest.mark.model(BAG_OF_WORDS_MODEL), pytest.mark.usefixtures("embedding_server")]

NEW_MODEL = "openai:other:3072"


@pytest.fixture
def populated_database(tickets, session):
    tickets.save_all(make_ticket(f"T{n}", f"problem number{n}") for n in range(30))
    session.commit()


def is_default_model(tickets, model):
    """Return whether a search that names no model uses this model's vectors."""
    [hit] = tickets.search("number7", 1)
    tickets.session.rollback()
    return hit.cosine == pytest.approx(
        embed_words("number7", model) @ embed_words("problem number7", model), abs=1e-5
    )


def test_add_backfill_compare_switch_back_and_drop(populated_database, tickets, session, run_cli, url):
    LabelRepository(session).judge(Query.of("number7"), "T7", 1, "me")
    session.commit()
    assert run_cli("model", "add", NEW_MODEL).code == run_cli("model", "add", NEW_MODEL).code == 0
    assert is_default_model(tickets, BAG_OF_WORDS_MODEL) and "30 queued" in run_cli("model", "list").out
    assert run_cli("model", "backfill").code == 0
    assert json.loads(run_cli("model", "compare", NEW_MODEL, "--json").out)["MRR"]["other"]["mean"] == 1

    tickets.save(make_ticket("late", "written meanwhile"))
    session.commit()
    assert run_cli("model", "switch", NEW_MODEL).code == 0 and is_default_model(tickets, NEW_MODEL)
    assert tickets.search(embed_words("written meanwhile", NEW_MODEL), 1)[0].cosine == pytest.approx(1)
    assert run_cli("model", "switch", BAG_OF_WORDS_MODEL).code == 0 and is_default_model(
        tickets, BAG_OF_WORDS_MODEL
    )
    assert "active model" in run_cli("model", "drop", BAG_OF_WORDS_MODEL).err
    assert run_cli("model", "switch", NEW_MODEL).code == run_cli(
        "model", "drop", BAG_OF_WORDS_MODEL
    ).code == 0 and is_default_model(tickets, NEW_MODEL)
    assert run_sql(url, "SELECT model_id, count(*) FROM ticketsearch.embeddings GROUP BY 1") == [(2, 31)]


def test_switch_builds_index_for_new_model(populated_database, engine, tickets, require_hnsw):
    index.enable(engine)
    model_switch.add_model(engine, NEW_MODEL)
    model_switch.switch_model(engine, NEW_MODEL)
    model_switch.drop_model(engine, BAG_OF_WORDS_MODEL)
    with engine.connect() as connection:
        assert [name for name in list_optional_indexes(connection) if "hnsw" in name] == ["optional_hnsw_2"]
    assert is_default_model(tickets, NEW_MODEL)


def test_switch_with_missing_vectors_needs_force(populated_database, engine, tickets, session):
    external_model = model_switch.add_model(engine, "external:mine:3").name
    TicketRepository(session, external_model).save(tickets.get("T1"), (1, 0, 0))
    session.commit()
    with pytest.raises(ModelError, match="29 tickets have no vector"):
        model_switch.switch_model(engine, external_model)
    model_switch.switch_model(engine, external_model, force=True)
    assert get_ids(tickets.search((1, 0, 0))) == ["T1"]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_concurrent_write_is_queued_for_added_model(engine, url, isolation):
    with psycopg.connect(url) as writer, ThreadPoolExecutor() as pool:
        writer.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
        writer.execute("INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('1', 'open', 'x')")
        future = pool.submit(model_switch.add_model, engine, NEW_MODEL)
        wait_until(lambda: run_sql(url, "SELECT count(*) FROM ticketsearch.models") == [(2,)])
        writer.execute("INSERT INTO ticketsearch.tickets (id, status, title) VALUES ('2', 'open', 'x')")
        writer.commit()
        future.result()
    assert run_sql(
        url, f"SELECT ticket_id FROM ticketsearch.queue WHERE model = '{NEW_MODEL}' ORDER BY 1"
    ) == [
        ("1",),
        ("2",),
    ]


def test_sql_scripts_add_switch_and_drop(populated_database, tickets, run_cli, url):
    add_script = run_cli("model", "add", NEW_MODEL, "--sql").out
    assert run_sql(url, "SELECT count(*) FROM ticketsearch.models") == [(1,)]
    run_psql(url, add_script)
    run_cli("worker", "--once")
    run_psql(url, run_cli("model", "switch", NEW_MODEL, "--sql").out)
    run_psql(url, run_cli("model", "drop", BAG_OF_WORDS_MODEL, "--sql").out)
    assert is_default_model(tickets, NEW_MODEL) and run_sql(
        url, "SELECT count(*) FROM ticketsearch.embeddings"
    ) == [(30,)]


def test_switch_script_with_missing_vectors_needs_force(populated_database, engine, tickets, run_cli, url):
    model_switch.add_model(engine, NEW_MODEL)
    script = run_cli("model", "switch", NEW_MODEL, "--sql").out
    run_program("psql", "-X", url, input=script)  # continues after an error
    assert is_default_model(tickets, BAG_OF_WORDS_MODEL)
    with pytest.raises(AssertionError, match="30 tickets have no vector"):
        run_psql(url, script)
    run_psql(url, run_cli("model", "switch", NEW_MODEL, "--sql", "--force").out)
    assert tickets.current_model().name == NEW_MODEL
