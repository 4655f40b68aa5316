"""Time and peak memory as the work grows. Each measurement has a process of its own."""

import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

import xai_utils as xai
from xai_utils.models.architectures import Residual, convolution

from .games import Setting


def _job(model: Any, x: np.ndarray, methods: list[str], settings: dict) -> tuple[float, float]:
    xai.explain(model, x[:1], "occlusion", **settings)  # loads the code
    start = time.perf_counter()
    for method in methods:
        why = xai.explain(model, x, method, **settings)
    xai.evaluate(model, x, why)
    elapsed = time.perf_counter() - start
    status = Path("/proc/self/status").read_text()  # getrusage would include the parent's peak
    return elapsed, int(status.split("VmHWM:")[1].split()[0]) / 1e6


def _alone(*job: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_job, *job).result()


def growth(setting: Setting) -> dict:
    """Shapley values and their curves, for 100 cases at 4 rows a unit and ten times either."""
    (seconds, memory), *larger = (
        _alone(
            setting.model, setting.x[:n], ["shapley"], setting.shared | {"budget": k * setting.d}
        )
        for n, k in [(100, 4), (1000, 4), (100, 40)]
    )
    row = {"peak GB": memory}
    for name, (more_seconds, more_memory) in zip(["cases", "budget"], larger, strict=True):
        row[f"time, 10 × {name}"] = more_seconds / seconds
        row[f"memory, 10 × {name}"] = more_memory / memory
    return row


def large_network() -> float:
    """Peak GB for a network of ResNet-18's size, with random weights, on a 224 × 224 RGB image."""
    widths = pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])
    blocks = [Residual(2, a, b, 3, b // a) for a, b in widths]
    stem = convolution(2, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    x = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    methods = ["shapley", "integrated_gradients", "deeplift", "lrp"]
    return _alone(nn.Sequential(*stem, *blocks, *head), x, methods, {"units": 56, "budget": 64})[1]
