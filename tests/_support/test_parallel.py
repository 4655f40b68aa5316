"""Work in other processes, and on a Dask cluster."""

import os
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import xai_utils as xai
from xai_utils._support.parallel import parallel_map
from xai_utils.cli import main

pytestmark = pytest.mark.slow
METHODS = ["shapley", "lime", "occlusion"]


def local_cluster(workers):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(workers=2) as cluster:
        yield cluster.scheduler_address


def test_one_worker_with_one_thread_does_the_work():
    with local_cluster(workers=1) as cluster:
        tasks = [(number,) for number in [3, 1, 1]]
        address = cluster.scheduler_address
        found = list(parallel_map(lambda number: (number, os.getpid()), tasks, scheduler=address))
    assert [number for number, _ in found] == [3, 1, 1]
    assert os.getpid() not in {process for _, process in found}


def test_jobs_and_a_cluster_that_loses_a_worker_equal_the_serial_run(cluster, rng, tmp_path):
    x = rng.normal(size=(20, 12))
    fuse = tmp_path / "fuse"
    parent = os.getpid()

    def function(x):
        if len(x) > 1000 and os.getpid() != parent and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return np.sin(x).sum(1) * x[:, 0] + 3

    model = xai.Classifier(function, returns="logit")
    settings = {"baseline": "zero", "stability_cases": 2}
    serial = xai.compare(model, x, METHODS, **settings)
    spread = xai.compare(model, x, METHODS, jobs=2, **settings)
    fuse.touch()
    survived = xai.compare(model, x, METHODS, scheduler=cluster, **settings)
    assert not fuse.exists()
    for found in (spread, survived):
        for table in ["scores", "tests", "stability"]:
            pd.testing.assert_frame_equal(getattr(found, table), getattr(serial, table))


def test_notebooks_run_on_a_cluster_as_they_do_here(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("notebooks").mkdir()
    code = """import os, pathlib
pathlib.Path(os.environ["XAI_FIGURES"], "a.csv").write_text(os.environ["OMP_NUM_THREADS"] + "{}")"""
    for name, source in [("03_a", code.format("a")), ("04_b", code.format("b")), ("05_c", "1 / 0")]:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
        nbformat.write(notebook, f"notebooks/{name}.ipynb")
    assert main(["run", "3", "4", "--out", "here"]) == 0
    assert main(["run", "3", "4", "--out", "there", "--scheduler", cluster]) == 0
    for file in ["figures/03_a/a.csv", "figures/04_b/a.csv"]:
        assert Path("there", file).read_text() == Path("here", file).read_text()
    assert main(["run", "5", "--scheduler", cluster]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err
