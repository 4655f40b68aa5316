"""`heatmap`: a table of numbers as colours."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from xai_utils.plots.names import text
from xai_utils.plots.theme import SIGNED


def heatmap(
    ax: Axes,
    table: pd.DataFrame,
    *,
    limit: float = 1.0,
    signed: bool = True,
    numbers: str | None = None,
    smallest: float = 0.0,
    colourbar: str | None = None,
) -> None:
    """A table as coloured cells, labelled by its index and its columns. NaN stays blank.

    Args:
        ax: The panel.
        table: The numbers. The names of its index and columns label the axes.
        limit: The size that gets the darkest colour.
        signed: True runs from blue at −limit to red at limit, False from white at 0 to blue.
        numbers: A format, such as ".2f", in which each cell's value is printed.
        smallest: Values of a smaller size than this are not printed.
        colourbar: The label of a colour bar. None draws no bar.

    Example:
        >>> import pandas as pd
        >>> from xai_utils import plots
        >>> figure, ax = plots.grid()
        >>> plots.heatmap(ax, pd.DataFrame([[0.5, -1.0]]), numbers=".1f")
        >>> [number.get_text() for number in ax.texts]
        ['0.5', '-1.0']
    """
    values = table.astype(float)
    printed = None
    if numbers is not None:
        printed = values.map(lambda value: format(value, numbers))
        printed = printed.where(values.abs() >= smallest, "")

    sns.heatmap(
        values.to_numpy(),
        ax=ax,
        cmap=SIGNED if signed else "Blues",
        vmin=-limit if signed else 0,
        vmax=limit,
        annot=printed,
        fmt="",
        annot_kws={"size": 8},
        xticklabels=_tick_labels(table.columns),
        yticklabels=_tick_labels(table.index),
        cbar=colourbar is not None,
        cbar_kws={"label": colourbar},
    )
    ax.set(xlabel=text(table.columns.name or ""), ylabel=text(table.index.name or ""))
    ax.tick_params(length=0)
    ax.tick_params("y", labelrotation=0)


def _tick_labels(index: pd.Index) -> list[str]:
    """Each level of a MultiIndex gets its own line."""
    if isinstance(index, pd.MultiIndex):
        return ["\n".join(text(part) for part in name) for name in index]
    return [text(name) for name in index]
