"""Smoke tests of benchmarks/, without the peer libraries and without a model."""

import importlib
import json
import pkgutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import benchmarks
from benchmarks import cluster as cluster_benchmark
from benchmarks import quality, writing
from benchmarks.compare.adapters.project import TicketSearchAdapter
from benchmarks.compare.mails import compute_useful_first
from benchmarks.compare.workload import FILTER_MODES, Workload
from benchmarks.dataset import build_embedding_texts, read_tickets
from tests.support.samples import generate_vectors, make_ticket
from ticketsearch import Query

DIMENSIONS = 8
TICKET_COUNT = 320
QUERY_COUNT = 4
COMMAND_MODULES = [
    f"benchmarks.{module.name}.__main__" if module.ispkg else f"benchmarks.{module.name}"
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in ("common", "dataset")
]

pytestmark = pytest.mark.model(f"external:test:{DIMENSIONS}")


def generate_unit_vectors(count, seed):
    vectors = generate_vectors(count, DIMENSIONS, seed).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def data_directory(tmp_path):
    """A data set, with the vector files that a first run would compute."""
    tickets = [
        {
            "id": f"T{index}",
            "title": f"printer fault{index}",
            "description": f"tray {index % 7} is jammed",
            "status": "solved" if index % 4 else "open",
            "category": f"category{index % 3}",
        }
        for index in range(TICKET_COUNT)
    ]
    queries = [{"id": str(index), "text": f"fault{index}\njammed"} for index in range(QUERY_COUNT)]
    for name, records in {"tickets": tickets, "queries": queries}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    np.save(tmp_path / "tickets.npy", generate_unit_vectors(TICKET_COUNT, 0))
    short, long = (generate_unit_vectors(QUERY_COUNT, seed) for seed in (1, 2))
    np.savez(tmp_path / "queries.npz", short=short, long=long)
    return tmp_path


@pytest.mark.parametrize("module_name", COMMAND_MODULES)
def test_help_prints_usage(module_name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [module_name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(module_name).main()
    assert "usage:" in capsys.readouterr().out


def test_exact_search_has_full_recall_on_a_synthetic_collection(url, data_directory):
    adapter = TicketSearchAdapter(data_directory, data_directory, "unused", "0")
    size = TICKET_COUNT + 80
    adapter.load_collection(url, size)
    workload = Workload(adapter.collection)
    for filter_mode in FILTER_MODES:
        queries = workload.build_queries("short", filter_mode, with_vectors=True)
        rankings = [ticket_ids for _, ticket_ids in adapter.run_searches("semantic", queries)]
        assert workload.compute_recall(size, "short", filter_mode, rankings) == 1
        assert workload.compute_recall(size, "long", filter_mode, rankings) < 0.5
        assert adapter.compute_agreement("hybrid", queries) == 1
    adapter.engine.dispose()


def test_quality_measures_match_manual_calculation(data_directory):
    labels = "".join(f"{index}\tT1\t1\n{index}\tT2\t1\n" for index in range(QUERY_COUNT))
    (data_directory / "qrels.tsv").write_text(labels)
    workload = Workload(TicketSearchAdapter(data_directory, data_directory, "unused", "0").collection)
    ndcg = workload.compute_ndcg([["T9", "T8", "T1"]] * QUERY_COUNT)
    assert ndcg == pytest.approx(0.5 / (1 + 1 / np.log2(3)))

    truth = {"1": {"problem": "vpn", "fix": 0}, "2": {"problem": "vpn", "fix": None}}
    queries = [{"text": "", "problem": problem} for problem in ("vpn", "vpn", "vpn", None, "no fix")]
    adapter = SimpleNamespace(rank_tickets=lambda *_: [["1"], ["2", "1"], [], ["1"], ["1"]])
    assert compute_useful_first(adapter, queries, truth) == pytest.approx(1 / 3)


@pytest.mark.one_server("the baseline table is local")
def test_write_benchmark_saves_tickets(url, engine, tickets, data_directory):
    records = read_tickets(data_directory)[:3]
    assert writing.time_saves(engine, url, records).keys() == {"baseline", "deferred"}
    assert tickets.count() == 3
    assert "fault2" in build_embedding_texts(url, records)[2]


def test_quality_benchmark_reports_ndcg(engine, tickets, session, capsys):
    tickets.save_all([make_ticket("1", "printer"), make_ticket("2", "monitor")])
    session.commit()
    query = Query.of("monitor")
    quality.report_ranking("sample", tickets, [query], {query.id: {"2": 1}}, {"keyword": {"mode": "keyword"}})
    assert "nDCG@10 1.000" in capsys.readouterr().out
    dated = [Query(str(day), f"screen {day}", f"2026-01-0{day}") for day in (1, 2)]
    tickets.save(make_ticket("3", "display", created_at="2025-01-01"))
    quality.report_votes("sample", tickets, dated, {"1": {"3": 1}, "2": {"3": 1}})
    assert "nDCG@10 0.500" in capsys.readouterr().out  # only the later query sees a vote
    assert [ticket_id for ticket_id, _ in cluster_benchmark.fetch_ranking(engine, query, "keyword")] == ["2"]
