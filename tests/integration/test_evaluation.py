"""Retrieval measures, confidence intervals, query and qrels files, and tuning."""

import json
from datetime import UTC, datetime, timedelta

import ir_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from tests.support.postgres import run_sql
from tests.support.samples import BAG_OF_WORDS_MODEL, make_ticket
from ticketsearch import InputError, Query
from ticketsearch.evaluation import Evaluation, evaluate, read_qrels, read_queries, tune
from ticketsearch.evaluation.intervals import compute_interval, compute_paired_p_value
from ticketsearch.evaluation.measures import compute_measure

DOCUMENTS = st.sampled_from("abcdefghijklmno")
START = datetime(2026, 1, 1, tzinfo=UTC)


@given(
    st.lists(DOCUMENTS, unique=True, min_size=1), st.dictionaries(DOCUMENTS, st.integers(0, 3), min_size=1)
)
def test_measures_agree_with_ir_measures(ranked, labels):
    run = {"q": {document: -float(rank) for rank, document in enumerate(ranked)}}
    for name in ("P@3", "P@10", "Success@3", "R@10", "nDCG@3", "nDCG@10", "Judged@10", "MRR"):
        kind, _, k = name.partition("@")
        measure = getattr(ir_measures, kind) @ int(k) if k else ir_measures.RR
        expected = ir_measures.calc_aggregate([measure], {"q": labels}, run)[measure]
        assert compute_measure(name, ranked, labels) == pytest.approx(expected), name


def test_precision_of_worked_example():
    relevant = [3, 3, 3, 3, 2, 2, 2, 1, 1, 0]
    queries = [Query(str(n), "text") for n in range(10)]
    qrels = {str(n): {key: int(i < count) for i, key in enumerate("abc")} for n, count in enumerate(relevant)}
    mean, low, high = Evaluation(queries, qrels, {key: list("abc") for key in qrels}).measure("P@3")
    assert round(mean, 3) == 0.667 and low < 0.45 and high > 0.85


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (7, 10), (10, 10), (1, 1), (300, 625)])
def test_interval_equals_clopper_pearson_on_binary_values(successes, trials):
    expected = binomtest(successes, trials).proportion_ci()
    assert compute_interval([1] * successes + [0] * (trials - successes))[1:] == pytest.approx(
        tuple(expected)
    )


@pytest.mark.parametrize("probabilities", [(0.05, 0, 0.05, 0.9), (0.25, 0.25, 0.25, 0.25), (0.1, 0.9, 0, 0)])
def test_interval_coverage_with_ten_queries(probabilities):
    values = np.array([0, 1 / 3, 2 / 3, 1])
    samples = np.random.default_rng(0).choice(values, (1000, 10), p=probabilities)
    assert (
        np.mean([low <= values @ probabilities <= high for _, low, high in map(compute_interval, samples)])
        >= 0.95
    )


def test_paired_p_value_equals_sign_test_on_equal_magnitudes():
    assert compute_paired_p_value([0.5] * 8 + [-0.5] + [0] * 5) == pytest.approx(binomtest(8, 9).pvalue)
    assert compute_paired_p_value([0, 0, 0]) == 1


@pytest.mark.parametrize(
    "content",
    [
        "q1\tHD 1\t1\nq1\t7\t0\n",
        "\ufeffquery-id\tcorpus-id\tscore\r\nq1\tHD 1\t1\r\n\r\nq1\t7\t0\r\n",
        "Labels of May\n\nRelevance;Ticket ID;Query ID\n1,0;HD 1;q1\n;;\n0;7;q1\n",
        'q1 0 "HD 1" 1\nq1  Q0  7  0\n',
        "from,to,grade\nq1,HD 1,1\nq1,7,0",
    ],
)
def test_read_qrels_formats(tmp_path, content):
    (tmp_path / "qrels").write_text(content, "utf-8", newline="")
    assert read_qrels(tmp_path / "qrels") == {"q1": {"HD 1": 1, "7": 0}}


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (
            '{"id": 1, "text": "Nem működő nyomtató, első emelet", "created_at": "2026-01-01T00:00:00Z"}\n',
            "utf-8",
        ),
        ('[{"ID": "1", "Query": "Nem működő nyomtató, első emelet", "created_at": "2026-01-01"}]', "utf-16"),
        ("Kérdések\n\nid;kérdés;dátum\n1;Nem működő nyomtató, első emelet;2026.01.01.\n", "cp1250"),
    ],
)
def test_read_queries_formats(tmp_path, content, encoding):
    (tmp_path / "queries").write_text(content, encoding)
    assert read_queries(tmp_path / "queries") == [Query("1", "Nem működő nyomtató, első emelet", START)]


def test_read_queries_from_plain_lines(tmp_path):
    (path := tmp_path / "queries").write_text('"VPN" is down, again\n\nno sound\n')
    assert read_queries(path) == [Query.of('"VPN" is down, again'), Query.of("no sound")]
    path.write_text("1\tno sound\n")
    assert read_queries(path) == [Query("1", "no sound")]


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_qrels, "q a 1\nq b\n", "line 2"),
        (read_qrels, "q a 1\nq a 0\n", "contradicts"),
        (read_qrels, "q a 1\nq b 1\nq c 1.5\n", "line 3"),
        (read_qrels, "q a maybe\nq b 1\n", "line 1"),
        (read_qrels, "q1\tHD-1\t\nq2\tHD-2\t1\n", "line 1"),
        (read_queries, '{"id": "1"}\n', "line 1 has no text"),
        (read_queries, '{"id": "1", "text": "a"}\n{"id": \n', "line 2"),
        (read_queries, "id,text\n1,a\n1,b\n", "second query"),
        (read_queries, "id,text,date\n1,a,03/04/2026\n", "day first or month first"),
    ],
)
def test_invalid_file_error_names_cause(tmp_path, read, content, cause):
    (tmp_path / "file").write_text(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "file")


def test_read_queries_rejects_plain_line_in_json_file(tmp_path):
    (path := tmp_path / "queries.jsonl").write_text('My queries\n{"id": "1", "text": "no sound"}\n')
    with pytest.raises(InputError, match="line 1"):
        read_queries(path)


def test_evaluate_excludes_later_tickets_and_source_ticket(tickets):
    days = {"earlier": -1, "itself": -1, "same moment": 0, "later": 1}
    tickets.save_all(
        make_ticket(key, "printer", created_at=START + timedelta(day)) for key, day in days.items()
    )
    queries = [Query("q", "printer", START, "itself"), Query("unlabelled", "printer")]
    result = evaluate(tickets, queries, {"q": {"later": 1, "gone": 1}})
    assert (result.hits, result.unjudged, result.missing) == ({"q": ["earlier"]}, 1, 1)


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_evaluate_command_reports_compares_and_plots(tickets, session, embedding_server, run_cli, tmp_path):
    tickets.save_all(
        [make_ticket("a", "printer jam"), make_ticket("b", "vpn down"), make_ticket("c", "vpn slow")]
    )
    session.commit()
    (queries := tmp_path / "queries").write_text("1\tprinter jam\n2\tvpn down\n")
    (qrels := tmp_path / "qrels").write_text("1 0 a 1\n2 0 c 1\n")
    report = json.loads(run_cli("evaluate", queries, qrels, "--json", "--mode", "keyword").out)
    assert report["nDCG@10"]["mean"] == pytest.approx((1 + 1 / np.log2(3)) / 2)
    assert (report["P@3"]["mean"], report["MRR"]["mean"]) == pytest.approx((1 / 3, 0.75))
    assert report["Success@3"] == {"mean": 1, "low": pytest.approx(0.025**0.5), "high": 1}

    result = run_cli("evaluate", queries, qrels, "--against", "keyword", "--plot", tmp_path / "plot.png")
    assert "with keyword" in result.out and "0.631  2  vpn down" in result.out and "4 unjudged" in result.err
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_tune_stores_only_significant_gain(tickets, session, embedding_server, run_cli, url):
    """The older ticket is always the relevant one, and the default age_weight ranks it second."""
    stored, queries, qrels = [], [], {}
    for n in range(12):
        words = " ".join(f"t{n}w{i}" for i in range(12))
        stored += [
            make_ticket(f"old{n}", words, created_at="2000-01-01"),
            make_ticket(f"new{n}", f"{words} more", created_at=START - timedelta(hours=1)),
        ]
        queries.append(Query(str(n), words, START))
        qrels[str(n)] = {f"old{n}": 1}
    tickets.save_all(stored)
    before = evaluate(tickets, queries, qrels).measure("nDCG@10").mean

    assert not tune(tickets, queries, qrels, store=False).stored
    tuning = tune(tickets, queries, qrels)
    assert tuning.stored and tuning.before == pytest.approx(before) and before < 0.7
    assert tuning.after == evaluate(tickets, queries, qrels).measure("nDCG@10").mean == 1
    assert not tune(tickets, queries, qrels).better
    session.commit()
    assert run_cli("tune", "--reset").code == 0
    assert run_sql(url, "SELECT keyword_weight, age_weight FROM ticketsearch.ranking") == [(0.25, 0.01)]
