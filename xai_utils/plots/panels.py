"""`facets`: one table drawn as a grid of panels."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from xai_utils._support.checks import check_choice
from xai_utils.plots.layout import Sharing, legend
from xai_utils.plots.names import text
from xai_utils.plots.summaries import bands, distribution, intervals, levels
from xai_utils.plots.theme import INK, WIDTH

MOST_TICKS = 5  # in a narrow panel, more would run into each other


def facets(
    table: pd.DataFrame,
    kind: Literal["intervals", "bands", "distribution"],
    along: str,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    zero: bool = False,
    xlabel: str = "",
    ylabel: str = "",
    height: float = 2.8,
    sharex: Sharing = True,
    sharey: Sharing = True,
) -> sns.FacetGrid:
    """A page-wide figure with one panel for each value of `col` and `row`, and one legend.

    A name keeps its row and its colour in every panel. Intervals are drawn as they stand in the
    table, so a figure always agrees with its saved numbers.

    Args:
        table: A summary with the columns mean, low and high. For "distribution", one row a case.
        kind: The function that draws each panel: `intervals`, `bands` or `distribution`.
        along: The column that it takes: the rows of "intervals", and otherwise the x axis.
        hue: The column that gives the colours. Curves take "method" unless told another.
        col: The column whose values are the panels across, in order of appearance.
        row: The same, down.
        zero: Whether to mark the value zero with a line.
        xlabel: Written under the bottom row.
        ylabel: Written beside the left column.
        height: Inches for each row of panels.
        sharex: True, "row" or "col": the panels that have one horizontal scale.
        sharey: The same for the vertical scale.

    Returns:
        seaborn's FacetGrid, with its `figure`, its `axes` and an `axes_dict` by title.

    Example:
        >>> import pandas as pd
        >>> from xai_utils import plots
        >>> summary = pd.DataFrame({"model": ["CNN", "RNN"], "method": "lime", "mean": [1, 2]})
        >>> summary = summary.assign(low=0, high=3)
        >>> panels = plots.facets(summary, "intervals", "method", col="model")
        >>> list(panels.axes_dict)
        ['CNN', 'RNN']
    """
    kinds: dict[str, Callable[..., None]] = {
        "intervals": intervals,
        "bands": partial(bands, marker="o", markersize=3.5),
        "distribution": distribution,
    }
    draw = kinds[check_choice("kind", kind, kinds)]
    if hue is None and kind != "intervals":
        hue = "method"

    # As categories, all names are known to each panel, even to one that holds only some.
    table = table.reset_index(drop=True)
    names = [hue, along] if kind == "intervals" else [hue]
    for column in filter(None, names):
        table[column] = pd.Categorical(table[column], levels(table[column]))

    panels = _empty_panels(table, row, col, sharex, sharey)
    for (down, across, _), titles in panels.facet_data():
        ax = panels.axes[down, across]
        draw(ax, table.loc[titles.index], along, hue)
        if kind == "intervals":
            ax.locator_params("x", nbins=MOST_TICKS)
        if zero:
            zero_line = ax.axhline if kind == "bands" else ax.axvline
            zero_line(0, color=INK, linewidth=0.8)

    panels.figure.set_size_inches(WIDTH, height * len(panels.axes))
    if xlabel:
        _label_bottom(panels, xlabel)
    if ylabel:
        panels.figure.supylabel(ylabel)
    legend(panels.figure)
    return panels


def _empty_panels(
    table: pd.DataFrame, row: str | None, col: str | None, sharex: Sharing, sharey: Sharing
) -> sns.FacetGrid:
    """The grid with its titles. Its data holds only each row's titles, under the table's index."""
    titles = pd.DataFrame(index=table.index)
    sides = {side: column for side, column in {"row": row, "col": col}.items() if column}
    for side, column in sides.items():
        titles[side] = [text(value, width=None) for value in table[column]]

    # FacetGrid lays itself out in matplotlib's older way, which has no room for our legend.
    with plt.rc_context({"figure.constrained_layout.use": False}):
        columns = {side: side for side in sides}
        panels = sns.FacetGrid(titles, sharex=sharex, sharey=sharey, **columns)
    panels.figure.set_layout_engine("constrained")
    if row and col:
        panels.set_titles("{col_name}\n{row_name}")
    else:
        panels.set_titles(row_template="{row_name}", col_template="{col_name}")
    return panels


def _label_bottom(panels: sns.FacetGrid, xlabel: str) -> None:
    """A figure's own x label would lie on the legend, so the panels carry it."""
    bottom = panels.axes[-1]
    has_middle = len(bottom) % 2 == 1
    for ax in [bottom[len(bottom) // 2]] if has_middle else bottom:
        ax.set_xlabel(xlabel)
