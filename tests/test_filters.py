"""`filter=` and `within`."""

import pickle

import numpy as np
import pytest
from helpers import METRICS, assert_same, distances, sample, shared_index, true_recall

import annpar
from annpar import Filter

VECTORS, QUERIES = sample(40_000, 256, freedom=8), sample(30, 256, seed=1, freedom=8)
BY_DISTANCE = np.argsort(distances(VECTORS, QUERIES[0]))
ORDERS = {
    "random": np.random.default_rng(0).permutation(len(VECTORS)),
    "near": BY_DISTANCE,
    "far": BY_DISTANCE[::-1],
}


index = shared_index(VECTORS, ef_construction=60)


@pytest.mark.parametrize("share", [0.003, 0.06, 0.12, 0.3, 0.7, 0.99])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.heavy
def test_recall_holds_and_nothing_forbidden_returns(variant, index, order, share):
    allowed, forbidden = np.split(ORDERS[order], [int(share * len(VECTORS))])
    reusable = Filter(allowed)
    truth = index.search(QUERIES, 100, filter=allowed, exact=True)
    rows = np.searchsorted(np.sort(allowed), truth.ids[:3])
    assert true_recall(rows, VECTORS[np.sort(allowed)], QUERIES[:3]) == 1
    assert_same(
        index.search(QUERIES, filter=Filter(forbidden, exclude=True)),
        index.search(QUERIES, filter=allowed),
    )
    for arguments in (
        {"k": 10},
        {"k": 100},
        {"k": 100, "threads": 32},
        {"k": 10, **variant.effort(100 if variant.is_graph else 900)},
    ):
        found = np.array([index.search(q, filter=reusable, **arguments).ids for q in QUERIES])
        assert found.shape[1] == arguments["k"]
        assert np.isin(found, allowed).all()
        assert annpar.recall(found, truth) >= 0.98


@pytest.mark.heavy
def test_twenty_far_vectors_or_none(index):
    far = BY_DISTANCE[-20:]
    assert index.search(QUERIES[0], 100, filter=far).ids.tolist() == far.tolist()
    for nothing in ([], Filter([]), [-1, 10**12], set(), Filter(index.ids(), exclude=True)):
        assert index.search(QUERIES[0], filter=nothing).ids.shape == (0,)
        assert index.search(QUERIES, filter=nothing).ids.shape == (30, 0)
        assert index.within(QUERIES[0], np.inf, filter=nothing).ids.shape == (0,)
    assert_same(
        index.search(QUERIES, filter=Filter([], exclude=True)),
        index.search(QUERIES, filter=index.ids()),
    )


@pytest.mark.parametrize(
    "form", [list, set, dict.fromkeys, np.uint16, np.float64, lambda ids: ids * 2000]
)
@pytest.mark.heavy
def test_ids_in_any_form(index, form):
    ids = form([5, 3, 9])
    ids = ids.keys() if isinstance(ids, dict) else ids
    assert sorted(index.search(QUERIES[0], filter=ids).ids) == [3, 5, 9]


@pytest.mark.heavy
def test_a_boolean_mask_is_refused(index):
    for use in (Filter, index.remove, lambda mask: index.search(QUERIES, filter=mask)):
        for mask in (np.ones(len(index), bool), [True, False]):
            with pytest.raises(TypeError, match=r"ids\[mask\]"):
                use(mask)


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize("size", [50, 3000])
def test_a_filter_stays_right_while_indexes_change(variant, exclude, size):
    listed = np.arange(0, 2 * size, 2)
    reusable, vectors = Filter(listed, exclude), sample(4000)
    expected = {"invert": exclude, "test_elements": listed.copy()}
    listed[:] = -1  # the filter has its own copy
    indexes = [variant.built(vectors[:1500]), variant.built(vectors[:90], ids=np.arange(90)[::-1])]
    for change in (
        len,
        lambda index: index.add(vectors[:7]),
        lambda index: index.upsert(vectors[100:140], range(40)),
        lambda index: index.remove(range(20, 130)),
        lambda index: index.upsert(vectors[:90], range(3001, 3091)),
        lambda index: index.upsert(vectors[1000:], range(3000)),
        lambda index: index.compact(),
    ):
        for index in indexes:
            change(index)
            wanted = index.ids()[np.isin(index.ids(), **expected)]
            for each in (reusable, pickle.loads(pickle.dumps(reusable))):
                assert sorted(index.search(vectors[0], 9999, filter=each).ids) == wanted.tolist()


def test_only_fresh_vectors(variant):
    index = variant.built(sample(5000))
    fresh = index.add(sample(3, seed=1))
    assert sorted(index.search(sample(1)[0], filter=fresh).ids) == fresh.tolist()


@pytest.mark.parametrize("count", [1, 30, 700, 20_000])
@pytest.mark.parametrize(
    "arguments", [{}, {"threads": 32}, {"filter": Filter(range(0, 40_000, 2))}]
)
@pytest.mark.heavy
def test_within_finds_what_lies_within(index, count, arguments):
    hits = total = 0
    for query in QUERIES:
        radius = index.search(query, count, exact=True, **arguments).distances[-1]
        truth = index.within(query, radius, exact=True, **arguments)
        ids, found = index.within(query, radius, **arguments)
        assert len(truth.ids) >= count
        assert np.isin(ids, truth.ids).all()
        assert (np.diff(found) >= 0).all()
        hits, total = hits + len(np.unique(ids)), total + len(truth.ids)
    assert hits >= 0.98 * total


@pytest.mark.parametrize("metric", METRICS)
def test_within_cuts_exactly_at_the_radius(variant, metric):
    vectors, queries = sample(300), sample(4, seed=1)
    index = variant.built(vectors, metric)
    ids, everything = index.search(queries, 300, exact=True)
    np.testing.assert_allclose(
        everything[0], np.sort(distances(vectors, queries[0], metric)), atol=1e-3
    )
    edges = [float(edge) for edge in everything[0, ::30]]
    for radius in (-np.inf, np.inf, 1e300, 2, *edges, *np.nextafter(edges, -np.inf)):
        for row, found in enumerate(index.within(queries, radius)):
            inside = np.float64(everything[row]) <= radius
            assert_same(found, annpar.Neighbors(ids[row, inside], everything[row, inside]))
    assert index.within(queries[:0], 1) == []
    with pytest.raises(ValueError, match="radius"):
        index.within(queries, np.nan)


def test_a_cosine_radius_of_zero_finds_the_same_direction(variant):
    vectors = sample(300)
    found = variant.built(vectors, "cosine").within(vectors * np.float32(3), 0)
    assert [row.ids.tolist() for row in found] == [[id] for id in range(300)]
