"""What a notebook uses to save its figures, tables and claims."""

import html
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure

from xai_utils._support.checks import check_choice
from xai_utils._support.environment import EARLIER_VARIABLE as EARLIER
from xai_utils._support.environment import FIGURES_VARIABLE as RUNNER
from xai_utils._support.paths import HOME
from xai_utils.compendium.publish import MANIFEST, PROFILES
from xai_utils.plots import THEME, png
from xai_utils.stats import Estimate

T = TypeVar("T")


def verdict(margins: Mapping[str, Estimate]) -> tuple[str, str]:
    """The verdict on a claim that all margins are above zero, and the margin that decides it.

    Reproduced if every interval lies above zero, not reproduced if one lies at or below it, and
    inconclusive otherwise.
    """
    defined = {name: m for name, m in margins.items() if not pd.isna(m.low)}
    if against := [name for name, m in defined.items() if m.high <= 0]:
        return "not reproduced", min(against, key=lambda name: margins[name].high)
    if len(defined) < len(margins):
        return "inconclusive", next(name for name in margins if name not in defined)
    weakest = min(margins, key=lambda name: margins[name].low)
    return "reproduced" if margins[weakest].low > 0 else "inconclusive", weakest


def _as_text(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    formula = isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d.]+( |$))", value)
    return f"'{value}" if formula else value


def _literal(markup: str) -> HTML:
    """Jupyter looks for no formula between dollar signs here."""
    return HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>')


def write_csv(table: pd.DataFrame, path: Path) -> None:
    safe = table.map(_as_text).rename(columns=_as_text)
    safe.to_csv(path, index=False, float_format="%.6g")


class Chapter:
    """One notebook's profile and outputs.

    Under the runner, outputs go where it says. Run by hand, they go to runs/interactive/, so that
    experiments never touch the committed figures.
    """

    def __init__(self, name: str, profile: str) -> None:
        self.name, self.profile = name, check_choice("profile", profile, PROFILES)
        here = Path.cwd()
        self.root = here.parent if here.name == "notebooks" else here
        self.folder = Path(os.environ.get(RUNNER, self.root / "runs/interactive" / name))
        self.captions: dict[str, str] = {}
        self.claims: dict[str, dict[str, Any]] = {}
        # The share of full training. Every chapter passes it, so all share the cached models.
        self.effort = self.pick(quick=0.06, full=1.0)
        plt.switch_backend(plt.get_backend())  # loading a backend later would reset the theme
        plt.rcParams.update(THEME)

    def pick(self, *, quick: T, full: T) -> T:
        return quick if self.profile == "quick" else full

    def say(self, text: str) -> None:
        """Show Markdown, for sentences that state a result."""
        display(Markdown(text))

    def tell(self, *paragraphs: str | tuple[str, str]) -> None:
        """Show text that may hold a reader's own words, as it is. A pair is a lead and its text."""
        pairs = [("", p) if isinstance(p, str) else p for p in paragraphs]
        escaped = [map(html.escape, pair) for pair in pairs]
        display(_literal("".join(f"<p><b>{lead}</b> {text}</p>" for lead, text in escaped)))

    def earlier(self, notebook: str) -> Path:
        """Another chapter's folder of outputs: from this run if it has one, else as committed."""
        figures = Path(os.environ.get(EARLIER) or self.root / "figures")
        return (figures if (figures / notebook).is_dir() else HOME / "figures") / notebook

    def save(
        self, output: Figure | pd.DataFrame | str, name: str, caption: str, show: bool = True
    ) -> None:
        """Write a figure, table or text as NAME.png, .csv or .txt, and list it in the index."""
        if not re.fullmatch(r"\w[\w-]*", name) or f"{name}.csv" == MANIFEST:
            raise ValueError(f"{name!r} cannot name an output: use letters, digits, _ and -.")
        self.folder.mkdir(parents=True, exist_ok=True)
        if isinstance(output, Figure):
            file, picture = f"{name}.png", png(output)
            (self.folder / file).write_bytes(picture)
            shown: Any = Image(picture, alt=caption)
        elif isinstance(output, str):
            file, show = f"{name}.txt", False
            (self.folder / file).write_text(output, encoding="utf-8")
        else:
            file, named = f"{name}.csv", any(output.index.names)
            write_csv(output.reset_index(drop=not named), self.folder / file)
            style = {"float_format": "{:.3f}".format, "na_rep": "–", "border": 0}
            shown = _literal(output.to_html(index=named, **style) if show else "")
        self.captions[file] = caption
        listing = pd.DataFrame(self.captions.items(), columns=["file", "caption"])
        listing.to_csv(self.folder / MANIFEST, index=False)
        if show:
            display(shown, Markdown(f"*{caption}*"))

    def match(
        self,
        study: str,
        claim: str,
        figures: Mapping[str, tuple[Estimate, float]],
        tolerance: float,
    ) -> None:
        """Record published figures, each beside ours: they hold if ours lie within `tolerance`."""
        margins = {}
        for name, (ours, published) in figures.items():
            low, high = ours.low - published, ours.high - published
            gaps = abs(ours.mean - published), max(-low, high), max(low, -high, 0)
            margins[name] = Estimate._make([*(tolerance - gap for gap in gaps), *ours[3:]])
        self.claim(
            study,
            claim,
            "; ".join(f"{name}: {published:.4g}" for name, (_, published) in figures.items()),
            f"Each of our intervals lies within {tolerance:g} of the published figure.",
            margins,
            "; ".join(f"{name}: {ours:.3g}" for name, (ours, _) in figures.items()),
        )

    def claim(
        self,
        study: str,
        claim: str,
        published: str,
        rule: str,
        margins: Mapping[str, Estimate],
        measured: str | None = None,
    ) -> None:
        """Record a published claim, which holds if all `margins` are above zero: see `verdict`.

        Unless `measured` words our result, it is the margin that decides.
        """
        result, deciding = verdict(margins)
        margin, held = margins[deciding], sum(m.low > 0 for m in margins.values())
        among = f" (the weakest of {len(margins)} margins; {held} above zero)"
        measured = measured or f"{deciding}: {margin:+.3f}" + among * (len(margins) > 1)
        self.claims[claim] = {
            "study": study,
            "claim": claim,
            "published": published,
            "measured": measured,
            "estimate": margin.mean,
            "low": margin.low,
            "high": margin.high,
            "rule": rule,
            "verdict": result,
            "notebook": self.name,
        }
        caption = "Published claims, with the margin that decides each verdict."
        self.save(pd.DataFrame(self.claims.values()), "claims", caption, show=False)
        caveat = self.pick(quick=" (A quick run: too small to judge the study by.)", full="")
        self.say(
            f"> **{claim}** Verdict: **{result}**.{caveat}\n>\n"
            f"> - Published: {published}\n> - Rule: {rule}\n> - Measured: {measured}"
        )
