"""Faithfulness as pictures: deletion and insertion curves, and a whole comparison."""

from collections.abc import Mapping
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xai_utils.evaluation.comparison import Comparison
from xai_utils.evaluation.faithfulness import Curves
from xai_utils.plots.layout import legend, panel_table
from xai_utils.plots.names import colour, legend_label
from xai_utils.plots.summaries import BAND_OPACITY, show_axis_labels
from xai_utils.plots.theme import use_theme
from xai_utils.stats import summarise

STANDARD_ERRORS = 1.96  # on each side of a mean, for 95%
MOST_POINTS = 101  # of a curve. seaborn averages each point on its own, which takes time.


def mean_curves(ax: Axes, share: np.ndarray, by_method: Mapping[str, np.ndarray]) -> None:
    """Each method's mean curve, with a band of 1.96 standard errors over the cases.

    A curve of more than 101 points is drawn at 101 of them, evenly spaced.

    Args:
        ax: The panel.
        share: (steps,), the horizontal position of each step.
        by_method: For each method, its curves as (cases, steps).

    Example:
        >>> import numpy as np
        >>> from xai_utils import plots
        >>> figure, ax = plots.grid()
        >>> plots.mean_curves(ax, np.array([0, 1]), {"lime": np.array([[1, 0], [0.5, 0]])})
        >>> ax.lines[0].get_ydata().tolist()
        [0.75, 0.0]
    """
    steps = np.linspace(0, len(share) - 1, min(len(share), MOST_POINTS)).round().astype(int)
    for position, (method, scores) in enumerate(by_method.items()):
        sns.lineplot(
            x=np.tile(share[steps], len(scores)),
            y=scores[:, steps].ravel(),
            errorbar=("se", STANDARD_ERRORS),
            err_kws={"alpha": BAND_OPACITY, "linewidth": 0},
            color=colour(method, position),
            label=legend_label(method),
            legend=False,
            ax=ax,
        )
    show_axis_labels(ax)


def curves(
    ax: Axes, by_method: Mapping[str, Curves], kind: Literal["deletion", "insertion"]
) -> None:
    """The `mean_curves` of methods that were scored alike.

    Args:
        ax: The panel.
        by_method: For each method, what `xai.curves` returned. A Comparison has this as `curves`.
        kind: Which of the two curves to draw.

    Example:
        >>> import numpy as np
        >>> import xai_utils as xai
        >>> x, values = np.ones((2, 2)), np.array([[2.0, 1.0], [2.0, 1.0]])
        >>> found = xai.curves(lambda x: x @ [0.5, 0.25], x, values, baseline="zero")
        >>> figure, ax = xai.plots.grid()
        >>> xai.plots.curves(ax, {"mine": found}, "deletion")
        >>> ax.lines[0].get_ydata().round(2).tolist()
        [0.75, 0.25, 0.0]
    """
    share = next(iter(by_method.values())).share
    mean_curves(ax, share, {method: getattr(found, kind) for method, found in by_method.items()})


def comparison(comparison: Comparison) -> Figure:
    """The deletion and insertion curves of a comparison, and its first metric against cost.

    Args:
        comparison: What `xai.compare` returned. Its `plot()` calls this.

    Example:
        >>> import numpy as np
        >>> import xai_utils as xai
        >>> x = np.random.default_rng(0).random((4, 2))
        >>> found = xai.compare(
        ...     lambda x: x @ [0.5, 0.25], x, ["occlusion"], baseline="zero", stability_cases=0
        ... )
        >>> [ax.get_title() for ax in xai.plots.comparison(found).axes]
        ['deletion', 'insertion', 'cost']
    """
    output = comparison.scores["output"].iloc[0]
    with plt.rc_context():  # a reader's own theme comes back afterwards
        use_theme()
        figure, axes = panel_table(1, 3, height=3.1)
        deletion, insertion, cost = axes[0]
        curves(deletion, comparison.curves, "deletion")
        deletion.set(title="deletion", xlabel="share of units removed", ylabel=output)
        curves(insertion, comparison.curves, "insertion")
        insertion.set(title="insertion", xlabel="share of units kept", ylabel=output)
        _against_cost(cost, comparison)
        legend(figure)
    return figure


def _against_cost(ax: Axes, comparison: Comparison) -> None:
    """A method whose cost in model rows is unknown has no mark."""
    metric = comparison.metrics[0]
    means = summarise(comparison.scores, "method", metric).set_index("method")
    model_rows = comparison.cost.set_index("method")["model_rows"]
    for position, method in enumerate(comparison.curves):
        rows = model_rows[method]
        if rows > 0:
            ink = colour(method, position)
            ax.vlines(rows, means["low"][method], means["high"][method], colors=ink)
            ax.plot(rows, means["mean"][method], "o", color=ink)
    ax.set(title="cost", xscale="log", xlabel="model rows a case")
    ax.set_ylabel(metric.replace("_auc", " AUC"))
