"""`recall=`, `tune` and `assert_recall`."""

import math
import pickle

import numpy as np
import pytest
from helpers import assert_same, built, sample, shared_index, true_recall

import annpar
from annpar.testing import assert_recall

pytestmark = pytest.mark.heavy

# So few links that a short queue misses much, and so many rows that a walk beats a scan.
SETTINGS = {"degree": 12, "ef_construction": 40}
VECTORS, QUERIES = sample(30_000, 128, freedom=12), sample(400, 128, seed=1, freedom=12)


index = shared_index(VECTORS, **SETTINGS)


def effort_of(index):
    stats = index.stats()
    return stats["ef"] if "ef" in stats else stats["probes"]


@pytest.mark.parametrize("k", [1, 10, 37, 100, 300])
@pytest.mark.suite("slow")
def test_the_recall_asked_for_is_given(index, k):
    for recall, least in ((0.9, 0.88), (None, 0.98), (0.999, 0.995), (1, 1)):
        assert_recall(index, QUERIES, k, at_least=least, recall=recall)


def test_less_recall_takes_less_effort(index):
    assert 10 < effort_of(index) < 200
    assert true_recall(index.search(QUERIES[:50], recall=0.8).ids, VECTORS, QUERIES[:50]) < 0.97


def test_small_indexes_and_noise_are_scanned():
    noise = np.random.default_rng(0).normal(size=(6100, 128))
    for vectors in (noise[:500], noise[:6000]):
        index = built(vectors)
        assert effort_of(index) is None
        assert true_recall(index.search(noise[6000:]).ids, vectors, noise[6000:]) >= 0.999


@pytest.mark.suite("slow")
def test_calibration_follows_the_data(variant):
    index = variant.built(sample(20_000, 128, freedom=3), **SETTINGS)
    assert effort_of(index) <= (80 if variant.name == "graph-1bit" else 20)
    for ids in np.arange(20_000).reshape(-1, 200):
        index.upsert(VECTORS[ids], ids)
    assert_recall(index, QUERIES, at_least=0.98)


def test_tune_raises_the_effort_for_its_queries_and_is_kept(variant):
    def in_clusters(rows):
        centres = 4 * sample(120, 128, seed=2, freedom=128)
        return rows + centres[np.arange(len(rows)) % 120]

    def first_effort(index):
        return effort_of(index) or math.inf  # a scan is the most

    between = (VECTORS[:600] + VECTORS[600:1200]) / 2
    queries = between + sample(600, 128, seed=3, freedom=128)
    index = variant.built(in_clusters(VECTORS[:15_000]), **SETTINGS)
    assert_recall(index, queries[300:], at_least=0.98)
    index.tune(queries[:300])
    assert_recall(index, queries[300:], at_least=0.98)

    index = pickle.loads(pickle.dumps(index))
    index.add(in_clusters(VECTORS[15_000:]))
    assert_recall(index, queries[300:], at_least=0.98)
    tuned = first_effort(index)
    index.tune([])
    assert first_effort(index) < tuned or variant.name == "nsg-4bit"  # which needs as much anyway


def test_a_refused_tune_changes_nothing(index):
    before = index.search(QUERIES)
    with pytest.raises(ValueError, match="queries row 1 "):
        index.tune([QUERIES[0], QUERIES[1] * np.inf])
    assert_same(index.search(QUERIES), before)
    with pytest.raises(ValueError, match="before tune"):
        annpar.Index().tune(QUERIES)


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_failed_assertion_says_what_would_pass(variant, index, by_hand):
    [(name, value)] = (variant.effort(10) if by_hand else {"recall": 0.5}).items()
    with pytest.raises(
        AssertionError, match=r"recall@10 is 0\.\d+ .*\n.*worst.* row \d+"
    ) as failure:
        assert_recall(index, QUERIES, **{name: value})
    passing = str(failure.value).split(f"{name}=")[1].split()[0]
    assert assert_recall(index, QUERIES, **{name: type(value)(passing)}) >= 0.97


def test_assert_recall_judges_within_the_filter(index):
    assert assert_recall(index, QUERIES[0], filter=range(50)) == 1
    with pytest.raises(ValueError, match="empty"):
        assert_recall(index, QUERIES, filter=[])


@pytest.mark.parametrize("batch", [3000, 100])
@pytest.mark.suite("slow")
def test_new_vectors_of_a_harder_kind_are_noticed(variant, batch):
    index = variant.built(sample(20_000, 128, freedom=3), "cosine", **SETTINGS)
    harder = sample(3100, 128, seed=4, freedom=100)
    for start in range(0, 3000, batch):
        index.add(harder[start : start + batch])
    assert_recall(index, harder[3000:], at_least=0.9)  # they are an eighth of the mean


@pytest.mark.parametrize("removed", [1500, 4500])
@pytest.mark.suite("slow")
def test_losing_the_longest_vectors_is_noticed(variant, removed):
    vectors = VECTORS * np.random.default_rng(0).lognormal(0, 0.5, (len(VECTORS), 1))
    index = variant.built(vectors, "ip", ef_construction=60)
    index.remove(np.argsort(-np.linalg.norm(vectors, axis=1))[:removed])
    assert_recall(index, QUERIES, at_least=0.97)
    index.compact()
    assert_recall(index, QUERIES, at_least=0.98)


def test_tiny_dot_products_are_no_ties():
    index = built(VECTORS[:5000] * 1e-7, "ip", degree=4, ef_construction=4)
    assert assert_recall(index, QUERIES * 1e-7, at_least=0, ef=10) < 0.9
    assert assert_recall(index, QUERIES[0] * 1e-7, exact=True) == 1


def test_tune_checks_even_the_queries_that_it_leaves_out():
    index, queries = built(VECTORS[:10]), VECTORS.copy()
    index.tune(queries)
    queries[20_001, 3] = np.nan
    with pytest.raises(ValueError, match="queries row 20001 "):
        index.tune(queries)


@pytest.mark.parametrize("metric", ["l2", "ip"])
@pytest.mark.parametrize(("copies", "noise"), [(5, 0), (12, 0.01), (150, 0)])
@pytest.mark.suite("slow")
def test_copies_do_not_make_the_samples_look_easy(variant, copies, noise, metric):
    random = np.random.default_rng(0)
    vectors = np.repeat(random.normal(size=(24_000 // copies, 16)), copies, axis=0)
    vectors = np.pad(vectors + noise * random.normal(size=vectors.shape), [(0, 0), (0, 112)])
    index = variant.built(vectors, metric, ef_construction=60)
    assert_recall(index, np.pad(random.normal(size=(300, 16)), [(0, 0), (0, 112)]), at_least=0.97)
