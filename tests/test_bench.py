"""The benchmarks still run, on a tiny set. No timing is judged here."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from helpers import ROOT, sample

from bench import datasets, measure
from bench.peers import PEERS


@pytest.fixture
def tiny(tmp_path):
    with h5py.File(tmp_path / "tiny.hdf5", "w") as file:
        file.attrs["distance"] = "angular"
        file["train"], file["test"] = sample(1200, 64), sample(10, 64, seed=1)
    return str(tmp_path / "tiny.hdf5")


def bench(module, *arguments):
    command = [sys.executable, "-m", f"bench.{module}", *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_race_times_every_entrant_at_the_recall_asked(tiny, tmp_path):
    bench("race", tiny, "--out", tmp_path, "--kept", tmp_path)
    entrants = json.loads((tmp_path / "race-tiny.json").read_text())
    assert entrants.keys() >= PEERS.keys()
    for name in ("annpar, threads=1", "hnswlib", "faiss-hnsw"):
        for (_, target), point in zip(measure.POINTS, entrants[name]["points"], strict=True):
            assert point["recall"] >= target
            assert len(point["rounds"]) == measure.ROUNDS
    assert all(entrants[name]["points"][0]["recall"] >= 0.95 for name in PEERS)
    assert (tmp_path / "race-tiny.png").stat().st_size > 0


def test_growth_runs_on_forms_of_descriptors(tmp_path):
    with h5py.File(tmp_path / "bytes.hdf5", "w") as file:
        file.attrs["distance"] = "euclidean"
        file["train"], file["test"] = np.split(abs(10 * sample(210, 128)).round(), [200])
    assert "| 3,000 | " in bench("growth", tmp_path / "bytes.hdf5", "--sizes", "3000")


def test_recall_gives_nothing_for_fillers_or_repeats(tiny):
    data = datasets.load(tiny)
    assert measure.recall_of(data, data.truth[:, :10]) == 1
    assert measure.recall_of(data, data.truth[:, 5:15]) == 0.5
    assert measure.recall_of(data, data.truth[:, [0, 0]]) == 0.5
    assert measure.recall_of(data, np.full((10, 3), -1)) == 0


@pytest.mark.parametrize(
    "module",
    [
        "scaling",
        "building",
        "ablation",
        "crowding",
        "costs",
        "defaults",
        "filters",
        "churn",
        "writes",
        "files",
        "interrupts",
        "ivf",
    ],
)
def test_the_other_benchmarks_print_their_tables(module, tiny):
    assert "| --- |" in bench(module, tiny)


@pytest.mark.parametrize(("device", "servers"), [("cpu", ["faiss"]), ("cuda", ["one-stream"])])
def test_the_mixed_load_runs_on_either_device(device, servers, tiny):
    loads = ["--searches", "50", "--inserts", "0", "1000", "--seconds", "0.3", "--rounds", "1"]
    lines = bench("mixed", tiny, "--device", device, "--servers", "annpar", *servers, *loads)
    for name in ("annpar", *servers):
        assert f"| {name} | 50 | 1000 | " in lines


def test_the_demo_runs():
    _, threads, recall, *_ = bench("demo", "--vectors", "3000").splitlines()[-1].split()
    assert threads == "32"
    assert float(recall) > 0.98
