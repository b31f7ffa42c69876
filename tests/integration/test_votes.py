"""The effect of votes on ranking."""

import secrets
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from psycopg.conninfo import make_conninfo

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, generate_vectors, make_ticket
from ticketsearch import InputError, LabelRepository, Query
from ticketsearch.evaluation import evaluate
from ticketsearch.worker import Worker

DIMENSIONS = 128
START = datetime(2026, 1, 1, tzinfo=UTC)
TICKET_VECTORS = generate_vectors(300, DIMENSIONS)
QUERY_VECTOR, UNRELATED_VECTOR = np.linalg.qr(np.random.default_rng(1).normal(size=(DIMENSIONS, 2)))[0].T
CALIBRATION = "SELECT cosine_stddev / 0.04, mean_cosine, centroid::real[] FROM ticketsearch.models"

pytestmark = pytest.mark.model(f"external:test:{DIMENSIONS}")


@pytest.fixture
def labels(tickets, session):
    tickets.save_all(
        (
            make_ticket(str(n), f"printer code{n}", category=f"c{n % 2}", created_at="2025-01-01")
            for n in range(300)
        ),
        TICKET_VECTORS,
    )
    tickets.refresh_statistics(force=True)
    session.commit()
    return LabelRepository(session)


def get_bonuses(tickets, text="toner empty", vector=QUERY_VECTOR, **options):
    hits = tickets.search(text, 300, vector=vector, **options)
    return {hit.ticket.id: hit.vote_bonus for hit in hits if hit.vote_bonus}


def compute_bonus(helped, not_helped=0):
    """The documented formula, for the summed weights of the votes."""
    net = helped - not_helped
    return 0.25 * net / (helped + not_helped + (1.5 if net > 0 else 5))


def test_bonus_matches_reference_formula(labels, tickets, session, url):
    votes = {"1": (1, 0), "2": (3, 0), "3": (0, 1), "4": (3, 1), "5": (1, 2)}
    for ticket_id, (helped, not_helped) in votes.items():
        for n in range(helped + not_helped):
            labels.judge(
                Query.of("Toner empty!"), ticket_id, int(n < helped), f"judge {n}", vector=QUERY_VECTOR
            )
    labels.judge(Query("old", "toner empty", START - timedelta(120)), "6", 1, "judge", vector=QUERY_VECTOR)
    session.commit()
    [(scale, mean_cosine, centroid)] = run_sql(url, CALIBRATION)

    expected = {key: scale * compute_bonus(*counts) for key, counts in votes.items()}
    assert get_bonuses(tickets, before=START) == pytest.approx(expected | {"6": scale * compute_bonus(0.5)})
    scores = {
        hit.ticket.id: hit.score
        for hit in tickets.search("toner empty", 300, vector=QUERY_VECTOR, votes=False)
    }
    for hit in tickets.search("toner empty", 300, vector=QUERY_VECTOR):
        assert hit.score == pytest.approx(scores[hit.ticket.id] + hit.vote_bonus)

    paraphrase = 0.5 * QUERY_VECTOR + 0.75**0.5 * UNRELATED_VECTOR
    first, second = paraphrase - centroid, QUERY_VECTOR - centroid
    centred_cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    weight = ((min(centred_cosine, (0.5 - mean_cosine) / (1 - mean_cosine)) - 0.15) / 0.45) ** 2
    bonuses = get_bonuses(tickets, "halvány nyomtatás", paraphrase)
    assert bonuses["1"] == pytest.approx(scale * compute_bonus(weight), rel=1e-4)
    assert get_bonuses(tickets, "vpn drops", UNRELATED_VECTOR) == get_bonuses(tickets, mode="semantic") == {}
    # Text alone, as in psql.
    [(ticket_id, bonus)] = run_sql(
        url, "SELECT id, vote_bonus FROM ticketsearch.search('toner empty', k => 1)"
    )
    assert (ticket_id, bonus) == ("2", pytest.approx(compute_bonus(3), rel=1e-4))


def test_votes_add_candidates_and_respect_filters(labels, tickets, session, url):
    ranking = [hit.ticket for hit in tickets.search("toner empty", 300, vector=QUERY_VECTOR)]
    distant = ranking[120]  # beyond the 100 nearest, which are the candidates without votes

    def search_ids(**options):
        return [hit.ticket.id for hit in tickets.search("toner empty", vector=QUERY_VECTOR, **options)]

    labels.judge(Query.of("toner empty"), distant.id, 1, "judge 0", vector=QUERY_VECTOR)
    assert search_ids()[0] == ranking[0].id
    for n in range(1, 6):
        labels.judge(Query.of("toner empty"), distant.id, 1, f"judge {n}")
    assert search_ids()[0] == distant.id
    other_category = {"c0": "c1", "c1": "c0"}[distant.category]
    for options in (
        {"category": other_category},
        {"exclude": distant.id},
        {"ids": ["1"]},
        {"status": "open"},
    ):
        assert distant.id not in search_ids(**options)

    labels.judge(Query.of("toner empty"), ranking[0].id, 0, "judge 0")
    assert 1 < search_ids(k=50).index(ranking[0].id) < 30
    first_id = tickets.search("printer", 1, mode="keyword")[0].ticket.id
    labels.judge(Query.of("printer"), first_id, 0, "judge 0")
    assert tickets.search("printer", 1, mode="keyword")[0].ticket.id != first_id
    with pytest.raises(InputError, match="dimensions"):
        labels.judge(Query.of("printer"), first_id, 0, "judge 0", vector=[1, 0])


def test_evaluation_sees_only_earlier_queries(labels, tickets):
    dated = [Query(f"d{n}", f"toner empty {'x' * n}", START + timedelta(n)) for n in range(3)]
    undated = [Query.of(f"toner empty {'y' * n}") for n in range(1, 4)]
    for n, query in enumerate(dated[::-1] + undated):
        labels.judge(query, {0: "2", 2: "0"}.get(n, str(n)), 1, "judge", vector=QUERY_VECTOR)

    def get_lifted_ids(query):
        return {hit.ticket.id for hit in query.search(tickets, 300, QUERY_VECTOR) if hit.vote_bonus}

    for n, query in enumerate(dated + undated):
        assert get_lifted_ids(query) == {str(earlier) for earlier in range(n)}
    assert "3" not in get_lifted_ids(Query("another id", "Toner empty y?"))
    # Only votes can match these texts, so any hit is an earlier query's label.
    evaluation = evaluate(tickets, labels.queries(), labels.qrels())
    assert evaluation.measure("Success@10").mean == 0 and evaluation.hits["d1"] == ["0"]


def test_row_level_security_hides_votes(labels, session, url):
    labels.judge(Query("own", "toner empty"), "0", 1, "judge", vector=QUERY_VECTOR)
    labels.judge(Query("own", "toner empty"), "1", 1, "judge")
    labels.judge(Query("hidden", "toner empty", ticket_id="3"), "2", 1, "judge", vector=QUERY_VECTOR)
    session.commit()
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
        reader = make_conninfo(url, user=role, password=role)
        search = f"ticketsearch.search('toner empty', '{QUERY_VECTOR.tolist()}', 300)"
        assert run_sql(reader, f"SELECT id FROM {search} WHERE vote_bonus <> 0") == [("0",)]
        assert run_sql(reader, "SELECT query_id FROM ticketsearch.query_embeddings") == [("own",)]
    finally:
        run_sql(url, "DROP POLICY own ON ticketsearch.tickets", f"DROP OWNED BY {role}", f"DROP ROLE {role}")


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_queries_get_vectors_for_every_model(tickets, session, engine, url, embedding_server, run_cli):
    tickets.save_all(make_ticket(key, f"printer {key}") for key in ("jam", "toner", "driver"))
    labels = LabelRepository(session)
    labels.judge(Query.of("paper stuck"), "jam", 1, "judge")
    session.commit()
    run_sql(
        url,
        "INSERT INTO ticketsearch.queries (id, text) VALUES ('sql', 'faint pages')",
        "INSERT INTO ticketsearch.labels (ticket_id, query_id, relevance) VALUES ('toner', 'sql', 1)",
    )
    count_sql = "SELECT count(*) FROM ticketsearch.query_embeddings"
    assert run_sql(url, count_sql) == [(1,)]
    Worker(engine).drain()
    assert run_sql(url, count_sql) == [(2,)]

    other_model = "openai:other:48"
    for command in ("add", "switch"):
        assert (result := run_cli("model", command, other_model)).code == 0, result.err
    assert run_cli("model", "drop", BAG_OF_WORDS_MODEL).code == 0
    assert run_sql(url, count_sql) == [(2,)]
    assert list(get_bonuses(tickets, "", tickets.embed("faint pages"))) == ["toner"]
    assert "+ votes" in run_cli("search", "faint pages", "--explain").out
