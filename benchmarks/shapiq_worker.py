"""Run shapiq's estimators in their own environment, on games that another process evaluates.

Each message is a line of JSON. The worker reads a request, writes masks and reads their worth as
often as the estimator asks, and then writes the Shapley values. It imports nothing of ours.
"""

import json
import sys
import time
import warnings

import numpy as np
import shapiq
from shapiq import approximator


def say(message: dict) -> None:
    print(json.dumps(message), flush=True)


def estimate(estimator: str, d: int, budget: int, seed: int) -> dict:
    waits = []

    def game(masks: np.ndarray) -> np.ndarray:
        asked = time.perf_counter()
        say({"masks": np.atleast_2d(masks).astype(int).tolist()})
        worth = np.array(json.loads(input()))
        waits.append(time.perf_counter() - asked)
        return worth

    start = time.perf_counter()
    options = {"index": "SV"} if estimator == "RegressionMSR" else {}
    method = getattr(approximator, estimator)(d, random_state=seed, **options)
    found = method.approximate(min(budget, 2**d), game)
    seconds = time.perf_counter() - start - sum(waits)
    values = [float(found[(unit,)]) for unit in range(d)]
    return {"values": values, "seconds": seconds, "version": shapiq.__version__}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        say(estimate(**json.loads(line)))
