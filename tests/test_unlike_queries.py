"""The recall that was asked for, on queries and rows that stored samples do not stand for."""

import functools
import pickle

import numpy as np
import pytest
from helpers import METRICS, VARIANTS, assert_same, built, check, distances, sample

import annpar
from annpar.testing import assert_recall
from bench import hard_queries

ROWS = 20_000
QUICK = {"ef_construction": 100}
SOME_CASES = ("removed_topic", "new_group", "signed_queries")
DOCUMENTED_SHORTFALLS = {("midpoints", 1): 0.94}


@functools.lru_cache(maxsize=1)
def case_with_truth(name):
    case = hard_queries.make(name, ROWS)
    return case, hard_queries.Truth(case)


def verify_recall(variant, name):
    case, truth = case_with_truth(name)
    index = variant.new(metric=case.metric, **QUICK)
    allowed = hard_queries.fill(index, case)
    for k in (1, 10, 100):
        search = functools.partial(index.search, case.queries, k, filter=allowed)
        assert truth.recall(search().ids) >= DOCUMENTED_SHORTFALLS.get((name, k), 0.98), k
        assert truth.recall(search(recall=0.999).ids) >= 0.995, k


@pytest.mark.parametrize("kind", ["graph", "flat"])
@pytest.mark.parametrize("name", hard_queries.CASES)
@pytest.mark.suite("slow")
def test_unlike_queries_get_their_recall(name, kind):
    verify_recall(VARIANTS[kind], name)


@pytest.mark.parametrize("kind", ["nsg-4bit", "graph-1bit", "pq"])
@pytest.mark.parametrize("name", SOME_CASES)
@pytest.mark.suite("slow")
def test_they_do_with_other_codes(name, kind):
    verify_recall(VARIANTS[kind], name)


@pytest.mark.parametrize("name", hard_queries.CASES)
@pytest.mark.suite("slow")
def test_lists_give_a_lower_recall_too(name):
    case, truth = case_with_truth(name)
    index = VARIANTS["flat"].new(metric=case.metric)
    allowed = hard_queries.fill(index, case)
    for k in (10, 100):
        for recall in (0.9, 0.95):
            found = index.search(case.queries, k, filter=allowed, recall=recall)
            assert truth.recall(found.ids) >= 1 - 1.5 * (1 - recall), (k, recall)


@pytest.mark.parametrize("name", ["tight_group", "user_factors"])
def test_threads_on_one_query_keep_the_recall_under_inner_product(name):
    case, truth = case_with_truth(name)
    index = VARIANTS["graph"].new(metric=case.metric, **QUICK)
    hard_queries.fill(index, case)
    found = [index.search(query, 100, threads=8).ids for query in case.queries]
    assert truth.recall(np.array(found)) >= 0.98


@pytest.mark.suite("emulated-gpu")
def test_a_gpu_goes_on_as_the_cpu_does():
    case = hard_queries.make("removed_topic", 3000)
    truth = hard_queries.Truth(case)
    index = VARIANTS["cuda-flat"].new()
    hard_queries.fill(index, case)
    found = index.search(case.queries)
    assert truth.recall(found.ids) >= 0.98
    for row in range(5):
        np.testing.assert_array_equal(index.search(case.queries[row]).ids, found.ids[row])
    radius = float(np.median(found.distances[:20, 2]))
    for near, row in zip(index.within(case.queries[:20], radius), found.distances, strict=False):
        assert len(near.ids) >= (row <= radius).sum()


@pytest.mark.parametrize("kind", ["graph", "flat"])
@pytest.mark.parametrize("name", ["removed_topic", "new_group"])
def test_within_finds_what_lies_near_an_unlike_query(name, kind):
    case, _ = case_with_truth(name)
    index = VARIANTS[kind].new(**QUICK)
    hard_queries.fill(index, case)
    index = pickle.loads(pickle.dumps(index))  # which overwrites the removed vectors
    radius = float(np.median(index.search(case.queries, 3, exact=True).distances[:, -1]))
    found, wanted = (
        sum(len(near.ids) for near in index.within(case.queries, radius, exact=exact))
        for exact in (False, True)
    )
    assert found >= 0.98 * wanted > 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["graph", "flat", "pq", "cuda-flat"])
def test_within_goes_on_past_the_querys_own_cluster(kind, metric):
    random = np.random.default_rng(0)
    rows = 3000 if kind == "cuda-flat" else 10_000
    centres = 3 * random.normal(size=(30, 17))
    vectors = centres[random.integers(30, size=rows)] + random.normal(size=(rows, 17))
    index, queries = VARIANTS[kind].built(vectors, metric), vectors[:20]
    truth = np.array([distances(vectors, query, metric) for query in queries])
    for radius in (*np.quantile(truth, [0.06, 0.2]), np.inf):
        found = [len(near.ids) for near in index.within(queries, radius)]
        assert np.mean(found / (truth <= radius).sum(axis=1)) >= 0.98, radius


@pytest.mark.parametrize("iqan", ["owners", "paper"])
def test_threads_widen_a_walk_too(iqan):
    case = hard_queries.make("other_modality", 40_000)
    truth, index = hard_queries.Truth(case), built(case.vectors, case.metric, **QUICK)
    found = np.array([index.search(q, 100, threads=4, iqan=iqan).ids for q in case.queries])
    assert all(len(set(row)) == 100 for row in found)
    assert truth.recall(found) >= 0.985


@pytest.mark.parametrize("values", [(300,), (100, 100)])
def test_one_hot_rows_find_their_copies(values):
    random = np.random.default_rng(0)
    vectors = np.hstack([np.eye(n)[random.integers(n, size=8000)] for n in values])
    index = built(vectors, **QUICK)
    for k in (1, 10):
        assert (index.search(vectors[:500], k).distances[:, 0] == 0).mean() >= 0.99
    assert np.mean([len(near.ids) > 0 for near in index.within(vectors[:500], 0)]) >= 0.99


@pytest.mark.parametrize("kind", ["graph", "flat"])
@pytest.mark.parametrize("offset", [0, 3])
def test_placeholder_rows_leave_the_effort_as_it_was(kind, offset):
    vectors, queries = sample(ROWS, 64) + offset, sample(300, 64, seed=1) + offset
    setting = "ef" if kind == "graph" else "probes"
    clean = VARIANTS[kind].built(vectors, **QUICK).stats()[setting]
    vectors[np.random.default_rng(0).random(ROWS) < 0.6] = 0
    index = VARIANTS[kind].built(vectors, **QUICK)
    assert index.stats()[setting] <= 2 * clean
    assert_recall(index, queries, at_least=0.98)


@pytest.mark.parametrize("graph", ["hnsw", "nsg"])
def test_rows_in_order_of_time_need_no_more_effort(graph):
    vectors = np.column_stack([sample(8000, 31), 10 * np.arange(8000)])
    shuffled, in_order = built(vectors, graph=graph), annpar.Index(graph=graph)
    for start in range(0, len(vectors), 50):
        in_order.add(vectors[start : start + 50])
    check(in_order)
    assert in_order.stats()["ef"] <= 2 * shuffled.stats()["ef"]
    assert_recall(in_order, vectors[::20] + 1, at_least=0.99)


@pytest.mark.parametrize("kind", ["graph", "flat"])
def test_results_repeat_alone_in_a_batch_and_after_saving(kind):
    case, _ = case_with_truth("user_factors")
    index = VARIANTS[kind].built(case.vectors, case.metric, **QUICK)
    found = index.search(case.queries)
    alone = [index.search(query).ids for query in case.queries[::-1]]
    np.testing.assert_array_equal(alone[::-1], found.ids)
    assert_same(pickle.loads(pickle.dumps(index)).search(case.queries), found)


def test_removed_copies_do_not_hide_the_others():
    vectors = np.concatenate([np.tile(sample(1, seed=1), (1000, 1)), sample(ROWS)])
    index = built(vectors, **QUICK)
    kept = np.arange(0, 1000, 50)
    index.remove(np.setdiff1d(np.arange(1000), kept))
    assert np.isin(index.search(vectors[0] + 0.01).ids, kept).all()


@pytest.mark.parametrize("scale", [1, 1e-25])
def test_zero_rows_and_tiny_queries_do_not_end_a_walk_under_inner_product(scale):
    random = np.random.default_rng(0)
    vectors = np.abs(random.normal(size=(ROWS, 24))) * random.lognormal(0, 0.3, (ROWS, 1))
    vectors[:: ROWS // 8] = 0
    queries = -scale * np.abs(random.normal(size=(300, 24)))
    case = hard_queries.Case("ip", np.float32(vectors), np.float32(queries))
    found = built(case.vectors, "ip").search(case.queries).ids
    assert hard_queries.Truth(case).recall(found) >= 0.98


@pytest.mark.parametrize("kind", ["graph", "flat"])
@pytest.mark.parametrize("metric", ["l2", "ip"])
def test_fractions_that_break_the_ties_of_binary_rows(metric, kind):
    random = np.random.default_rng(0)
    vectors = np.float32(random.random((ROWS, 48)) < 0.15)
    queries = np.float32(vectors[:300] + 0.3 * random.normal(size=(300, 48)))
    found = VARIANTS[kind].built(vectors, metric, **QUICK).search(queries).ids
    assert hard_queries.Truth(hard_queries.Case(metric, vectors, queries)).recall(found) >= 0.98


@pytest.mark.parametrize("kind", ["graph", "flat"])
def test_made_up_queries_that_are_too_long_do_not_fail_an_add(kind):
    signs = np.random.default_rng(0).choice([-1, 1], size=(2000, 16))
    assert len(VARIANTS[kind].built(2.3e18 * signs, "ip")) == 2000


@pytest.mark.parametrize("step", [1, 285])
def test_the_last_of_many_copies_are_all_found(step):
    vectors, copied = sample(5000, 32), sample(2, 32, seed=5)
    index = built(np.vstack([vectors, np.repeat(copied, 300, axis=0)]))
    for first in (5000, 5300):
        for start in range(first, first + 285, step):
            index.remove(range(start, start + step))
    for k in (10, 15):
        assert (index.search(copied, k).distances == 0).all()
    check(index)
