"""Vectors stored as float16, uint8 and int8."""

import numpy as np
import pytest
from helpers import METRICS, assert_same, built, check, distances, sample, true_recall

import annpar

DTYPES = ("float16", "uint8", "int8")


def stored(rows, dtype):
    """Rows as a dtype holds them."""
    if dtype == "float16":
        return rows.astype(dtype)
    limits = np.iinfo(dtype)
    return np.clip(12 * rows + (limits.min + 128), limits.min, limits.max).round().astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
def test_every_verb_works_on_the_stored_values(dtype, metric, tmp_path):
    vectors, queries = stored(sample(3000, 100), dtype), stored(sample(50, 100, 1), dtype) + 0.25
    index = built(vectors[:2900], metric, dtype=dtype, ef_construction=64)
    index.add(vectors[2900:])
    index.remove(range(200))
    index.upsert(vectors[:200], range(200))
    index.compact()
    check(index)
    np.testing.assert_array_equal(index.get(range(3000)), vectors, strict=True)
    found = index.search(queries, ef=100)
    assert true_recall(found.ids, vectors, queries, metric) >= 0.98
    assert true_recall(index.search(queries).ids, vectors, queries, metric) >= 0.98
    wanted = distances(vectors[found.ids[0]], queries[0], metric)
    np.testing.assert_allclose(found.distances[0], wanted, rtol=1e-4, atol=1e-5)
    index.save(tmp_path / "index")
    loaded = annpar.load(tmp_path / "index", mmap=True)
    assert loaded.stats()["dtype"] == dtype
    assert_same(loaded.search(queries, ef=100), found)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("codes", ["none", "8bit", "4bit", "1bit"])
def test_any_codes_go_with_any_dtype(dtype, codes):
    vectors, queries = stored(sample(1000, 70), dtype), stored(sample(30, 70, 1), dtype)
    index = built(vectors, dtype=dtype, codes=codes, graph="nsg", ef_construction=48)
    check(index)
    assert true_recall(index.search(queries, ef=60).ids, vectors, queries) >= 0.98


def test_float16_rounds_as_numpy_does():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    every = np.sort(np.float32(every[np.isfinite(every)]))
    halfway = (every[:-1] + every[1:]) / 2
    beside = [np.nextafter(halfway, np.float32(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([every, halfway, *beside, np.float32([65519.99, 1e-30])])
    values = np.resize(values, (8, 2**15))
    got = built(values, dtype=np.float16).get(range(8))
    np.testing.assert_array_equal(got.view(np.uint16), np.float16(values).view(np.uint16))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *[("float16", value) for value in (65520, -1e9, np.nan, np.inf)],
        *[("uint8", value) for value in (-1, 256, 0.5, np.nan, 2.0**32)],
        *[("int8", value) for value in (-129, 128, -1.5, -np.inf)],
    ],
)
def test_a_value_that_does_not_fit_is_refused(dtype, value):
    index = built(np.ones((1, 3)), dtype=dtype)
    with pytest.raises(ValueError, match=rf"row 1 has .* in column 2; expected .* stores {dtype}"):
        index.add([[1, 2, 3], [1, 2, value]])
    with annpar.Ingestor(index) as feed, pytest.raises(ValueError, match=f"stores {dtype}"):
        feed.put([1, 2, value], 7)
    assert len(index) == 1


def test_a_vector_that_rounds_to_zero_has_no_cosine():
    with pytest.raises(ValueError, match="row 0 has zero length"):
        built(np.full((1, 3), 1e-9), "cosine", dtype="float16")


def test_bytes_need_no_codes_and_a_quarter_of_the_room():
    stats = built(stored(sample(2000, 128), "uint8"), dtype="uint8", ef_construction=16).stats()
    assert (stats["codes"], stats["code_bytes"], stats["vector_bytes"]) == ("none", 0, 2000 * 128)
