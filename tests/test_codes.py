"""Every kind of codes keeps recall and exact distances, and "auto" chooses by the data."""

import pickle

import numpy as np
import pytest
from hard_data import HARD
from helpers import METRICS, assert_same, built, check, distances, sample, true_recall

import annpar
from annpar.testing import assert_recall

WIDE = 512


def wide(rows, seed=0):
    return sample(rows, WIDE, seed, freedom=40)


@pytest.fixture(scope="module", params=METRICS)
def sketched(request):
    """An index that has chosen a sketch beside its bytes."""
    vectors = wide(12_000)
    return built(vectors, request.param, ef_construction=64), vectors, wide(100, seed=1)


def test_auto_takes_a_sketch_of_wide_vectors_and_keeps_recall(sketched):
    index, vectors, queries = sketched
    assert index.stats()["codes"] in ("4bit", "1bit")
    for k in (1, 10, 100):
        assert_recall(index, queries, k, at_least=0.98)
    found = index.search(queries[:10], 100)
    assert true_recall(found.ids, vectors, queries[:10], index.metric) >= 0.98
    wanted = distances(vectors[found.ids[0]], queries[0], index.metric)
    np.testing.assert_allclose(found.distances[0], wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("iqan", ["owners", "paper"])
def test_threads_keep_recall_on_a_sketch(sketched, iqan):
    index, _, queries = sketched
    truth = index.search(queries, 100, exact=True)
    shared = [index.search(query, 100, ef=600, threads=8, iqan=iqan).ids for query in queries]
    alone = annpar.recall(index.search(queries, 100, ef=600), truth)
    assert annpar.recall(np.array(shared), truth.ids) >= alone - 0.005


def test_a_sketch_keeps_to_filters_and_radii(sketched):
    index, _, queries = sketched
    for allowed in (np.arange(0, 12_000, 3), np.arange(1000, 12_000)):
        found = index.search(queries, filter=allowed, ef=100)
        assert np.isin(found.ids, allowed).all()
        assert annpar.recall(found, index.search(queries, filter=allowed, exact=True)) >= 0.97
    truth = index.search(queries[:20], 30, exact=True)
    rows = zip(queries, *truth, strict=False)
    hits = [np.isin(ids, index.within(query, far[-1]).ids) for query, ids, far in rows]
    assert np.mean(hits) >= 0.97


def test_the_choice_is_saved_and_follows_changes(sketched):
    index, _, queries = sketched
    twin = pickle.loads(pickle.dumps(index))
    assert twin.stats()["codes"] == index.stats()["codes"]
    assert_same(twin.search(queries), index.search(queries))
    twin.remove(range(500))
    ids = twin.add(queries * 1.5)
    check(twin)
    twin.compact()
    check(twin)
    assert np.isin(ids, twin.search(queries * 1.5, 100).ids).mean() >= 0.98


def test_auto_keeps_to_bytes_where_a_sketch_cannot_pay():
    assert built(sample(3000)).stats()["codes"] == "8bit"
    centres = 30 * np.random.default_rng(0).normal(size=(4, WIDE))
    tight = wide(4000) + np.float32(centres[np.arange(4000) % 4] * 3)
    assert built(tight, ef_construction=32).stats()["codes"] != "1bit"


@pytest.mark.parametrize("shape", HARD)
@pytest.mark.suite("slow")
def test_auto_keeps_recall_on_hard_wide_data(shape):
    rows = np.float32(HARD[shape](sample(6100, 256, freedom=12)))
    held_out = np.arange(len(rows)) % 61 == 0
    vectors, queries = rows[~held_out], rows[held_out]
    index = built(vectors, ef_construction=48)
    assert true_recall(index.search(queries).ids, vectors, queries) >= 0.975


def test_fewer_bits_take_less_memory():
    vectors = sample(600, 1024)
    kinds = ("8bit", "4bit", "1bit", "none")
    stats = [built(vectors, codes=codes, ef_construction=8).stats() for codes in kinds]
    assert tuple(each["codes"] for each in stats) == kinds
    assert [each["code_bytes"] // 600 // 64 for each in stats] == [16, 8, 3, 0]


@pytest.mark.parametrize("codes", ["4bit", "1bit"])
@pytest.mark.parametrize("dim", [1, 63, 448, 449, 1537])
def test_any_width_and_a_far_query(codes, dim):
    vectors = sample(700, dim)
    index = built(vectors, codes=codes, ef_construction=32)
    queries = np.concatenate([sample(20, dim, seed=1), np.full((1, dim), 1e4, np.float32)])
    assert true_recall(index.search(queries, ef=60).ids, vectors, queries) >= 0.97


def test_an_unknown_form_of_iqan_is_refused():
    with pytest.raises(ValueError, match="iqan is 'fast'; expected 'owners' or 'paper'"):
        built(sample(5)).search(sample(1)[0], iqan="fast")


@pytest.mark.parametrize("codes", ["4bit", "1bit"])
def test_recall_holds_where_lengths_vary_and_long_walks_are_needed(codes):
    lengths = np.random.default_rng(0).lognormal(0, 1.5, (5500, 1))
    rows = sample(5500, 384, freedom=60) * lengths
    assert_recall(built(rows[:5000], codes=codes), rows[5000:], at_least=0.98)
