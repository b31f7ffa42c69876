"""The demo and ranking, on the real default model."""

import subprocess
import sys
import tomllib

import pytest

from tests.support.samples import ROOT, get_ids, save_demo_tickets
from ticketsearch import top_k_search
from ticketsearch.demo import DEMO_QUERY, load_demo_tickets

pytestmark = pytest.mark.model

QUERIES = tomllib.loads((ROOT / "tests" / "support" / "demo_queries.toml").read_text("utf-8"))


@pytest.fixture
def filled(populate_once):
    populate_once(save_demo_tickets)


def test_the_demo_is_kept_apart_and_a_warm_search_needs_no_torch(tickets, run_cli):
    result = run_cli("demo")
    assert "80 invented tickets" in result.err and "fix címet" in " ".join(result.out.lower().split())
    assert tickets.count() == 0
    assert run_cli("demo", "Hogyan készül a gulyásleves?").out.startswith("Nothing similar")
    script = "import sys; from ticketsearch.cli import main; main(['search', 'vpn']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "openvino" in modules and not {"torch", "alembic", "transformers"} & set(modules)


def test_real_embeddings_rank_as_in_numpy(filled, tickets):
    stored = load_demo_tickets()
    vectors = tickets.encoder().encode_documents([f"{each.title}\n{each.description}" for each in stored])
    tickets.save_all(stored, vectors)
    for query in list(QUERIES["on_topic"])[:8]:
        expected = top_k_search(vectors, [each.id for each in stored], tickets.embed(query), 10)
        hits = tickets.search(query, mode="semantic", status="any")
        assert [(hit.ticket.id, pytest.approx(hit.score, abs=1e-6)) for hit in hits] == expected


def test_right_hits_are_found_and_strong_and_off_topic_hits_are_weak(filled, tickets):
    firsts, among_three = [], 0
    for query, numbers in QUERIES["on_topic"].items():
        hits = tickets.search(query, 3)
        right = [hit for hit in hits if int(hit.ticket.id.removeprefix("DEMO-")) in numbers]
        among_three += bool(right)
        firsts += [hit.strong for hit in right if hit is hits[0]]
    weak = [not any(hit.strong for hit in tickets.search(query)) for query in QUERIES["off_topic"]]
    assert among_three >= 0.85 * len(QUERIES["on_topic"])
    assert sum(firsts) >= 0.9 * len(firsts) and sum(weak) >= 0.9 * len(weak)


def test_a_query_finds_tickets_in_both_languages(filled, tickets):
    assert sorted(get_ids(tickets.search(DEMO_QUERY, 3))) == ["DEMO-1", "DEMO-2", "DEMO-3"]
    assert get_ids(tickets.search("nem működik a második monitor a dokkolóval", 1)) == ["DEMO-31"]
    assert get_ids(tickets.search("I lost my work phone", 1)) == ["DEMO-56"]


def test_reranking_adds_to_the_scores_of_the_best_ten(filled, tickets):
    plain, reranked = (tickets.search(DEMO_QUERY, 12, rerank=on, before="2027-01-01") for on in (False, True))
    assert sorted(get_ids(reranked[:3])) == ["DEMO-1", "DEMO-2", "DEMO-3"]
    assert get_ids(reranked[10:]) == get_ids(plain[10:])
    before = {hit.ticket.id: hit.score for hit in plain}
    assert {hit.ticket.id: hit.score - hit.rerank_bonus for hit in reranked} == pytest.approx(before)
    assert [hit.score for hit in reranked] == sorted((hit.score for hit in reranked), reverse=True)
