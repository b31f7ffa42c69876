"""Measure the problem groups and the outage detector.

    python -m benchmarks.trends --labelled DIRECTORY...  B-cubed F1, and the detection of a known outage
    python -m benchmarks.trends --replay URL             the outages in the history of a database
    python -m benchmarks.trends --synthetic COUNT        the time and memory of clustering

A directory has the format of benchmarks.usefulness. The tickets whose `problem` is "outage" are its newest.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from sqlalchemy.orm import Session

from benchmarks.common import format_table, get_memory_bytes
from benchmarks.quality import load_collection
from ticketsearch import Ticket, TicketRepository, connect
from ticketsearch.repositories.embedding_models import get_stored_model
from ticketsearch.repositories.features import MAX_STEMS, MAX_TERMS, TicketFeatures, read_features
from ticketsearch.settings import DEFAULT_DIMENSIONS, DEFAULT_MODEL
from ticketsearch.trends import bursts, find_outages, find_problems, problems, titles
from ticketsearch.trends.clustering import cluster_points
from ticketsearch.trends.constants import HISTORY_DAYS
from ticketsearch.trends.similarity import build_points
from ticketsearch.vectors import normalize_vectors


def compute_bcubed_f1[Id](groups: Iterable[Sequence[Id]], truth: Mapping[Id, Hashable]) -> float:
    """Return the B-cubed F1 of `groups` against `truth`. An id in no group is a group of its own."""
    groups = list(groups)
    groups += [[key] for key in truth.keys() - {key for group in groups for key in group}]
    class_sizes = Counter(truth.values())
    precision = recall = 0.0
    for group in groups:
        for label, count in Counter(truth[key] for key in group).items():
            precision += count * count / len(group) / len(truth)
            recall += count * count / class_sizes[label] / len(truth)
    return 2 * precision * recall / (precision + recall)


def measure_labelled(tickets: TicketRepository, truth: Mapping[str, str]) -> dict[str, object]:
    """Return the measures of a collection in which `truth` gives each ticket's problem."""
    groups = [problem.ticket_ids for problem in find_problems(tickets)]
    outage_ids = {key for key, problem in truth.items() if problem == "outage"}
    end_time = max(ticket.created_at for ticket in tickets.all() if ticket.created_at)
    reported_ids = {key for outage in find_outages(tickets, at=end_time) for key in outage.ticket_ids}
    correct_count = len(reported_ids & outage_ids)
    return {
        "Problems": len(set(truth.values())),
        "Groups": len(groups),
        "B-cubed F1": f"{compute_bcubed_f1(groups, truth):.2f}",
        "Outage recall": f"{correct_count}/{len(outage_ids)}",
        "Outage precision": f"{correct_count}/{len(reported_ids)}",
        "Outages without it": len(find_outages(tickets, at=end_time, where=Ticket.id.not_in(outage_ids))),
    }


def replay_outages(tickets: TicketRepository) -> None:
    """Run the detector after each hour that has a ticket, and print each outage when it is first reported."""
    model_id = get_stored_model(tickets.current_model()).id
    features = read_features(tickets.session.connection(), model_id, [Ticket.created_at.is_not(None)])
    if features is None:
        raise SystemExit("The database has no dated ticket with a vector.")
    points, timestamps = build_points(features, bursts.WEIGHTS), features.timestamps
    reported_ids: set[str] = set()
    rows, alarm_hours = [], 0
    check_times = np.unique(np.ceil(timestamps / bursts.HOUR)) * bursts.HOUR
    for now in check_times:
        visible = np.flatnonzero((timestamps <= now) & (timestamps >= now - (HISTORY_DAYS + 1) * bursts.DAY))
        ages = now - timestamps[visible]
        timeline = bursts.Timeline(points[visible], ages, np.ones(len(ages)), now - timestamps.min())
        detected = bursts.detect_bursts(timeline)
        alarm_hours += bool(detected)
        for burst in detected:
            ids = titles.sort_by_centrality(points, features.ids, visible[burst.members])
            if reported_ids.isdisjoint(ids):
                hour = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%d %H:%M}"
                figures = len(ids), burst.window_hours, f"{burst.expected_count:.1f}"
                rows.append([hour, *figures, *titles.choose_titles(tickets, [ids]), " ".join(ids[:5])])
            reported_ids.update(ids)
    print(format_table(["Time", "Tickets", "Hours", "Usual", "Title", "Ids"], rows))
    print(
        f"\n{len(rows)} outages in {np.ptp(timestamps) / bursts.DAY:.0f} days, "
        f"reported at {alarm_hours} of {len(check_times):,} checks."
    )


def generate_features(count: int) -> tuple[TicketFeatures, list[int]]:
    """Return tickets of count/50 problems with Zipf-like sizes, and the problem of each."""
    generator = np.random.default_rng(0)
    problem_count, vocabulary_size, problem_term_count = max(count // 50, 1), 100_000, 8
    frequencies = 1 / np.arange(10, problem_count + 10)
    labels = generator.choice(problem_count, count, p=frequencies / frequencies.sum())
    vectors = generator.standard_normal((count, DEFAULT_DIMENSIONS), np.float32)
    vectors += generator.standard_normal((problem_count, DEFAULT_DIMENSIONS), np.float32)[labels]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    terms = (vocabulary_size ** generator.random((count, MAX_TERMS))).astype(np.int32)
    problem_terms = generator.integers(1, vocabulary_size, (problem_count, problem_term_count))
    terms[:, :problem_term_count] = problem_terms[labels]
    features = TicketFeatures(
        ids=list(map(str, range(count))),
        timestamps=np.zeros(count),
        is_closed=np.ones(count, bool),
        categories=np.array([f"category {label % 20}" for label in labels], object),
        fix_stems=generator.integers(1, 5000, (count, MAX_STEMS), np.int32),
        vectors=vectors,
        terms=terms,
        weights=np.log1p(terms, dtype=np.float32),
        centroid=vectors.mean(axis=0),
        language_axis=normalize_vectors(vectors[0]),
    )
    return features, labels.tolist()


def measure_synthetic(count: int) -> None:
    """Print the CPU time of clustering `count` tickets, and the peak memory of the process."""
    features, labels = generate_features(count)
    start = time.process_time()
    clusters = cluster_points(build_points(features, problems.WEIGHTS), problems.MIN_SIMILARITY)
    seconds, megabytes = time.process_time() - start, get_memory_bytes("VmHWM") / 1e6
    f1 = compute_bcubed_f1([cluster.tolist() for cluster in clusters], dict(enumerate(labels)))
    print(f"{count:,} tickets: {seconds:.1f} CPU seconds, {megabytes:.0f} MB at peak, B-cubed F1 {f1:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    tasks = parser.add_mutually_exclusive_group(required=True)
    tasks.add_argument("--labelled", type=Path, nargs="+", metavar="DIRECTORY")
    tasks.add_argument("--replay", metavar="URL")
    tasks.add_argument("--synthetic", type=int, metavar="COUNT")
    arguments = parser.parse_args()
    if arguments.replay:
        with Session(connect(arguments.replay)) as session:
            replay_outages(TicketRepository(session))
    elif arguments.labelled:
        rows = []
        for directory in arguments.labelled:
            labels = json.loads((directory / "truth.json").read_bytes())
            truth = {key: label["problem"] for key, label in labels.items()}
            engine = load_collection((directory / "tickets.jsonl").read_bytes(), DEFAULT_MODEL)
            with Session(engine) as session:
                measures = measure_labelled(TicketRepository(session), truth)
            rows.append([directory.name, *measures.values()])
        print(format_table(["Set", *measures], rows))
    else:
        measure_synthetic(arguments.synthetic)


if __name__ == "__main__":
    main()
