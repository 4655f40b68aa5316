"""Independent work, through joblib: in this process, in several, or on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import cloudpickle
from joblib import Parallel, delayed, parallel_config

from xai_utils._support.checks import check_integer


def parallel_map(
    function: Callable[..., Any],
    tasks: Sequence[tuple],
    jobs: int = 1,
    scheduler: str | None = None,
) -> Iterator[Any]:
    """`function(*task)` for each task, in order."""
    if check_integer("jobs", jobs) == 1 and not scheduler:
        yield from (function(*task) for task in tasks)
        return
    with ExitStack() as stack:
        if scheduler:
            _connect(stack, scheduler)
        # joblib would scatter large arguments to a worker, and lose them with it. Bytes stay in the
        # scheduler's graph, so a task can be run again elsewhere.
        calls = (delayed(_call)(cloudpickle.dumps((function, task))) for task in tasks)
        yield from Parallel(-1 if scheduler else jobs, batch_size=1, return_as="generator")(calls)


def _call(task: bytes) -> Any:
    function, arguments = pickle.loads(task)
    return function(*arguments)


def _connect(stack: ExitStack, scheduler: str) -> None:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise ValueError("A scheduler needs Dask: install this package's extra, [dask].") from None
    stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}))
    try:
        client = stack.enter_context(Client(scheduler, timeout=10))
        client.wait_for_workers(1, timeout=30)
    except OSError as error:
        raise ConnectionError(f"No Dask scheduler with a worker answers at {scheduler}.") from error
    stack.enter_context(parallel_config("dask"))
