"""Tables in Markdown, and their place in docs/performance.md."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "performance.md"
END = "<!-- end -->"

Row = dict[str, object]


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table), ["---"] * table.shape[1], *table.map(_cell).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.2f}"


def report(rows: list[Row], summarise: Callable[[pd.DataFrame], Mapping[str, float]]) -> str:
    """A summary of each half, and then all rows."""
    table = pd.DataFrame(rows)
    halves = {half: summarise(own) for half, own in table.groupby("half", sort=False)}
    summary = pd.DataFrame(halves).rename_axis("").reset_index()
    return f"{markdown(summary)}\n\n{markdown(table)}"


def versions(*libraries: str) -> str:
    return f"With {', '.join(f'{name} {version(name)}' for name in libraries)}."


def write_section(page: Path, part: str, text: str) -> None:
    """Replace what stands between the part's two marks."""
    start = f"<!-- python -m benchmarks {part} -->"
    before, rest = page.read_text(encoding="utf-8").split(start)
    _, after = rest.split(END, maxsplit=1)
    page.write_text(f"{before}{start}\n\n{text}\n\n{END}{after}", encoding="utf-8")
