"""Seeded data and the float64 oracle."""

import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import annpar

METRICS = ("l2", "cosine", "ip")
ROOT = Path(__file__).parent.parent


def sample(rows, dim=24, seed=0, freedom=10):
    """Rows with fewer degrees of freedom than dimensions, as real data has."""
    basis = np.random.default_rng(dim).normal(size=(freedom, dim))
    random = np.random.default_rng(seed)
    noise = 0.05 * random.normal(size=(rows, dim))
    return np.float32(random.normal(size=(rows, freedom)) @ basis + noise)


@dataclass
class Variant:
    """A kind of index. Tests that all kinds share give the settings and the `ef` of a graph."""

    name: str
    settings: dict

    @property
    def is_graph(self):
        return self.settings.get("codes") not in ("flat", "pq")

    @property
    def on_gpu(self):
        return self.name.startswith("cuda")

    def new(self, dim=None, metric="l2", **settings):
        if self.is_graph:
            return annpar.Index(dim, metric, **self.settings | settings)
        own = {key: value for key, value in settings.items() if key not in GRAPH_SETTINGS}
        return annpar.IVFIndex(dim, metric, **self.settings | own)

    def built(self, vectors, metric="l2", ids=None, **settings):
        index = self.new(metric=metric, **settings)
        index.add(vectors, ids)
        return index

    def effort(self, ef):
        if not self.is_graph:
            return {"probes": ef * 2 // 3 + 1}
        return {"ef": 2 * ef if self.settings.get("codes") == "1bit" else ef}

    def run(self, code, **options):
        """`run`, with `variant` set."""
        return run(f"variant = VARIANTS[{self.name!r}]\n{textwrap.dedent(code)}", **options)


GRAPH_SETTINGS = ("degree", "ef_construction")
ON_GPU = {"device": "cuda", "streams": 4, "pool_bytes": 400_000_000}
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("graph", {}),
        Variant("nsg-4bit", {"graph": "nsg", "codes": "4bit"}),
        Variant("graph-1bit", {"codes": "1bit"}),
        Variant("flat", {"codes": "flat"}),
        Variant("pq", {"codes": "pq"}),
        Variant("cuda-flat", {"codes": "flat", **ON_GPU}),
        Variant("cuda-pq", {"codes": "pq", **ON_GPU}),
    )
}
built = VARIANTS["graph"].built


def shared_index(vectors, **settings):
    """A fixture that builds each variant once. With a wider scope, pytest would keep rebuilding."""
    import pytest

    indexes = {}

    @pytest.fixture
    def index(variant):
        if variant.name not in indexes:
            indexes[variant.name] = variant.built(vectors, **settings)
        return indexes[variant.name]

    return index


def check(index):
    """Verify the structure of the whole index."""
    index._handle.check()


def distances(vectors, query, metric="l2"):
    vectors, query = np.float64(vectors), np.float64(query)
    if metric == "l2":
        return ((vectors - query) ** 2).sum(axis=-1)
    if metric == "cosine":
        return 1 - vectors @ query / np.linalg.norm(vectors, axis=-1) / np.linalg.norm(query)
    return 1 - vectors @ query


def true_recall(found, vectors, queries, metric="l2"):
    """The share of found rows as near as the true k-th. No row may hold an id twice."""
    hits, vectors = 0, np.float64(vectors)
    for ids, query in zip(found, queries, strict=True):
        assert len(set(ids)) == len(ids)
        scores = distances(vectors, query, metric)
        if metric == "ip":
            scores = -vectors @ np.float64(query)
        kth = np.partition(scores, len(ids) - 1)[len(ids) - 1]
        hits += (scores[ids] <= kth + 1e-7 * abs(kth)).sum()
    return hits / np.size(found)


def assert_same(a, b):
    np.testing.assert_array_equal(a.ids, b.ids, strict=True)
    np.testing.assert_array_equal(a.distances, b.distances, strict=True)


def script(code):
    """The command that runs code in a new interpreter, with annpar, np and these helpers."""
    prelude = f"import sys; sys.path[0] = {str(ROOT / 'tests')!r}\nfrom helpers import *\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code)]


def run(code, **options):
    done = subprocess.run(script(code), capture_output=True, text=True, timeout=120, **options)
    if done.returncode:
        raise AssertionError(f"exit status {done.returncode}\n{done.stderr[:3000]}")
    return done
