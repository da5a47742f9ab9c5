"""Answers against float64 numpy, on tame data and on hard data."""

import os
import pickle

import numpy as np
import pytest
from hard_data import HARD, drifting, with_outliers
from helpers import METRICS, built, check, distances, sample, true_recall
from hypothesis import given
from hypothesis import strategies as st

import annpar

VECTORS, QUERIES = sample(5000), sample(100, seed=1)


@pytest.mark.parametrize("metric", METRICS)
def test_neighbours_and_distances(variant, metric):
    verify_neighbours(variant.built(VECTORS, metric), variant.effort(100))


@pytest.mark.parametrize("metric", METRICS)
def test_a_graph_without_codes(metric):
    verify_neighbours(built(VECTORS, metric, codes="none"), {"ef": 100})


def verify_neighbours(index, by_hand):
    metric = index.metric
    for arguments, least in ((by_hand, 0.99), ({"k": 100}, 0.98), ({"exact": True}, 1)):
        ids, found = index.search(QUERIES, **arguments)
        assert (ids.dtype, found.dtype) == (np.int64, np.float32)
        assert true_recall(ids, VECTORS, QUERIES, metric) >= least
        assert (np.diff(found) >= 0).all()
        truth = [distances(VECTORS[row], q, metric) for row, q in zip(ids, QUERIES, strict=True)]
        np.testing.assert_allclose(found, truth, rtol=1e-5, atol=1e-6)
        alone = [index.search(query, **arguments).ids for query in QUERIES]
        np.testing.assert_array_equal(alone, ids)


@pytest.mark.parametrize("batch", [5000, 250])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", HARD)
@pytest.mark.heavy
@pytest.mark.suite("slow")
def test_hard_data_keeps_its_recall(variant, kind, metric, batch):
    vectors, queries = np.float32(HARD[kind](VECTORS)), np.float32(HARD[kind](QUERIES))
    index = variant.new(metric=metric)
    for start in range(0, len(vectors), batch):
        index.add(vectors[start : start + batch])
    check(index)
    ids, found = index.search(queries, **variant.effort(100))
    # Where float32 itself cannot tell neighbours apart, the scan is no better.
    attainable = true_recall(index.search(queries, exact=True).ids, vectors, queries, metric)
    assert attainable > 0.95
    assert true_recall(ids, vectors, queries, metric) >= attainable - 0.03
    annpar.testing.assert_recall(index, HARD[kind](sample(1000, seed=2)), at_least=0.98)
    assert metric == "ip" or (found >= 0).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.heavy
def test_growing_one_vector_at_a_time(variant, metric):
    vectors, index = np.float32(drifting(VECTORS[:2500])), variant.new(metric=metric)
    for vector in vectors:
        index.add(vector)
    queries = np.float32(drifting(QUERIES))
    assert (
        true_recall(index.search(queries, **variant.effort(100)).ids, vectors, queries, metric)
        >= 0.99
    )


@pytest.mark.parametrize(("ef", "threads"), [(None, None), (1, None), (10**30, 32)])
@pytest.mark.parametrize("k", [1000, 1001, 10**30])
def test_a_large_k_gives_every_vector(variant, k, ef, threads):
    arguments = {"threads": threads, **(variant.effort(ef) if ef else {})}
    index = variant.built(with_outliers(VECTORS[:1000]))
    ids = index.search(QUERIES[0], k, **arguments).ids
    assert sorted(ids) == list(range(1000))
    assert ids[-1] == 500


@pytest.mark.parametrize("metric", ["l2", "cosine"])
@pytest.mark.parametrize("batch", [8000, 100])
@pytest.mark.heavy
@pytest.mark.suite("slow")
def test_identical_vectors_all_come_back_and_trap_nothing(variant, metric, batch):
    vectors = np.concatenate([np.tile(QUERIES[0], (3000, 1)), VECTORS])
    index = variant.new(metric=metric)
    for start in range(0, len(vectors), batch):
        index.add(vectors[start : start + batch])
    check(index)
    for arguments in ({}, variant.effort(3000)):
        assert index.search(QUERIES[0], 3000, **arguments).ids.tolist() == list(range(3000))
    assert index.within(QUERIES[0], 1e-6).ids.tolist() == list(range(3000))
    assert (
        true_recall(index.search(QUERIES, **variant.effort(100)).ids, vectors, QUERIES, metric)
        >= 0.98
    )


@pytest.mark.parametrize(("metric", "within"), [("l2", 0), ("cosine", 1e-6)])
@pytest.mark.heavy
def test_a_vector_finds_itself(variant, metric, within):
    ids, found = variant.built(VECTORS, metric).search(VECTORS, 1)
    assert ids[:, 0].tolist() == list(range(len(VECTORS)))
    assert found.max() <= within


def test_outliers_find_themselves_in_a_sparse_graph():
    vectors = sample(20_000, 64, freedom=30) * np.random.default_rng(0).lognormal(
        0, 0.3, (20_000, 1)
    )
    ids = built(vectors, degree=16).search(vectors, 1, ef=40).ids[:, 0]
    assert (ids == np.arange(len(vectors))).mean() >= 0.975


@pytest.mark.heavy
def test_any_threads_keep_recall(variant):
    vectors, queries = sample(20_000, 256, freedom=40), sample(60, 256, seed=1, freedom=40)
    index = variant.built(vectors, degree=12, ef_construction=40)
    rows = np.float64(vectors)
    truth = np.argsort((rows**2).sum(axis=1) - 2 * queries @ rows.T)
    recalls = [
        annpar.recall(
            [index.search(q, 100, threads=n, **variant.effort(400)).ids for q in queries], truth
        )
        for n in (1, 2, 32, 10**30)
    ]
    assert min(recalls) >= recalls[0] - 0.005


@pytest.mark.cpu_only
def test_the_index_depends_on_the_seed_and_not_on_threads(variant):
    def results(threads, seed):
        index = variant.new(seed=seed, degree=4, ef_construction=8)
        index.add(VECTORS, threads=threads)
        return pickle.dumps(index), index.search(QUERIES, **variant.effort(10)).ids

    assert results(1, 7)[0] == results(32, 7)[0]
    assert (results(1, 7)[1] != results(1, 8)[1]).any()


@pytest.mark.cpu_only
def test_results_do_not_depend_on_the_instruction_set(variant):
    code = """
        for metric in METRICS:
            index = variant.built(sample(1500, 70), metric, degree=8)
            found = index.search(sample(30, 70, 1), **variant.effort(10))
            print(found.ids.tolist(), found.distances.tolist())
        """
    outputs = {
        variant.run(code, env={**os.environ, "ANNPAR_SIMD": s}).stdout for s in ("portable", "")
    }
    assert len(outputs) == 1


@given(st.data(), st.integers(1, 5), st.integers(1, 40), st.sampled_from(["l2", "ip"]))
def test_small_indexes_give_the_exact_order_with_ties_by_id(variant, data, dim, k, metric):
    vector = st.lists(st.integers(-3, 3), min_size=dim, max_size=dim)
    stored = data.draw(st.dictionaries(st.integers(-(2**63), 2**63 - 1), vector, min_size=1))
    query = data.draw(vector)
    index = variant.built(list(stored.values()), metric, list(stored))
    truth = sorted((distances(row, query, metric), id) for id, row in stored.items())[:k]
    for arguments in ({}, variant.effort(len(stored)), {"exact": True}):
        ids, found = index.search(query, k, **arguments)
        assert list(zip(found.tolist(), ids.tolist(), strict=True)) == truth


@pytest.mark.parametrize("metric", METRICS)
def test_a_large_batch_keeps_its_order(metric):
    index, queries = built(VECTORS, metric, ef_construction=32), sample(700, seed=3)
    alone = [index.search(query, ef=50).ids for query in queries]
    np.testing.assert_array_equal(index.search(queries, ef=50).ids, alone)
    queries[333, 2] = np.nan
    with pytest.raises(ValueError, match="queries row 333 "):
        index.search(queries, ef=50)
