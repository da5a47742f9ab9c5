"""The benchmarks still run, on a tiny set. No timing is judged here."""

import json
import os
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import yaml
from helpers import ROOT, sample
from texts import names

from bench import datasets, gpu, libraries, measure, rag, sweep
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
        "model",
        "crowding",
        "costs",
        "defaults",
        "filters",
        "churn",
        "writes",
        "stalls",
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


def test_every_section_on_the_gpu_runs_at_the_recall_asked(tiny):
    sizes = ["--queries", "10", "--k", "10", "--wide-rows", "1200", "--wide-dim", "32"]
    brief = ["--set", tiny, "--codes", "flat", "--seconds", "0.001"]
    report = bench("gpu", *gpu.SECTIONS, *sizes, *brief)
    recalls = re.findall(r"(?:probes=|ef=|exact=).*recall ([\d.]+)", report)
    assert len(recalls) >= 7
    assert min(map(float, recalls)) >= 0.95


@pytest.mark.parametrize(("part", "sizes"), [("walks", "WALK_SIZES"), ("launches", "LAUNCH_SIZES")])
def test_a_sweep_tries_sizes_that_the_library_has(part, sizes, tiny):
    table = bench("sweep", part, tiny, "--queries", "4")
    library = libraries.path_of("sweeping").read_bytes()
    for name in getattr(sweep, sizes):
        assert f"| {name}=" in table
        assert name.encode() in library


def test_the_gpu_kit_reports_how_each_step_ended(tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\necho "ran $6"\n[ $6 = memcheck ] && exit 3\nsleep 60')
    sanitizer.chmod(0o755)
    steps = ["memcheck", "racecheck", "scaling"]
    options = ["--minutes", "0.05", "--report", tmp_path / "report"]
    command = [sys.executable, "-m", "bench.gpu_kit", *steps, *options]
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.run(command, cwd=ROOT, env=environment).returncode == 3
    report = (tmp_path / "report").read_text()
    assert "ran racecheck" in report
    ends = ["failed with status 3", "stopped at its limit", "not run: the time was up"]
    for step, end in zip(steps, ends, strict=True):
        assert f"- {step}: {end}" in report


def test_the_retriever_is_raced_against_other_stores(capsys, monkeypatch):
    monkeypatch.setattr(rag, "TIMED_QUERIES", 4)
    texts, vectors = names(1010), sample(1010, 16)
    embedded = dict(zip(texts, vectors / np.linalg.norm(vectors, axis=1)[:, None], strict=True))
    metadatas = [{"part": ("noun", "verb")[n % 2], "topic": n % 9, "row": n} for n in range(1000)]
    rag.race(rag.Corpus(texts[:1000], metadatas, texts[1000:], embedded))
    table = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "% |" in line]
    assert len(table) == 6
    assert all(cells[2].endswith(", 1.0000") and float(cells[3][-5:]) > 0.9 for cells in table)


@pytest.mark.parametrize("metric", ["euclidean", "angular"])
def test_the_ann_benchmarks_module_answers_as_its_runner_asks(metric, monkeypatch):
    base = SimpleNamespace(BaseANN=object)  # ann-benchmarks is no package to install
    monkeypatch.setitem(sys.modules, "ann_benchmarks.algorithms.base.module", base)
    folder = ROOT / "bench" / "ann_benchmarks"
    [entry] = yaml.safe_load((folder / "config.yml").read_text())["float"]["any"]
    algorithm = runpy.run_path(folder / "module.py")[entry["constructor"]](metric, {"degree": 32})
    vectors = sample(1500, 16)
    vectors[0] = 0
    algorithm.fit(vectors)
    algorithm.set_query_arguments(entry["run_groups"]["graphs"]["query_args"][0][-1])
    algorithm.batch_query(vectors[:5], 3)
    assert algorithm.res[1:, 0].tolist() == [1, 2, 3, 4]
    assert algorithm.query(vectors[7], 3)[0] == 7
    assert len(algorithm.query(vectors[0], 3)) == 3
    assert "ef=1200" in str(algorithm)


def test_the_demo_runs():
    _, _, threads, recall, *_ = bench("demo", "--vectors", "3000").splitlines()[-1].split()
    assert threads == "32"
    assert float(recall) > 0.98
