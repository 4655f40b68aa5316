"""Time and peak memory as the work grows. Each measurement has a process of its own."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import nn

import xai_utils as xai
from benchmarks import page
from benchmarks.games import Setting, all_settings
from benchmarks.store import Store
from xai_utils.games.units import unit_map
from xai_utils.models.architectures import Residual, convolution

GROWING = ("BreastCancer forest", "FashionMNIST mlp", "ChlorineConcentration LSTM")
CASES = 100
ROWS_A_UNIT = 4
FACTOR = 10
WIDE = 2000  # units


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the whole process


def _measured(setting: Setting, work: Callable[[Setting], None]) -> Cost:
    xai.explain(setting.model, setting.x[:1], "random", baseline=setting.baseline)  # loads the code
    start = time.perf_counter()
    work(setting)
    elapsed = time.perf_counter() - start
    status = Path("/proc/self/status").read_text()  # getrusage would include the parent's peak
    return Cost(elapsed, int(status.split("VmHWM:")[1].split()[0]) / 1e6)


def alone(setting: Setting, work: Callable[[Setting], None]) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, setting, work).result()


def _explain_and_score(setting: Setting, methods: list[str], cases: int, budget: int) -> None:
    for method in methods:
        why = setting.explain(cases, method, budget)
    xai.evaluate(setting.model, setting.x[:cases], why)


def growth(setting: Setting) -> page.Row:
    """Shapley values and their curves, and the same for ten times the cases or the budget."""

    def cost(cases: int, rows_a_unit: int) -> Cost:
        budget = rows_a_unit * setting.d
        work = partial(_explain_and_score, methods=["shapley"], cases=cases, budget=budget)
        return alone(setting, work)

    first = cost(CASES, ROWS_A_UNIT)
    larger = {
        "cases": cost(FACTOR * CASES, ROWS_A_UNIT),
        "budget": cost(CASES, FACTOR * ROWS_A_UNIT),
    }
    row = {**setting.labels, "peak GB": first.gigabytes}
    for name, more in larger.items():
        row[f"time, {FACTOR} × {name}"] = more.seconds / first.seconds
        row[f"memory, {FACTOR} × {name}"] = more.gigabytes / first.gigabytes
    return row


def _untrained(network: nn.Module, units: np.ndarray, shape: tuple[int, ...]) -> Setting:
    x = np.random.default_rng(0).random((1, *shape), np.float32)
    return Setting("", "", network.eval(), x, units, np.zeros(shape, np.float32))


def _explain_by_default(setting: Setting) -> None:
    xai.explain(setting.model, setting.x, baseline=setting.baseline)


def first_wide_case(d: int = WIDE) -> Cost:
    """The default explanation of one case by a small network, the choice of masks included."""
    network = nn.Sequential(nn.Linear(d, 64), nn.ReLU(), nn.Linear(64, 2))
    return alone(_untrained(network, np.arange(d), (d,)), _explain_by_default)


def large_network() -> Cost:
    """A network of ResNet-18's size on a 224 × 224 RGB image, in 16 patches."""
    widths = pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])
    blocks = [Residual(2, before, after, 3, after // before) for before, after in widths]
    stem = [convolution(2, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    shape = (3, 224, 224)
    setting = _untrained(nn.Sequential(*stem, *blocks, *head), unit_map(shape, 56), shape)
    methods = ["shapley", "integrated_gradients", "deeplift", "lrp"]
    return alone(setting, partial(_explain_and_score, methods=methods, cases=1, budget=64))


def section(store: Store) -> str:
    rows = [growth(one) for one in all_settings(store) if one.name.startswith(GROWING)]
    wide = first_wide_case()
    return (
        f"{page.markdown(pd.DataFrame(rows))}\n\n"
        f"The first case at {WIDE:,} units: {wide.seconds:.1f} s and {wide.gigabytes:.2f} GB.\n\n"
        f"The large network: {large_network().gigabytes:.2f} GB."
    )
