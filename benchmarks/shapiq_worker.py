"""Run shapiq's estimators in their own environment, on games that another process evaluates.

Each message is a line of JSON. The worker reads a request, writes masks and reads their worth as
often as the estimator asks, and then writes the Shapley values. It imports nothing of ours.
"""

import json
import sys
import warnings

import numpy as np
import shapiq
from shapiq import approximator


def say(message: dict) -> None:
    print(json.dumps(message), flush=True)


def game(masks: np.ndarray) -> np.ndarray:
    say({"masks": np.atleast_2d(masks).astype(int).tolist()})
    return np.array(json.loads(input()))


def estimate(estimator: str, d: int, budget: int, seed: int) -> list[float]:
    options = {"index": "SV"} if estimator == "RegressionMSR" else {}
    method = getattr(approximator, estimator)(d, random_state=seed, **options)
    found = method.approximate(min(budget, 2**d), game)
    return [float(found[(unit,)]) for unit in range(d)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        say({"values": estimate(**json.loads(line)), "version": shapiq.__version__})
