"""One panel of results: means with the intervals that `stats` computed, or every case."""

from collections.abc import Hashable, Iterator

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from xai_utils.plots.names import COLOURS, colour, label, legend_label
from xai_utils.plots.theme import INK

MARKERS = "osD^v<>P"
ROW_SPREAD = 0.6  # the share of a row over which the groups are spread
BAND_OPACITY = 0.15


def levels(column: pd.Series) -> list[Hashable]:
    """A column's values in order of appearance, or all its categories if it has them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.categories)
    return list(column.unique())


def _groups(table: pd.DataFrame, hue: str) -> Iterator[tuple[int, Hashable, pd.DataFrame]]:
    """The position, name and rows of each group. One with no rows here keeps its position."""
    for position, name in enumerate(levels(table[hue])):
        rows = table[table[hue] == name]
        if len(rows):
            yield position, name, rows


def show_axis_labels(ax: Axes) -> None:
    """seaborn hides the labels of a shared axis, even those that are set later."""
    ax.xaxis.label.set_visible(True)
    ax.yaxis.label.set_visible(True)


def intervals(ax: Axes, summary: pd.DataFrame, y: str, hue: str | None = None) -> None:
    """Means as dots and intervals as lines, in one row for each value of `y`.

    Args:
        ax: The panel.
        summary: A table with the columns mean, low and high, as from `stats.summarise`.
        y: The column that names the rows.
        hue: A column whose groups share each row, each in its own colour.

    Example:
        >>> import pandas as pd
        >>> from xai_utils import plots
        >>> summary = pd.DataFrame({"method": ["lime"], "mean": 2, "low": 1, "high": 4})
        >>> figure, ax = plots.grid()
        >>> plots.intervals(ax, summary, "method")
        >>> ax.get_yticklabels()[0].get_text()
        'LIME'
    """
    names = levels(summary[y])
    if hue is None:
        rows = [names.index(name) for name in summary[y]]
        colours = [COLOURS.get(name, INK) for name in summary[y]]
        ax.hlines(rows, summary["low"], summary["high"], colors=colours)
        ax.scatter(summary["mean"], rows, s=20, color=colours, zorder=3)
    else:
        count = len(levels(summary[hue]))
        for position, group_name, group in _groups(summary, hue):
            offset = ROW_SPREAD * (position - (count - 1) / 2) / count
            heights = [names.index(name) + offset for name in group[y]]
            ink = colour(group_name, position)
            ax.hlines(heights, group["low"], group["high"], colors=ink)
            marker = MARKERS[position % len(MARKERS)]
            dots = ax.scatter(group["mean"], heights, s=20, color=ink, marker=marker, zorder=3)
            dots.set_label(legend_label(group_name))
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)  # the first name is at the top
    ax.grid(axis="x", color="#eeeeee")
    ax.set_axisbelow(True)


def bands(
    ax: Axes,
    summary: pd.DataFrame,
    x: str,
    hue: str = "method",
    *,
    marker: str | None = None,
    markersize: float | None = None,
) -> None:
    """Means as curves and intervals as bands, one for each value of `hue`.

    Args:
        ax: The panel.
        summary: A table with the columns mean, low and high, as from `stats.summarise`.
        x: The column along which a curve runs.
        hue: The column that names the curves.
        marker: A matplotlib marker for each mean.
        markersize: Its size in points.

    Example:
        >>> import pandas as pd
        >>> from xai_utils import plots
        >>> summary = pd.DataFrame({"method": "lime", "budget": [100, 200], "mean": [3, 2]})
        >>> figure, ax = plots.grid()
        >>> plots.bands(ax, summary.assign(low=1, high=4), "budget")
        >>> ax.lines[0].get_ydata().tolist()
        [3, 2]
    """
    for position, name, group in _groups(summary, hue):
        ink = colour(name, position)
        (line,) = ax.plot(group[x], group["mean"], color=ink, marker=marker, markersize=markersize)
        line.set_label(legend_label(name))
        ax.fill_between(
            group[x], group["low"], group["high"], color=ink, alpha=BAND_OPACITY, linewidth=0
        )


def distribution(ax: Axes, table: pd.DataFrame, x: str, hue: str = "method") -> None:
    """Every case instead of their mean: the share of cases at or below each value.

    Args:
        ax: The panel.
        table: One row a case.
        x: The column of values. NaN is left out.
        hue: The column that names the curves.

    Example:
        >>> import pandas as pd
        >>> from xai_utils import plots
        >>> table = pd.DataFrame({"method": "lime", "gain": [0.3, -0.1, 0.2, 0.5]})
        >>> figure, ax = plots.grid()
        >>> plots.distribution(ax, table, "gain")
        >>> ax.lines[0].get_ydata().tolist()
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    for position, name, group in _groups(table, hue):
        values = group[x].to_numpy(float)
        ink = colour(name, position)
        sns.ecdfplot(x=values, color=ink, label=legend_label(name), ax=ax)
    ax.set_ylabel("")
    show_axis_labels(ax)
