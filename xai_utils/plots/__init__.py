"""One theme, one colour a method, and the pictures that the chapters share."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.image import AxesImage
from PIL import Image as Pillow

from xai_utils.evaluation.faithfulness import Curves
from xai_utils.methods.explaining import METHODS

WIDTH = 9.0  # inches: a page
INK, GREY, RED, BLUE = "#222222", "#8c8c8c", "#b2182b", "#2166ac"
# Okabe and Ito's and Paul Tol's colours, which stay apart under colour blindness.
NEUTRAL = ("#004488", "#DDAA33", "#BB5566", "#6699CC", GREY)
COLOURS = {
    "saliency": "#56B4E9",
    "gradient_x_input": "#999933",
    "smoothgrad": "#44AA99",
    "integrated_gradients": "#882255",
    "deeplift": "#CC79A7",
    "lrp": "#009E73",
    "occlusion": "#332288",
    "lime": "#E69F00",
    "lime_tabular": "#E69F00",
    "kernel_shap": "#D55E00",
    "shapley": "#0072B2",
    "random": GREY,
    "vibi": "#AA3377",
    "l2x": "#EE99AA",
    "real_x": "#117733",
    "conceptshap": "#0072B2",
    "ace": "#D55E00",
    "kmeans": "#44AA99",
    "pca": "#DDAA33",
}
TITLES = {name: method.label for name, method in METHODS.items()} | {
    "vibi": "VIBI",
    "l2x": "L2X",
    "real_x": "REAL-X",
    "conceptshap": "ConceptSHAP",
    "ace": "ACE",
    "kmeans": "k-means",
    "pca": "PCA",
}
# For a reader's names in scripts that matplotlib's own font lacks.
FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI")
THEME: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", *sorted(set(FONTS) & set(get_font_names()))],
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=NEUTRAL),
    "lines.linewidth": 1.4,
    "legend.frameon": False,
}


def title(name: Any) -> str:
    """A method's name as printed, or any other name as it is."""
    return TITLES.get(name, str(name))


def text(words: Any, width: int = 60) -> str:
    """A reader's own words for a plot: dollar signs start no formula, and the end may be cut."""
    words = " ".join(str(words).split())
    return (words if len(words) <= width else f"{words[: width - 1]}…").replace("$", r"\$")


def label(name: Any) -> str:
    """`title`, for a plot."""
    return title(name).replace("$", r"\$")


def colour(name: Any, position: int = 0) -> str:
    """A method's own colour, or a neutral one by position."""
    return COLOURS.get(name, NEUTRAL[position % len(NEUTRAL)])


def grid(
    rows: int = 1, columns: int = 1, height: float = 2.8, **options: Any
) -> tuple[Figure, Any]:
    """A page-wide figure, with `height` inches a row."""
    return plt.subplots(rows, columns, figsize=(WIDTH, height * rows), **options)


def legend(figure: Figure, columns: int = 6) -> None:
    """One legend under all panels, each label once."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    place: Any = "outside lower center"
    figure.legend(entries.values(), entries.keys(), loc=place, ncols=columns)


def _heat(ax: Axes, relevance: np.ndarray, **options: Any) -> AxesImage:
    """Red counts for the class and blue against, each picture scaled to its own largest value."""
    scaled = relevance / (np.abs(relevance).max() or 1)
    return ax.imshow(scaled, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest", **options)


def series(ax: Axes, case: np.ndarray, relevance: np.ndarray) -> AxesImage:
    """A series, (channels, time), as lines over its relevance."""
    margin = 0.1 * (np.ptp(case) or 1)
    extent = (-0.5, case.shape[-1] - 0.5, case.min() - margin, case.max() + margin)
    ax.plot(case.T, color=INK, linewidth=0.8)
    return _heat(ax, relevance.sum(0, keepdims=True), aspect="auto", extent=extent, alpha=0.85)


def image(ax: Axes, case: np.ndarray, relevance: np.ndarray | None = None) -> AxesImage:
    """An image, (channels, height, width), or its relevance under its outline."""
    ax.set(xticks=[], yticks=[], frame_on=False)
    if relevance is None:
        scaled = (case - case.min()) / (np.ptp(case) or 1)
        pixels = scaled.transpose(1, 2, 0) if len(case) == 3 else scaled.mean(0)
        return ax.imshow(pixels, cmap="gray_r", interpolation="nearest")
    heat = _heat(ax, relevance.sum(0))
    if np.ptp(grey := case.mean(0)):
        ax.contour(grey, [grey.min() + 0.25 * np.ptp(grey)], colors=INK, linewidths=0.4)
    return heat


def gallery(x: np.ndarray, heatmaps: Mapping[str, np.ndarray], titles: Sequence[str]) -> Figure:
    """Heatmaps in the shape of x, by method: methods run down for series, across for images."""
    if x.ndim == 3:
        figure, axes = grid(len(heatmaps), len(x), 1.15, sharex=True, squeeze=False)
        for row, (name, maps) in zip(axes, heatmaps.items(), strict=True):
            for ax, case, relevance in zip(row, x, maps, strict=True):
                heat = series(ax, case, relevance)
            row[0].set_ylabel(label(name).replace(" ", "\n", 1))
        for top, bottom, case_title in zip(axes[0], axes[-1], titles, strict=True):
            top.set_title(text(case_title, 105 // len(x)))
            bottom.set_xlabel("time step")
    else:
        side = min(1.5, 0.92 * WIDTH / (len(heatmaps) + 1)) + 0.3 / len(x)
        figure, axes = grid(len(x), len(heatmaps) + 1, side, squeeze=False)
        for i, (row, case_title) in enumerate(zip(axes, titles, strict=True)):
            image(row[0], x[i])
            row[0].set_ylabel(text(case_title, 36).replace(": ", ":\n", 1))
            for ax, maps in zip(row[1:], heatmaps.values(), strict=True):
                heat = image(ax, x[i], maps[i])
        for ax, name in zip(axes[0], ["Input", *heatmaps], strict=True):
            ax.set_title(label(name).replace(" ", "\n", 1), fontsize=9)
    figure.colorbar(
        heat, ax=axes, label="relevance ÷ largest", ticks=[-1, 0, 1], aspect=40, pad=0.01
    )
    return figure


def bars(names: Sequence[str], values: Mapping[str, np.ndarray], titles: Sequence[str]) -> Figure:
    """A table's values by method, (cases, units): one row a case, with the first method's top 8."""
    height = 0.7 + 0.2 * min(8, len(names))
    figure, axes = grid(len(titles), len(values), height, sharey="row", squeeze=False)
    for i, (row, case) in enumerate(zip(axes, titles, strict=True)):
        top = np.argsort(np.abs(next(iter(values.values()))[i]))[-8:]
        for ax, (method, found) in zip(row, values.items(), strict=True):
            ax.barh(range(len(top)), found[i, top], color=np.where(found[i, top] > 0, RED, BLUE))
            ax.axvline(0, color=INK, linewidth=0.8)
            ax.locator_params("x", nbins=4)
            ax.set(title=f"{label(method)}\n{text(case, 32)}")
        row[0].set_yticks(range(len(top)), [text(names[j], 30) for j in top])
    figure.supxlabel("value for the predicted class", size=10)
    return figure


def intervals(ax: Axes, summary: pd.DataFrame, y: str, hue: str | None = None) -> None:
    """The means and intervals of `stats.summarise`, one line of dots for each value of `y`."""
    names = list(summary[y].unique())
    groups = list(summary.groupby(hue, sort=False)) if hue else [(None, summary)]
    for k, (name, group) in enumerate(groups):
        at = group[y].map(names.index) + 0.6 * (k - (len(groups) - 1) / 2) / len(groups)
        colours = colour(name, k) if hue else [COLOURS.get(n, INK) for n in group[y]]
        ax.hlines(at, group["low"], group["high"], colors=colours)
        text = label(name) if hue else None
        ax.scatter(group["mean"], at, 20, colours, marker="osD^v<>P"[k % 8], label=text, zorder=3)
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="x", color="#eeeeee")
    ax.set_axisbelow(True)


def bands(ax: Axes, summary: pd.DataFrame, x: str, hue: str = "method", **style: Any) -> None:
    """The means and intervals of `stats.summarise` as curves, one for each value of `hue`."""
    for k, (name, group) in enumerate(summary.groupby(hue, sort=False)):
        ax.plot(group[x], group["mean"], color=colour(name, k), label=label(name), **style)
        ax.fill_between(
            group[x], group["low"], group["high"], color=colour(name, k), alpha=0.15, lw=0
        )


def mean_curves(ax: Axes, share: np.ndarray, by_method: Mapping[str, np.ndarray]) -> None:
    """Each method's curves, (cases, steps), as their mean ± 1.96 standard errors."""
    tables = []
    for method, scores in by_method.items():
        mean, margin = scores.mean(0), 1.96 * pd.DataFrame(scores).sem().to_numpy()
        columns = {"share": share, "mean": mean, "low": mean - margin, "high": mean + margin}
        tables.append(pd.DataFrame({"method": method} | columns))
    bands(ax, pd.concat(tables), "share")


def curves(ax: Axes, by_method: Mapping[str, Curves], kind: str) -> None:
    """The "deletion" or "insertion" curves of methods that were scored alike."""
    share = next(iter(by_method.values())).share
    mean_curves(ax, share, {method: getattr(c, kind) for method, c in by_method.items()})


def png(figure: Figure) -> bytes:
    """Close a figure, and return it in 256 colours, a third of the size, unless that would show."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=THEME["figure.dpi"], facecolor="white")
    plt.close(figure)
    true = Pillow.open(full).convert("RGB")
    few = true.quantize(method=Pillow.Quantize.MAXCOVERAGE, dither=Pillow.Dither.NONE)
    error = np.abs(np.asarray(few.convert("RGB"), int) - np.asarray(true)).max()
    (few if error <= 12 else true).save(small, format="png", optimize=True)
    return small.getvalue()
