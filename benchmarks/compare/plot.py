"""Plot median search time against the number of tickets."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.compare.report import LIBRARY_LABELS, METHOD_LABELS, Report

PANEL_TITLES = {
    "vector short unfiltered": "Vector given",
    "semantic short unfiltered": "Text to hits: semantic, short query",
    "hybrid long unfiltered": "Text to hits: hybrid, long query",
}
COLOURS = ("#0072b2", "#e69f00", "#009e73")  # a colourblind-safe palette
LINE_STYLES = {"exact": "-o", "hnsw": "--s"}


def save_plot(report: Report, path: Path) -> None:
    """Write the plot of `report` to `path`."""
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    panels = figure.subplots(1, len(PANEL_TITLES), sharey=True)
    for axes, (case, title) in zip(panels, PANEL_TITLES.items(), strict=True):
        for (library, library_label), colour in zip(LIBRARY_LABELS.items(), COLOURS, strict=True):
            for method, style in LINE_STYLES.items():
                sizes = report.get_sizes(method)
                milliseconds = [report.compute_medians(method, size, case)[library] * 1e3 for size in sizes]
                label = f"{library_label}, {METHOD_LABELS[method]}"
                axes.loglog(sizes, milliseconds, style, color=colour, markersize=4, label=label)
        axes.set(title=title, xlabel="Tickets")
        axes.grid(alpha=0.3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    panels[0].set_ylabel("Median, ms")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)
