"""What was removed, replaced or refused is in no file."""

import pickle
import struct
import threading

import numpy as np
import pytest
from helpers import METRICS, ROOT, assert_same, built, check, sample, true_recall

import annpar

VECTORS, QUERIES = sample(3000, 32), sample(200, 32, seed=1)
QUICK = {"degree": 16, "ef_construction": 32}


def sections_of(index, path):
    """Save an index, and read the file as docs/file-format.md describes it."""
    index.save(path)
    return read_sections(path)


def read_sections(path):
    whole = path.read_bytes()
    [count] = struct.unpack_from("<I", whole, 12)
    start, sections = 64 + (32 * count + 63) // 64 * 64, {}
    for name, _, _, size in struct.iter_unpack("<16sIIq", whole[64 : 64 + 32 * count]):
        sections[name.rstrip(b"\0").decode()] = whole[start : start + size]
        start += (size + 63) // 64 * 64
    return sections


def is_live(sections):
    return np.frombuffer(sections["records"], "<i8")[2::3] == -1


def assert_only_live_rows(sections):
    live = is_live(sections)
    for name in ("vectors", "scales", "codes", "sketch"):
        rows = np.frombuffer(sections.get(name, b""), np.uint8).reshape(len(live), -1)
        blank = bytes(rows[0].nbytes)  # the codes of a free slot
        assert set(map(bytes, rows[~live])) <= {blank, *map(bytes, rows[live])}, name


def best_cosine(sections, name, vectors):
    """How nearly some row of a section points along one of the vectors."""
    vectors = np.atleast_2d(vectors)
    width = (vectors.shape[1] + 15) // 16 * 16
    rows = np.frombuffer(sections[name], "<f4").reshape(-1, width)[:, : vectors.shape[1]]
    lengths = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(vectors, axis=1))
    return (rows @ vectors.T / np.maximum(lengths, 1e-30)).max()


def secrets(count, length):
    """Vectors that point where no others do."""
    rows = np.random.default_rng(9).normal(size=(count, 32))
    return np.float32(length * rows / np.linalg.norm(rows, axis=1, keepdims=True))


def test_the_centre_does_not_point_to_removed_outliers(tmp_path):
    outliers = secrets(1, 1e6) * np.float32([[1], [2], [3], [4], [5], [6]])
    index = annpar.Index(**QUICK)
    index.add(np.vstack([outliers, VECTORS[:1200]]))
    index.remove(range(6))
    assert best_cosine(sections_of(index, tmp_path / "index"), "centre", outliers) < 0.9


@pytest.mark.cpu_only
@pytest.mark.parametrize("metric", METRICS)
def test_removed_and_replaced_vectors_are_in_no_file(variant, metric, tmp_path):
    index, path = variant.built(VECTORS[:1500], metric, **QUICK), tmp_path / "index"
    for start in range(0, 180, 30):  # which takes a graph through a sweep
        index.remove(range(start, start + 20))
        index.upsert(VECTORS[2000 + start :][:10], range(start + 20, start + 30))
        pickled, sections = pickle.dumps(index), sections_of(index, path)
        assert not is_live(sections).all()
        assert_only_live_rows(sections)
        assert not any(row.tobytes() in pickled for row in VECTORS[: start + 30])
        check(index)
        index = annpar.load(path, mmap=start % 60 == 0)
        check(index)


@pytest.mark.parametrize("dtype", ["float16", "uint8", "int8"])
@pytest.mark.parametrize("codes", ["none", "8bit", "4bit", "1bit"])
def test_no_dtype_or_code_keeps_a_removed_vector(dtype, codes, tmp_path):
    vectors = np.clip(np.round(8 * VECTORS[:400] + 64), 0, 127)
    index = built(vectors, "cosine", dtype=dtype, codes=codes, **QUICK)
    index.remove(range(20))
    assert_only_live_rows(sections_of(index, tmp_path / "index"))
    check(annpar.load(tmp_path / "index"))


@pytest.mark.cpu_only
@pytest.mark.parametrize("metric", METRICS)
def test_recall_outlasts_the_scrubbing_of_a_whole_region(variant, metric):
    index = variant.built(VECTORS, metric, ef_construction=64)
    gone = np.argsort(VECTORS @ VECTORS[0])[-180:]
    index.remove(gone)
    kept = index.ids()
    queries = np.concatenate([QUERIES, VECTORS[gone]])
    before = index.search(queries, **variant.effort(30)).ids
    after = pickle.loads(pickle.dumps(index)).search(queries, **variant.effort(30)).ids
    recalls = [
        true_recall(np.searchsorted(kept, ids), VECTORS[kept], queries, metric)
        for ids in (before, after)
    ]
    assert recalls[1] >= recalls[0] - 0.01


def test_a_scrubbed_mapped_index_leaves_its_file_alone(tmp_path):
    built(VECTORS[:500], **QUICK).save(tmp_path / "old")
    before, index = (tmp_path / "old").read_bytes(), annpar.load(tmp_path / "old", mmap=True)
    index.remove(range(10))
    assert_only_live_rows(sections_of(index, tmp_path / "new"))
    assert (tmp_path / "old").read_bytes() == before


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "format-1.annpar",
        pytest.param("format-1-ivf.annpar", marks=pytest.mark.suite("emulated-gpu")),
    ],
)
def test_the_leftovers_of_an_old_file_are_not_saved_again(name, mmap, tmp_path):
    old = ROOT / "tests" / "data" / name
    with pytest.raises(AssertionError):
        assert_only_live_rows(read_sections(old))
    index = annpar.load(old, mmap=mmap)
    vectors = index.get(index.ids())
    assert_only_live_rows(sections_of(index, tmp_path / "new"))
    loaded = annpar.load(tmp_path / "new")
    check(loaded)
    np.testing.assert_array_equal(loaded.get(loaded.ids()), vectors)


@pytest.mark.parametrize("mmap", [False, True])
def test_an_old_file_loses_the_centroid_of_a_vector_that_was_compacted_away(mmap, tmp_path):
    """The file was trained on a row of 50s, and given 200 rows around it. That row is gone."""
    old, secret = ROOT / "tests" / "data" / "format-1-centroid.annpar", np.float32([50] * 8)
    assert secret.tobytes() in read_sections(old)["centroids"]
    annpar.load(old, mmap=mmap).save(tmp_path / "new")
    assert secret.tobytes() not in (tmp_path / "new").read_bytes()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("compact", [False, True])
def test_no_centroid_stands_for_a_removed_vector(ivf, metric, compact, tmp_path):
    lonely, paired, partner = secrets(3, 1000)
    partner = paired + 0.3 * partner
    index = ivf.new(metric=metric, lists=8)
    index.train(np.vstack([VECTORS[:6], lonely, (paired + partner) / 2]))
    index.add(np.vstack([lonely, paired, partner, VECTORS[:25]]))
    assert best_cosine(sections_of(index, tmp_path / "index"), "centroids", lonely) > 0.999
    index.remove([0, 1])
    if compact:
        index.compact()
    sections = sections_of(index, tmp_path / "index")
    assert best_cosine(sections, "centroids", lonely) < 0.7
    assert best_cosine(sections, "centroids", (paired + partner) / 2) < 0.995
    loaded = annpar.load(tmp_path / "index")
    check(loaded)
    assert loaded.search(partner, 1, probes=1).ids.tolist() == [2]
    loaded.add(VECTORS[100:400])
    check(loaded)


def test_a_removed_vector_amid_its_list_is_no_centroid(tmp_path):
    [secret] = secrets(1, 1000)
    index = annpar.IVFIndex(lists=1)
    index.train(np.tile(secret, (100, 1)))
    index.add(np.vstack([secret, secret + VECTORS[:200]]))
    index.remove([0])
    assert secret.tobytes() not in pickle.dumps(index)


def test_an_emptied_ivf_index_saves_nothing_of_its_vectors(ivf, tmp_path):
    index = ivf.built(VECTORS[:3])
    index.remove(range(3))
    sections = sections_of(index, tmp_path / "index")
    assert set(np.frombuffer(sections["vectors"] + sections["centroids"], "<f4")) <= {0, 1}
    loaded = annpar.load(tmp_path / "index")
    loaded.add(VECTORS[:200])
    check(loaded)


def test_a_training_is_saved_whole_before_its_vectors_have_come(tmp_path):
    index = annpar.IVFIndex(lists=40)
    index.train(VECTORS)
    trained = sections_of(index, tmp_path / "index")["centroids"]
    index.add(VECTORS[:10])
    assert sections_of(index, tmp_path / "index")["centroids"] == trained
    index.remove([0])
    index.save(tmp_path / "index")
    assert annpar.load(tmp_path / "index").stats()["lists"] >= 39


def test_one_long_vector_does_not_stay_as_the_origin_of_the_grid(tmp_path):
    [secret] = secrets(1, 1e5)
    index = built(np.vstack([secret, VECTORS[:500]]), "ip", **QUICK)
    index.remove([0])
    sections = sections_of(index, tmp_path / "index")
    origin = np.frombuffer(sections["grid origin"], "<f4")
    assert abs(np.corrcoef(origin, secret)[0, 1]) < 0.7
    assert_same(
        annpar.load(tmp_path / "index").search(QUERIES, ef=10), index.search(QUERIES, ef=10)
    )


def test_a_small_sketch_is_not_centred_on_a_removed_vector(tmp_path):
    index = built(VECTORS[:9], codes="4bit")
    index.remove([0])
    sections = sections_of(index, tmp_path / "index")
    centre = np.frombuffer(sections["sketch centre"], "<f4")
    assert np.abs(9 * centre - VECTORS[1:9].sum(axis=0) - VECTORS[0]).max() > 1


def test_a_sketch_is_not_centred_on_copies_that_were_replaced(tmp_path):
    [secret] = secrets(1, 20)
    index = built(np.tile(secret, (300, 1)), codes="1bit", **QUICK)
    for id in range(300):
        index.upsert(VECTORS[id], id)
    assert best_cosine(sections_of(index, tmp_path / "index"), "sketch centre", secret) < 0.7


@pytest.mark.cpu_only
def test_a_refused_add_reaches_no_file(variant):
    index, refused = variant.built(VECTORS[:500], **QUICK), secrets(50, 10)
    index.remove(range(60))
    with pytest.raises(ValueError, match="row 50"):
        index.add(np.vstack([refused, np.full(32, np.nan)]))
    with pytest.raises(ValueError, match="already"):
        index.add(refused, range(100, 150))
    pickled = pickle.dumps(index)
    assert not any(row.tobytes() in pickled for row in refused)


@pytest.mark.cpu_only
def test_searches_beside_a_scrub_get_true_distances(variant):
    index, done, results = variant.built(VECTORS[:1500], **QUICK), threading.Event(), []

    def search():
        while not done.is_set():
            results.append(index.search(VECTORS[:100], 3, threads=1, **variant.effort(30)))

    searcher = threading.Thread(target=search)
    searcher.start()
    try:
        for id in range(100):
            index.remove([id])
            pickle.dumps(index)
    finally:
        done.set()
        searcher.join()
    assert results
    for ids, found in results:
        truth = ((VECTORS[ids] - VECTORS[:100, None]) ** 2).sum(axis=2)
        np.testing.assert_allclose(found, truth, rtol=1e-4)
