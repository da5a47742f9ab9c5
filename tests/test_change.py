"""Removing, replacing and compacting."""

import copy
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import METRICS, check, distances, sample, true_recall
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import annpar

VECTORS, QUERIES = sample(8000), sample(100, seed=1)

RUNS = st.builds(
    lambda start, length: list(range(start, start + length)),
    st.integers(-5, 700),
    st.sampled_from([0, 1, 2, 10, 70, 600]),
)


class AgainstADict(RuleBasedStateMachine):
    def __init__(self, variant):
        super().__init__()
        self.variant = variant

    @initialize(metric=st.sampled_from(METRICS), degree=st.sampled_from([4, 32]))
    def create(self, metric, degree):
        self.index = self.variant.new(24, metric, degree=degree, ef_construction=16)
        self.model, self.next_id, self.drawn = {}, None, 0
        self.even = annpar.Filter(range(-6, 10_000, 2))
        self.folder = tempfile.TemporaryDirectory()

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def draw(self, rows):
        self.drawn += 1
        return sample(rows, seed=self.drawn) * 3 ** (self.drawn % 4)

    def store(self, ids, vectors):
        self.model.update(zip(ids, vectors, strict=True))
        if ids:
            self.next_id = max(ids[-1] + 1, self.next_id if self.next_id is not None else ids[0])

    @rule(rows=st.sampled_from([1, 5, 520]))
    def add_under_new_ids(self, rows):
        vectors, start = self.draw(rows), self.next_id or 0
        assert self.index.add(vectors).tolist() == list(range(start, start + rows))
        self.store(list(range(start, start + rows)), vectors)

    @rule(ids=RUNS)
    def add(self, ids):
        vectors = self.draw(len(ids))
        if self.model.keys() & ids:
            with pytest.raises(ValueError, match="already"):
                self.index.add(vectors, ids)
        else:
            self.store(self.index.add(vectors, ids).tolist(), vectors)

    @rule(ids=RUNS)
    def upsert(self, ids):
        vectors = self.draw(len(ids))
        self.store(self.index.upsert(vectors, ids).tolist(), vectors)

    @rule(ids=RUNS)
    def remove(self, ids):
        removed = [id for id in ids if self.model.pop(id, None) is not None]
        assert self.index.remove(ids + ids[:1]) == len(removed)

    @rule()
    def compact(self):
        self.index.compact()
        assert self.index.stats()["removed"] == 0

    @rule(mmap=st.booleans())
    def save_and_load(self, mmap):
        self.index.save(Path(self.folder.name) / "index")
        self.index = annpar.load(Path(self.folder.name) / "index", mmap=mmap)

    @rule()
    def deep_copy(self):
        self.index = copy.deepcopy(self.index)

    @invariant()
    def agrees(self):
        index, ids = self.index, sorted(self.model)
        check(index)
        assert (len(index), index.ids().tolist()) == (len(ids), ids)
        vectors = np.reshape([self.model[id] for id in ids], (-1, 24))
        np.testing.assert_array_equal(index.get(ids), vectors)
        truth = np.sort(distances(vectors, QUERIES[0], index.metric))
        found = index.search(QUERIES[0], 20, exact=True).distances
        np.testing.assert_allclose(found, truth[:20], rtol=1e-4, atol=1e-3)
        found = index.search(QUERIES[0], 20, **self.variant.effort(10**6)).distances
        # The bounds of product codes fail now and then, which costs a neighbour.
        misses = range(21) if self.variant.settings.get("codes") == "pq" else [20]
        rights = (np.delete(truth[:21], slice(miss, miss + 1)) for miss in misses)
        whole = [right for right in rights if len(right) == len(found) == len(truth[:20])]
        assert any(np.allclose(found, right, rtol=1e-4, atol=1e-3) for right in whole)
        found = index.search(QUERIES[0], 10**6, filter=self.even).ids
        assert sorted(found) == [id for id in ids if id % 2 == 0 and id < 10_000]


def test_random_changes_agree_with_a_dict(variant):
    limits = settings(stateful_step_count=25, max_examples=6 if variant.on_gpu else 40)
    run_state_machine_as_test(lambda: AgainstADict(variant), settings=limits)


def recall_by_hand(variant, index, vectors, metric="l2"):
    """`vectors` has a row for each of the index's ids, in order."""
    check(index)
    found = index.search(QUERIES, **variant.effort(40)).ids
    assert found.shape == (len(QUERIES), 10)
    assert np.isin(found, index.ids()).all()
    return true_recall(np.searchsorted(index.ids(), found), vectors, QUERIES, metric)


@pytest.mark.parametrize("calls", [1, 400])
@pytest.mark.parametrize("share", [0.04, 0.15, 0.3, 0.9])
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.heavy
@pytest.mark.suite("slow")
def test_recall_holds_after_removing(variant, share, calls, clustered):
    index = variant.built(VECTORS, ef_construction=100)
    order = np.argsort(distances(VECTORS, QUERIES[0])) if clustered else np.arange(len(VECTORS))
    for ids in np.array_split(order[: int(share * len(VECTORS))], calls):
        assert index.remove(ids) == len(ids)
    assert recall_by_hand(variant, index, VECTORS[index.ids()]) >= 0.98
    assert index.stats()["removed"] <= len(index) / 5


def test_removing_every_vector_in_turn_and_adding_again(variant):
    index = variant.built(VECTORS[:600])  # the entry point is among them, again and again
    for id in range(600):
        assert index.search(VECTORS[id], 1000, **variant.effort(1000)).ids.shape == (600 - id,)
        assert index.remove(id) == 1
    assert index.search(QUERIES[0]).ids.shape == (0,)
    assert (index.dim, index.add(VECTORS)[0]) == (24, 600)
    assert recall_by_hand(variant, index, VECTORS) >= 0.98


@pytest.mark.heavy
def test_new_vectors_are_found_where_a_cluster_was_removed(variant):
    cluster = sample(400, seed=2) / 10 + 100
    index = variant.built(np.concatenate([VECTORS, cluster]), ef_construction=50)
    index.remove(range(8000, 8400))
    ids = np.concatenate([index.add(vector) for vector in cluster[:100]])
    check(index)
    assert index.search(cluster[:100], 1, **variant.effort(20)).ids[:, 0].tolist() == ids.tolist()


@pytest.mark.parametrize(
    ("metric", "batch"), [("l2", 50), ("ip", 50), ("cosine", 600), ("l2", 3000)]
)
@pytest.mark.heavy
@pytest.mark.suite("slow")
def test_replacing_every_vector_ten_times(variant, metric, batch):
    index = variant.built(VECTORS[:3000], metric, ef_construction=60)
    for turn in range(10):
        vectors = sample(3000, seed=10 + turn) * 0.5**turn  # the codes must follow it down
        for ids in np.random.default_rng(turn).permutation(3000).reshape(-1, batch):
            index.upsert(vectors[ids], ids)
    fresh = variant.built(vectors, metric, ef_construction=60)
    assert (
        recall_by_hand(variant, index, vectors, metric)
        >= recall_by_hand(variant, fresh, vectors, metric) - 0.01
    )
    assert index.stats()["bytes"] <= 1.3 * fresh.stats()["bytes"]


def test_compact_returns_space_and_erases_removed_vectors(variant, tmp_path):
    index = variant.built(VECTORS)
    index.remove(range(800))
    before = index.stats()["bytes"]
    index.compact()
    assert index.stats()["bytes"] < 0.92 * before
    assert recall_by_hand(variant, index, VECTORS[800:]) >= 0.98
    index.save(tmp_path / "index")
    saved = (tmp_path / "index").read_bytes()
    assert VECTORS[800].tobytes() in saved
    assert VECTORS[799].tobytes() not in saved


def test_a_refused_upsert_changes_nothing(variant):
    index = variant.built(VECTORS[:10])
    for vectors, ids, kind in (
        (VECTORS[20:22], [1, 1], ValueError),
        ([VECTORS[20], VECTORS[21] * np.nan], [1, 2], ValueError),
        (VECTORS[20:22], None, TypeError),
    ):
        with pytest.raises(kind):
            index.upsert(vectors, ids)
    np.testing.assert_array_equal(index.get(index.ids()), VECTORS[:10])


@pytest.mark.heavy
def test_searches_beside_writes_and_saves(variant, tmp_path):
    index = variant.built(VECTORS[:3000], ef_construction=60)

    def write():
        for turn in range(60):
            rows = 600 if turn % 20 == 0 else 30
            index.upsert(VECTORS[:rows] + np.float32(turn / 10_000), range(rows))
            ids = index.add(VECTORS[3000 + turn])
            assert index.search(VECTORS[3000 + turn], 1, **variant.effort(100)).ids == ids
            index.remove(ids)
            assert ids not in index.search(VECTORS[3000 + turn]).ids
            if turn % 10 == 0:
                index.save(tmp_path / "index")

    def search(arguments):
        while not writer.done():
            ids = index.search(VECTORS[:30], **arguments).ids
            assert (ids == np.arange(30)[:, None]).sum(axis=1).tolist() == [1] * 30

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        list(
            pool.map(
                search,
                [variant.effort(100), {"exact": True}, {"filter": annpar.Filter(range(2500))}],
            )
        )
        writer.result()
    check(index)
    check(annpar.load(tmp_path / "index"))
