"""A mark stands for the number and the name that its table gives it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex

from xai_utils import plots


def summary(rows, columns):
    table = pd.DataFrame(rows, columns=[*columns, "mean"])
    return table.assign(low=table["mean"] - 1, high=table["mean"] + 2)


def row_label(ax, height):
    labels = [tick.get_text() for tick in ax.figure.axes[0].get_yticklabels()]
    return dict(zip(ax.get_yticks(), labels, strict=True))[round(height)]


def dots(ax):
    """For each dot's value, the label of its row and its colour."""
    found = {}
    for marks in ax.findobj(PathCollection):
        colours = np.broadcast_to(marks.get_facecolors(), (len(marks.get_offsets()), 4))
        for (value, height), ink in zip(marks.get_offsets(), colours, strict=True):
            found[value] = (row_label(ax, height), to_hex(ink))
    return found


def test_a_dot_and_its_interval_lie_on_their_labels_row():
    _, ax = plots.grid()
    plots.intervals(
        ax, summary([("shapley", 10), ("mine", 20), ("lime", 30)], ["method"]), "method"
    )
    assert dots(ax) == {
        10: ("Shapley", plots.COLOURS["shapley"].lower()),
        20: ("mine", plots.INK),
        30: ("LIME", plots.COLOURS["lime"].lower()),
    }
    (lines,) = ax.findobj(LineCollection)
    spans = {row_label(ax, a[1]): (a[0], b[0]) for a, b in lines.get_segments()}
    assert spans == {"Shapley": (9, 12), "mine": (19, 22), "LIME": (29, 32)}
    assert ax.yaxis_inverted()


CELLS = [(model, name, hue) for model in "AB" for name in "pqr" for hue in "uv"]


@settings(max_examples=6)
@given(st.lists(st.sampled_from(CELLS), min_size=1, unique=True))
def test_panels_agree_on_rows_and_colours_whatever_they_lack(cells):
    table = summary([(*cell, k) for k, cell in enumerate(cells)], ["model", "name", "hue"])
    table.index = [0] * len(table)  # as after pd.concat
    panels = plots.facets(table, "intervals", "name", hue="hue", col="model")
    inks = dict(zip(table["hue"].unique(), plots.NEUTRAL, strict=False))
    assert list(panels.axes_dict) == list(table["model"].unique())
    for model, ax in panels.axes_dict.items():
        rows = table[table["model"] == model].itertuples()
        assert dots(ax) == {row.mean: (row.name, inks[row.hue].lower()) for row in rows}


def test_bands_are_the_tables_own_intervals_in_the_right_panel():
    rows = [
        (model, measure, "lime", budget, 100 * model + 10 * len(measure) + budget)
        for model in (2, 1)
        for measure in ("rank", "auc")
        for budget in (1, 2)
    ]
    table = summary(rows, ["model", "measure", "method", "budget"])
    panels = plots.facets(table, "bands", "budget", col="model", row="measure", zero=True)
    ax = panels.axes[1, 0]
    assert ax.get_title() == "2\nauc"
    curve, zero = ax.lines
    assert curve.get_xydata().tolist() == [[1, 231], [2, 232]]
    assert list(zero.get_ydata()) == [0, 0]
    corners = {tuple(point) for point in ax.collections[0].get_paths()[0].vertices}
    assert corners == {(1, 230), (1, 233), (2, 231), (2, 234)}


def test_a_distribution_counts_the_defined_cases_of_each_group():
    table = pd.DataFrame({"method": [*"aaab"], "gap": [3, np.nan, -1, 7]})
    panels = plots.facets(table, "distribution", "gap")
    first, second = panels.ax.lines
    assert first.get_xydata()[1:].tolist() == [[-1, 0.5], [3, 1]]
    assert second.get_xydata()[1:].tolist() == [[7, 1]]


def test_a_readers_names_are_neither_formulas_nor_hidden():
    table = summary([("$x_$", "$a^$", "_mine", 1)], ["model", "name", "hue"])
    plots.use_theme()
    panels = plots.facets(table, "intervals", "name", hue="hue", col="model")
    (entry,) = panels.figure.legends[0].get_texts()
    assert entry.get_text().endswith("_mine")
    plots.png(panels.figure)  # a broken formula would raise here


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="intervals"):
        plots.facets(summary([("a", 1)], ["name"]), "interval", "name")
