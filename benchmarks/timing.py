"""The time of a piece of work."""

import time
from collections.abc import Callable

MOST_RUNS = 5


def seconds(work: Callable[[], object], enough: float = 0.5) -> float:
    """The best of a few runs, stopping once they have taken `enough` seconds."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < enough:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
