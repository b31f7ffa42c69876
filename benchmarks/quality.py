"""Measure ranking quality on labelled sets, through the library that `ticketsearch evaluate` calls.

    python -m benchmarks.quality DATA [--rerank] [--model NAME] [--sets hu-hu en-en]

DATA holds titanium-jira, thunderbird and gnome-help-*, each with tickets.jsonl, queries.jsonl and qrels.tsv.
Each collection gets a database on the embedded server, which later runs reuse.
"""

import argparse
import hashlib
import os
import tomllib
import unicodedata
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from operator import itemgetter
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from ticketsearch import LabelRepository, Query, TicketRepository, connect, import_files
from ticketsearch.database.engines import connect_embedded
from ticketsearch.evaluation import Evaluation, evaluate, read_qrels, read_queries
from ticketsearch.evaluation.intervals import compute_interval
from ticketsearch.settings import DEFAULT_MODEL, get_setting

type Qrels = dict[str, dict[str, int]]  # relevance by query id and ticket id
type Variants = dict[str, dict[str, Any]]  # search options by display name

SET_DIRECTORIES = {"titanium": "titanium-jira", "thunderbird": "thunderbird"} | {
    name: f"gnome-help-{name}" for name in ("hu-hu", "hu-en", "en-hu", "en-en")
}
# Pages alternate between Hungarian and English. The value is the set that supplies the queries.
MIXED_SETS = {"hu-mixed": "hu-hu", "en-mixed": "en-en"}
DATED_SETS = ("titanium", "thunderbird")
OFF_TOPIC_QUERIES = tomllib.loads(Path(__file__).with_name("off_topic.toml").read_text("utf-8"))["queries"]
CLASSIFICATION_STRIDE = 50


def strip_accents(query: Query) -> Query:
    """Return a copy of `query` without combining marks."""
    decomposed = unicodedata.normalize("NFD", query.text)
    return replace(query, text="".join(char for char in decomposed if not unicodedata.combining(char)))


def read_collection(data_directory: Path, set_name: str) -> bytes:
    """Return the tickets of `set_name` as JSON Lines."""
    if set_name not in MIXED_SETS:
        return (data_directory / SET_DIRECTORIES[set_name] / "tickets.jsonl").read_bytes()
    pages = [read_collection(data_directory, name).splitlines() for name in MIXED_SETS.values()]
    return b"\n".join(pair[index % 2] for index, pair in enumerate(zip(*pages, strict=True)))


def load_collection(content: bytes, model_name: str) -> Engine:
    """Import `content` into a database whose name is a hash of it, the model and the precision."""
    cache_key = (model_name + (get_setting("PRECISION") or "")).encode() + content
    engine = connect_embedded(f"quality_{hashlib.sha256(cache_key).hexdigest()[:12]}")
    with NamedTemporaryFile(suffix=".jsonl") as file:
        Path(file.name).write_bytes(content)
        import_files(engine, [file.name])
    return engine


def split_by_date(repository: TicketRepository, evaluation: Evaluation) -> dict[str, Evaluation]:
    """Return the older and the newer half of the queries, and those whose answers are all over a year old."""
    dated = sorted(
        ((query.created_at, query) for query in evaluation.queries if query.created_at), key=itemgetter(0)
    )

    def has_only_old_answers(query: Query, asked_at: datetime) -> bool:
        answers = repository.get_many(evaluation.qrels[query.id]).values()
        return all(answer.created_at and answer.created_at < asked_at - timedelta(365) for answer in answers)

    queries = [query for _, query in dated]
    subsets = {
        "older half": queries[: len(queries) // 2],
        "newer half": queries[len(queries) // 2 :],
        "answers over a year old": [query for date, query in dated if has_only_old_answers(query, date)],
    }
    return {name: replace(evaluation, queries=subset) for name, subset in subsets.items()}


def report_ranking(
    set_name: str, repository: TicketRepository, queries: list[Query], qrels: Qrels, variants: Variants
) -> None:
    """Print nDCG@10 and Success@3 for each of `variants`."""
    for variant, options in variants.items():
        evaluation = evaluate(repository, queries, qrels, status="any", **options)
        subsets = split_by_date(repository, evaluation) if set_name == "titanium" else {}
        for name, subset in ({set_name: evaluation} | subsets).items():
            metrics = "  ".join(f"{metric} {subset.measure(metric)}" for metric in ("nDCG@10", "Success@3"))
            print(f"{name:24} {variant:9} {len(subset.queries):4} queries  {metrics}", flush=True)


def report_votes(set_name: str, repository: TicketRepository, queries: list[Query], qrels: Qrels) -> None:
    """Call `report_ranking` with every label stored as a vote, of which a query sees the earlier ones."""
    labels = LabelRepository(repository.session)
    with repository.session.begin_nested() as savepoint:
        for query in queries:
            for ticket_id in repository.get_many(qrels.get(query.id, {})):
                labels.judge(query, ticket_id, qrels[query.id][ticket_id], "benchmark")
        report_ranking(set_name, repository, queries, qrels, {"votes": {}})
        savepoint.rollback()


def report_strong_hits(
    set_name: str, repository: TicketRepository, queries: list[Query], qrels: Qrels
) -> None:
    """Print how often a relevant first hit is strong, and how often an off-topic query has no strong hit."""
    first_hits = [(query, query.search(repository, 1, status="any")[0]) for query in queries]
    is_strong = [hit.strong for query, hit in first_hits if qrels[query.id].get(hit.ticket.id)]
    is_weak = [
        not any(hit.strong for hit in repository.search(text, status="any")) for text in OFF_TOPIC_QUERIES
    ]
    print(
        f"{set_name:24} relevant first hits that are strong {sum(is_strong)}/{len(is_strong)}, "
        f"off-topic queries with only weak hits {sum(is_weak)}/{len(is_weak)}",
        flush=True,
    )


def report_classification(repository: TicketRepository) -> None:
    """Print the accuracy of `classify` on a sample of tickets, each classified from earlier tickets only."""
    dated = sorted(
        (
            (ticket.created_at, ticket.category, ticket)
            for ticket in repository.all()
            if ticket.category and ticket.created_at
        ),
        key=itemgetter(0),
    )
    category_counts = Counter[str]()
    correct, baseline_correct = [], []
    for position, (created_at, category, ticket) in enumerate(dated, start=1):
        if position % CLASSIFICATION_STRIDE == 0:
            suggestions = repository.classify(
                f"{ticket.title}\n{ticket.description or ''}", before=created_at
            )
            correct.append(bool(suggestions) and suggestions[0].category == category)
            baseline_correct.append(category_counts.most_common(1)[0][0] == category)
        category_counts[category] += 1
    print(
        f"classify on {len(correct)} tickets, {len(category_counts)} categories: "
        f"{compute_interval(correct)}; most frequent category {compute_interval(baseline_correct)}"
    )


def main() -> None:
    set_names = [*SET_DIRECTORIES, *MIXED_SETS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=set_names, help="default: those that DATA holds")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--rerank", action="store_true", help="compare hybrid search with and without it")
    parser.add_argument("--every", type=int, default=1, help="use every nth query")
    for name in DATED_SETS:
        parser.add_argument(f"--{name}", metavar="URL", help="a database that already holds this set")
    arguments = parser.parse_args()
    os.environ["TICKETSEARCH_MODEL"] = arguments.model
    variants: Variants = {mode: {"mode": mode} for mode in ("hybrid", "semantic", "keyword")}
    if arguments.rerank:
        variants = {"hybrid": {}, "rerank": {"rerank": True}}

    directories = {name: arguments.data / SET_DIRECTORIES[MIXED_SETS.get(name, name)] for name in set_names}
    for name in arguments.sets or [name for name in set_names if directories[name].is_dir()]:
        if name in DATED_SETS and (url := getattr(arguments, name)):
            engine = connect(url)
        else:
            engine = load_collection(read_collection(arguments.data, name), arguments.model)
        queries = read_queries(directories[name] / "queries.jsonl")[:: arguments.every]
        qrels = read_qrels(directories[name] / "qrels.tsv")
        with Session(engine) as session:
            repository = TicketRepository(session)
            report_ranking(name, repository, queries, qrels, variants)
            if arguments.rerank:
                continue
            if name in DATED_SETS:
                report_votes(name, repository, queries, qrels)
            if name == "hu-hu":
                unaccented = list(map(strip_accents, queries))
                report_ranking("hu-hu, no accents", repository, unaccented, qrels, variants)
            report_strong_hits(name, repository, queries, qrels)
            if name == "titanium":
                report_classification(repository)


if __name__ == "__main__":
    main()
