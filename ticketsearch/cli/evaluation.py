"""The commands that measure ranking: evaluate and tune."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy from sqlalchemy.orm import Session

from ticketsearch.cli.common import Json, open_session, show_progress
from ticketsearch.cli.options import ModelName, Options, parse_json_option, with_search_options
from ticketsearch.cli.output import print_message
from ticketsearch.errors import InputError
from ticketsearch.text.escaping import format_json, format_single_line
lazy from ticketsearch import evaluation
lazy from ticketsearch.evaluation import Evaluation
lazy from ticketsearch.repositories.labels import LabelRepository, Qrels, Query
lazy from ticketsearch.repositories.masking import mask_texts
lazy from ticketsearch.repositories.tickets import TicketRepository

QueryFile = Annotated[
    Path | None, Argument(metavar="[QUERIES]", help="JSON Lines, CSV or TSV. Else the stored queries.")
]
QrelsFile = Annotated[
    Path | None,
    Argument(metavar="[QRELS]", help="Query, ticket, relevance; or TREC. Else the stored labels."),
]
_COMPARABLE_SETTINGS = ("mode", "model", "rerank", "exact", "votes", "keyword_weight", "age_weight")


@with_search_options
def evaluate_ranking(
    options: Options,
    queries_file: QueryFile = None,
    qrels_file: QrelsFile = None,
    k: Annotated[int, Option("-k", help="Report at this depth too.")] = 10,
    against: Annotated[
        str | None,
        Option(metavar="SETTING", help="Compare with another setting: semantic, rerank, age_weight=0."),
    ] = None,
    worst: Annotated[int, Option(min=0, help="How many of the worst queries to list.")] = 5,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Save a plot: PNG, SVG or PDF.")] = None,
    as_json: Json = False,
    model: ModelName = None,
) -> None:
    """Measure the ranking on labelled queries, with 95% intervals."""
    settings = {options["mode"]: {**options, "model": model}}
    if against is not None:
        settings[f"with {against}"] = {**options, "model": model, **_parse_overrides(against)}
    if plot:
        evaluation.check_plot_path(plot)
    with open_session() as session:
        queries, qrels = load_labelled_queries(session, queries_file, qrels_file)
        results = {
            name: run_evaluation(TicketRepository(session, setting.pop("model")), queries, qrels, k, setting)
            for name, setting in settings.items()
        }
    baseline = results[options["mode"]]
    if against is not None:
        print_comparison(results, as_json)
    elif as_json:
        print(format_json({name: baseline.measure(name)._asdict() for name in baseline.names}, indent=2))
    else:
        print("\n".join(f"{name:11} {baseline.measure(name)}" for name in baseline.names))
    _print_details(baseline, 0 if as_json else worst, len(queries))
    if plot:
        evaluation.save_plot(results, plot)


@with_search_options
def tune_weights(
    options: Options,
    queries_file: QueryFile = None,
    qrels_file: QrelsFile = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and store nothing.")] = False,
    reset: Annotated[bool, Option("--reset", help="Go back to the default weights.")] = False,
    as_json: Json = False,
) -> None:
    """Fit the weights of keywords and age to your labels, and store them if they are better."""
    with open_session() as session:
        if reset:
            evaluation.reset_weights(session)
            print_message("The weights are the defaults again.")
            return
        queries, qrels = load_labelled_queries(session, queries_file, qrels_file)
        with show_progress("Searching", len(queries)) as advance:
            tickets = TicketRepository(session)
            tuning = evaluation.tune(tickets, queries, qrels, store=not dry_run, progress=advance, **options)
    if as_json:
        print(format_json(asdict(tuning), indent=2))
        return
    print(f"Current weights: {tuning.current}; nDCG@10 {tuning.before:.3f}")
    print(f"Fitted weights:  {tuning.fitted}; nDCG@10 {tuning.after:.3f}, cross-validated")
    print(f"Gain: {tuning.after - tuning.before:+.3f} on {tuning.queries:,} queries, p = {tuning.p:.3f}")
    if tuning.better:
        print(
            "The fitted weights are better, and " + ("are stored." if tuning.stored else "would be stored.")
        )
    else:
        print("The fitted weights are not clearly better, so the current ones stay.")


def load_labelled_queries(
    session: Session, queries: Path | None, qrels: Path | None
) -> tuple[list[Query], Qrels]:
    """Read the queries and the qrels, each from its file if given, else from the database."""
    labels = LabelRepository(session)
    return (
        evaluation.read_queries(queries) if queries else labels.queries(),
        evaluation.read_qrels(qrels) if qrels else labels.qrels(),
    )


def run_evaluation(
    tickets: TicketRepository, queries: Sequence[Query], qrels: Qrels, k: int, options: Options
) -> Evaluation:
    """Call `evaluation.evaluate` with a progress bar."""
    with show_progress("Searching", len(queries)) as advance:
        return evaluation.evaluate(tickets, queries, qrels, k, progress=advance, **options)


def print_comparison(results: dict[str, Evaluation], as_json: bool) -> None:
    """Print two named evaluations side by side, with each measure's difference and p value."""
    (name, first), (other_name, other) = results.items()
    rows = {measure: first.compare(other, measure) for measure in first.names}
    if as_json:
        report = {
            measure: first.measure(measure)._asdict()
            | {"other": other.measure(measure)._asdict(), "difference": difference._asdict(), "p": p}
            for measure, (difference, p) in rows.items()
        }
        print(format_json(report, indent=2))
        return
    print(f"{'':11} {name:24} {format_single_line(other_name, 24):24} {'difference':26} p")
    for measure, (difference, p) in rows.items():
        signed = "{:+.3f} [{:+.3f}, {:+.3f}]".format(*difference)
        print(f"{measure:11} {first.measure(measure)!s:24} {other.measure(measure)!s:24} {signed:26} {p:.3f}")


def _print_details(result: Evaluation, worst_count: int, query_count: int) -> None:
    if worst_count:
        print("\nThe worst queries, by nDCG@10:")
        worst_queries = result.find_worst_queries(worst_count)
        with open_session() as session:
            texts = mask_texts(session, [query.text for query, _ in worst_queries])
        for (query, value), text in zip(worst_queries, texts, strict=True):
            print(f"   {value:.3f}  {format_single_line(query.id, 30)}  {format_single_line(text, 70)}")
    skipped_count = query_count - len(result.queries)
    skipped = f" {skipped_count:,} without labels were skipped." if skipped_count else ""
    print_message(
        f"{len(result.queries):,} queries; {result.unjudged:,} unjudged hits count as not relevant.{skipped}"
    )
    if result.missing:
        print_message(f"{result.missing:,} relevant tickets are not in the database.")


def _parse_overrides(text: str) -> dict[str, Any]:
    """Parse the value of --against, such as "semantic" or "age_weight=0", into search options."""
    overrides: dict[str, Any] = {}
    for part in text.replace(",", " ").split() if not text.startswith("model=") else [text]:
        name, equals, value = part.partition("=")
        name = name.lstrip("-").replace("-", "_")
        if not equals:
            name, value = (name, "true") if name in ("rerank", "exact", "votes") else ("mode", name)
        if name not in _COMPARABLE_SETTINGS:
            raise InputError(
                f"--against must name one of {', '.join(_COMPARABLE_SETTINGS)}; got {name!r:.40}."
            )
        overrides[name] = value if name in ("mode", "model") else parse_json_option(name, value)
    return overrides
