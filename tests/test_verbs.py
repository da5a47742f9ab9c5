"""The calls around add and search."""

import numpy as np
import pytest
from helpers import METRICS, built, sample

import annpar
from annpar import Neighbors

VECTORS = sample(700)


def test_ids_go_on_from_the_largest_ever_used(variant):
    index = variant.new()
    assert index.add(VECTORS[:2]).tolist() == [0, 1]
    assert index.add(VECTORS[2:4], [50, -3]).tolist() == [50, -3]
    assert index.add(VECTORS[4], 7).tolist() == [7]
    assert index.add(VECTORS[5:]).tolist() == list(range(51, 746))
    assert len(index) == 700
    assert all(id in index for id in (-3, np.int8(7), 745))
    assert not any(id in index for id in (2, "7", 7.5, 2**70, None, [7]))


@pytest.mark.parametrize("metric", METRICS)
def test_get_is_bit_for_bit(variant, metric):
    vectors = VECTORS.copy()
    vectors[0, :2] = -0.0, 1e-42
    index = variant.built(vectors, metric, ids=-np.arange(700))
    assert index.get(-np.arange(700)).tobytes() == vectors.tobytes()
    assert index.get(-5).shape == (24,)
    assert index.get(index.search(vectors[:3], 2).ids).shape == (3, 2, 24)
    with pytest.raises(KeyError, match="ids has 4,"):
        index.get([0, 4])


def test_stats_and_repr():
    index = built(VECTORS, "cosine", degree=16)
    stats = index.stats()
    assert stats.items() >= {"size": 700, "dim": 24, "metric": "cosine", "degree": 16}.items()
    assert stats["bytes"] > stats["vector_bytes"] >= VECTORS.nbytes
    assert repr(index) == "<annpar.Index of 700 vectors, dim=24, metric='cosine'>"
    assert "<td>700</td><td>24</td><td>cosine</td>" in index._repr_html_()


def test_a_closed_index_says_so(variant):
    with variant.built(VECTORS) as index:
        pass
    index.close()
    for call in (index.add, index.search):
        with pytest.raises(ValueError, match="closed"):
            call(VECTORS[0])
    assert "closed" in repr(index)
    assert index._repr_html_() is None


def test_recall_of_ids():
    assert annpar.recall([[1, 2], [3, 4]], [[2, 1, 9], [3, 5, 4]]) == 0.75
    assert annpar.recall([1, 1], [1, 2]) == 0.5


def test_recall_counts_ties_as_hits():
    truth = Neighbors(np.array([1, 2, 3]), np.float32([0, 5, 5]))
    assert annpar.recall(Neighbors(np.array([1, 2, 4]), np.float32([0, 5, 5])), truth) == 1
    assert annpar.recall(Neighbors(np.array([2, 3, 4]), np.float32([5, 5, 5])), truth) == 2 / 3


@pytest.mark.parametrize(
    ("found", "truth", "cause"),
    [([1, 2], [1], "1 wide"), ([1], [], "truth is empty"), ([[1], [2]], [[1]], "1 rows")],
)
def test_recall_refuses_truth_that_cannot_judge(found, truth, cause):
    with pytest.raises(ValueError, match=cause):
        annpar.recall(found, truth)
