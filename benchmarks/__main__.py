"""Measure this package and its peers in one run, and rewrite the tables of docs/performance.md."""

import os
import warnings
from importlib.metadata import version
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"  # lime has no other switch; read when tqdm is imported

import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from . import accuracy, scaling, speed
from .games import GAMES, setting
from .peers import Peers

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
MARKER = "<!-- make bench writes everything below -->"
PARTS = ["shapley", "lime", "occlusion", "scoring", "whole"]
BARE = ["occlusion ÷ bare", "evaluate ÷ bare"]
LARGE = ("BreastCancer forest", "FashionMNIST mlp", "ChlorineConcentration LSTM")  # 1,000 cases


def markdown(table: pd.DataFrame) -> str:
    cells = table.map(lambda v: f"{v:.2f}" if isinstance(v, float) else str(v))
    rows = [list(table), ["---"] * table.shape[1], *cells.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def summary(errors: pd.DataFrame, times: pd.DataFrame) -> pd.DataFrame:
    halves = {}
    for half in GAMES:
        e, t = errors[errors.half == half], times[(times.half == half) & (times.cases == 100)]
        deep = t[t.game.str.contains("cnn|resnet|LSTM")]
        halves[half] = {
            "Better peer's squared error ÷ ours": gmean(e["better peer"]),
            "The same, in the worst cell": e["better peer"].min(),
            "shap's time ÷ ours, to reach its error": gmean(e["time to shap's error"]),
            "Coverage of 95% intervals": e.coverage.mean(),
            "The same, lowest and highest cell": f"{e.coverage.min():.2f}, {e.coverage.max():.3f}",
            "Fastest peers' time ÷ ours, 100 cases": gmean(t.whole),
            "The same, in the worst part of any game": t[PARTS].min(axis=None),
            "Occlusion and `evaluate` ÷ bare passes, worst deep model": deep[BARE].max(axis=None),
        }
    return pd.DataFrame(halves).rename_axis("").reset_index()


def main() -> None:
    warnings.simplefilter("ignore")
    print("Training, or loading from the cache", flush=True)
    settings = [setting(half, *game) for half, games in GAMES.items() for game in games]
    os.environ["XAI_CACHE"] = "off"
    threadpool_limits(1, "blas")
    errors, times, growth = [], [], []
    for number, one in enumerate(settings, 1):
        print(f"[{number}/{len(settings)}] {one.name}", flush=True)
        peers, names = Peers(one), {"half": one.half, "game": one.name}
        large = one.name.startswith(LARGE)
        errors += [names | row for row in accuracy.measure(peers)]
        times += [names | speed.measure(peers, n) for n in [1, 100, 1000][: 2 + large]]
        growth += [names | scaling.growth(one)] if large else []
    by_error, by_time = (
        pd.DataFrame(errors),
        pd.DataFrame(times).sort_values("cases", kind="stable"),
    )
    libraries = ["torch", "shap", "shapiq", "lime", "captum", "quantus"]
    sections = {
        "Summary": markdown(summary(by_error, by_time)),
        "Shapley error": markdown(by_error),
        "Speed": markdown(by_time),
        "Growth": markdown(pd.DataFrame(growth)),
        "A large network": f"Peak memory: {scaling.large_network():.2f} GB.",
        "Versions": ", ".join(f"{name} {version(name)}" for name in libraries) + ".",
    }
    text = "".join(f"\n\n### {title}\n\n{body}" for title, body in sections.items())
    method = PAGE.read_text(encoding="utf-8").split(MARKER)[0]
    PAGE.write_text(f"{method}{MARKER}{text}\n", encoding="utf-8")
    print(f"{sections['Summary']}\n\nThe tables are in docs/performance.md.")


if __name__ == "__main__":
    main()
