"""Other processes, a Dask cluster, a GPU, and an installation outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import LocalCluster

import xai_utils as xai
from xai_utils.cli import main

ROOT = Path(__file__).parents[2]
METHODS = ["shapley", "lime", "occlusion"]


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster:
        yield cluster.scheduler_address


def test_jobs_and_a_cluster_that_loses_a_worker_equal_the_serial_run(cluster, rng, tmp_path):
    x, fuse, parent = rng.normal(size=(20, 12)), tmp_path / "fuse", os.getpid()

    def model(x):
        if len(x) > 1000 and os.getpid() != parent and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return np.sin(x).sum(1) * x[:, 0] + 3

    serial = xai.compare(model, x, METHODS, stability_cases=2)
    spread = xai.compare(model, x, METHODS, stability_cases=2, jobs=2)
    fuse.touch()
    survived = xai.compare(model, x, METHODS, stability_cases=2, scheduler=cluster)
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


def test_a_device_that_is_absent_is_named(toy):
    with pytest.raises(ValueError, match="'cuda:99' cannot be used here"):
        xai.train("cnn", toy, device="cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("architecture", ["cnn", "resnet", "rnn"])
def test_cuda_equals_the_cpu(toy, architecture):
    model, x, seen = xai.train(architecture, toy, epochs=10, device="cuda"), toy.x_test, set()
    assert np.mean(model.predict(x) == toy.y_test) > 0.9
    model.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].device.type))
    for method in xai.METHODS.keys() - {"lime_tabular"}:
        cpu = xai.explain(model, x, method, units=4)
        seen.clear()
        gpu = xai.explain(model, x, method, units=4, device="cuda")
        assert seen == {"cuda"}
        np.testing.assert_allclose(gpu.values, cpu.values, atol=2e-3 * np.abs(cpu.values).max())
    scores = [xai.evaluate(model, x, cpu, device=d).deletion_auc for d in ("cpu", "cuda")]
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_wheel_works_in_an_empty_folder(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "empty"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *install, site, ROOT], check=True)
    folder.mkdir()

    def command(*arguments):
        env = os.environ | {"PYTHONPATH": str(site)}
        call = [site / "bin/xai-compendium", *arguments]
        return subprocess.check_output(call, cwd=folder, env=env, text=True)

    (site / "xai_utils/docs/marker.md").write_text("the installed copy")
    command("run", "01")
    assert (folder / "runs/quick/figures/01_data/overview.csv").read_bytes() == (
        ROOT / "figures/01_data/overview.csv"
    ).read_bytes()
    (folder / "book/notebooks").mkdir(parents=True)
    (folder / "book/notebooks/audit.ipynb").write_text("mine")
    assert "Kept your own notebooks/audit.ipynb" in command("init", "book")
    assert (folder / "book/notebooks/audit.ipynb").read_text() == "mine"
    assert (folder / "book/docs/marker.md").exists()
    laid_out, own = (
        sorted(p.name for p in r.glob("notebooks/*.ipynb")) for r in (folder / "book", ROOT)
    )
    assert laid_out == own
