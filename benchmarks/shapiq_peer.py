"""shapiq needs a newer Python than we do, so it runs in a process and environment of its own."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.truth import Function

WORKER = Path(__file__).with_name("shapiq_worker.py")


@dataclass
class Shapiq:
    process: subprocess.Popen[str]
    version: str = ""
    seconds: float = 0  # of all estimates so far: its own work and the model's, without the pipe's

    def estimate(self, estimator: str, v: Function, d: int, budget: int, seed: int) -> np.ndarray:
        message = self._ask({"estimator": estimator, "d": d, "budget": budget, "seed": seed})
        while "masks" in message:
            masks = np.array(message["masks"], bool)
            start = time.perf_counter()
            worth = v(masks)
            self.seconds += time.perf_counter() - start
            message = self._ask(worth.tolist())
        self.seconds += message["seconds"]
        self.version = message["version"]
        return np.array(message["values"])

    def _ask(self, message: object) -> dict:
        print(json.dumps(message), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError("shapiq's process has ended; its own error is printed above.")
        return json.loads(answer)


@contextmanager
def started(python: Path) -> Iterator[Shapiq]:
    if not python.exists():
        raise SystemExit(f"There is no {python}. `make bench` installs shapiq there.")
    command = [python, "-I", WORKER]  # -I keeps our modules out of its path
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:
        yield Shapiq(own)
