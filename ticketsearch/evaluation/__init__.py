"""Measuring the ranking on labelled queries, and fitting its weights to them."""

lazy from ticketsearch.evaluation.files import read_qrels, read_queries
lazy from ticketsearch.evaluation.intervals import Interval
lazy from ticketsearch.evaluation.measures import Evaluation, evaluate
lazy from ticketsearch.evaluation.plot import check_plot_path, save_plot
lazy from ticketsearch.evaluation.tuning import Tuning, reset_weights, tune

__all__ = [
    "Evaluation",
    "Interval",
    "Tuning",
    "check_plot_path",
    "evaluate",
    "read_qrels",
    "read_queries",
    "reset_weights",
    "save_plot",
    "tune",
]
