"""Plots of evaluations."""

from collections.abc import Mapping
from pathlib import Path

lazy from matplotlib.figure import Figure

from ticketsearch.errors import InputError
from ticketsearch.evaluation.measures import DEPTH, Evaluation


def check_plot_path(path: Path) -> None:
    """Raise InputError unless path is a .png, .svg or .pdf file in an existing directory."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise InputError(f"path must be a .png, .svg or .pdf file in an existing directory; got {path}.")


def save_plot(results: Mapping[str, Evaluation], path: Path) -> None:
    """Plot precision, success and nDCG against k, with 95% intervals as bands.

    Args:
        results: Evaluations by legend label.
        path: The output file; its suffix selects the format.

    Raises:
        InputError: path fails `check_plot_path`.
    """
    check_plot_path(path)
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    depths = range(1, DEPTH + 1)
    for axes, kind in zip(figure.subplots(1, 3, sharey=True), ("P", "Success", "nDCG"), strict=True):
        for name, result in results.items():
            means, lows, highs = zip(*(result.measure(f"{kind}@{k}") for k in depths), strict=True)
            axes.plot(depths, means, marker="o", label=name.replace("$", r"\$"))
            axes.fill_between(depths, lows, highs, alpha=0.2)
        axes.set(title=f"{kind}@k", xlabel="k", xticks=depths, ylim=(0, 1.02))
    figure.axes[0].legend()
    figure.suptitle(f"{len(next(iter(results.values())).queries):,} queries, 95% intervals")
    figure.savefig(path)
