"""What is particular to the IVF index, on each back end."""

import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hard_data import HARD
from helpers import METRICS, ROOT, assert_same, built, check, distances, sample, true_recall

import annpar
from annpar.testing import assert_recall

VECTORS, QUERIES = sample(6000), sample(200, seed=1)
ALL = 10**6


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"lists": 0}, ValueError),
        ({"lists": 2**20 + 1}, ValueError),
        ({"lists": 1.5}, TypeError),
        ({"codes": "8bit"}, ValueError),
        ({"device": "gpu"}, ValueError),
        ({"device": "cuda:-1"}, ValueError),
        ({"device": 0}, TypeError),
        ({"pool_bytes": 100}, ValueError),
        ({"block_size": 100}, ValueError),
        ({"block_size": 2**20}, ValueError),
        ({"streams": 0}, ValueError),
        ({"streams": 129}, ValueError),
    ],
)
def test_settings_are_checked(settings, kind):
    with pytest.raises(kind, match=f"^{next(iter(settings))} is .*expected"):
        annpar.IVFIndex(**settings)


@pytest.mark.parametrize(
    "arguments", [{"probes": 0}, {"recall": 0.9, "probes": 2}, {"timeout": -1}, {"timeout": np.nan}]
)
def test_search_arguments_are_checked(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} "):
        annpar.IVFIndex().search(QUERIES[0], **arguments)


def test_it_answers_from_its_first_vector_and_trains_as_it_grows(ivf):
    index, lists = ivf.new(), []
    assert index.stats().items() >= {"lists": 0, "probes": None, "trainings": 0}.items()
    for ids in np.split(np.arange(2600), [1, 2, *range(10, 2600, 90)]):
        index.add(VECTORS[ids])
        assert index.search(VECTORS[ids[-1]], 1, probes=1).ids == ids[-1]
        lists.append(index.stats()["lists"])
    assert lists[0] == 1
    assert lists[-1] >= 20
    assert index.stats()["trainings"] < 10
    assert true_recall(index.search(QUERIES).ids, VECTORS[:2600], QUERIES) >= 0.98
    assert repr(index).endswith(f"dim=24, metric='l2', device={index.stats()['device']!r}>")


def test_the_lists_asked_for_come_once_there_are_vectors_enough(ivf):
    index = ivf.built(VECTORS[:100], lists=150)
    assert index.stats()["lists"] < 20
    index.add(VECTORS[100:1300])
    assert index.stats()["lists"] == 150


def test_train_takes_centroids_and_adds_nothing(ivf):
    index = ivf.new(lists=20)
    for refused, cause in ((VECTORS[:19], "19 rows"), ([], "0 rows"), (VECTORS * np.nan, "row 0")):
        with pytest.raises(ValueError, match=cause):
            index.train(refused)
    assert index.dim is None
    index.train(np.float64(VECTORS[:1500]))
    assert (len(index), index.dim, index.stats()["lists"]) == (0, 24, 20)
    assert index.stats()["vector_bytes"] == 0
    assert [index.add(vector)[0] for vector in VECTORS[:3]] == [0, 1, 2]
    index.add(VECTORS[3:2000])
    assert index.stats()["trainings"] == 1
    index.train(VECTORS[:20])
    check(index)
    assert true_recall(index.search(QUERIES).ids, VECTORS[:2000], QUERIES) >= 0.98


@pytest.mark.heavy
@pytest.mark.parametrize(
    "change", [lambda rows: rows + 50, lambda rows: rows / 50, lambda rows: -2 * abs(rows)]
)
def test_it_trains_again_when_the_data_drifts(ivf, change):
    index = ivf.built(VECTORS)
    for ids in np.arange(6000).reshape(-1, 100):
        index.upsert(sample(100, seed=2 + ids[0]), ids)
    assert index.stats()["trainings"] == 1
    for ids in np.arange(3000).reshape(-1, 100):
        index.upsert(change(VECTORS[ids]), ids)
    assert index.stats()["trainings"] > 1
    assert_recall(index, change(QUERIES), at_least=0.97)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", [*HARD, "huge", "underflowing"])
def test_probing_every_list_is_an_exact_search(ivf, kind, metric):
    harden = HARD | {
        "huge": lambda rows: rows * 9e18 / np.linalg.norm(rows, axis=1, keepdims=True),
        "underflowing": lambda rows: rows * 1e-22,
    }
    vectors, queries = harden[kind](VECTORS[:700]), harden[kind](QUERIES[:20])
    index = ivf.built(vectors, metric, lists=5)
    found, truth = index.search(queries, probes=ALL), index.search(queries, exact=True)
    if ivf.settings["codes"] == "flat":
        assert_same(found, truth)
    assert annpar.recall(found, truth) >= 0.99


def test_more_lists_are_probed_until_there_are_k_results(ivf):
    index = ivf.built(VECTORS[:3000])
    assert index.search(QUERIES[:5], 900, probes=1).ids.shape == (5, 900)
    far = np.argsort(distances(VECTORS[:3000], QUERIES[0]))[900:]
    assert np.isin(index.search(QUERIES[0], 50, probes=1, filter=far).ids, far).sum() == 50


def test_a_new_long_vector_is_found_by_inner_product(ivf):
    index = ivf.built(VECTORS[:3000], "ip")
    [id] = index.add(1000 * VECTORS[3000])
    towards = QUERIES[QUERIES @ VECTORS[3000] > 1]
    assert (index.search(towards, 1, probes=1).ids == id).all()


@pytest.mark.parametrize("block_size", [32, 256])
def test_rearrangement_keeps_lists_tidy_and_their_space_level(ivf, block_size):
    index = ivf.built(VECTORS[:3000], lists=6, block_size=block_size)
    fresh = index.stats()
    for turn in range(120):
        index.upsert(sample(100, seed=turn + 2), np.arange(100) + turn % 30 * 100)
    check(index)
    worn = index.stats()
    assert (worn["trainings"], worn["block_size"]) == (1, block_size)
    assert worn["rearrangements"] > 20
    assert worn["pool_used"] < (1.4 + block_size / 500) * fresh["pool_used"]
    assert worn["removed"] <= 100


def filled(ivf):
    """An index whose pool has refused an add, and the warnings on the way there."""
    index = ivf.built(VECTORS[:1000], lists=4, pool_bytes=300_000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for turn in range(1000):
            alarmed = index.stats()["pool_alarm"]
            assert alarmed == bool(caught)
            try:
                index.add(sample(50, seed=turn + 2))
            except annpar.PoolFullError:
                return index, caught
    raise AssertionError("the pool never filled")


def test_a_full_pool_warns_first_and_loses_nothing(ivf, tmp_path):
    index, [warning] = filled(ivf)
    assert (warning.category, warning.filename) == (RuntimeWarning, __file__)
    assert "90% full" in str(warning.message)
    before, ids = index.search(QUERIES, probes=ALL), index.ids()
    for refused in (
        lambda: index.add(VECTORS),
        lambda: index.upsert(VECTORS[1000:2000], range(1000)),
    ):
        with pytest.raises(annpar.PoolFullError, match=r"\d+ bytes.*pool_bytes"):
            refused()
    check(index)
    assert index.ids().tolist() == ids.tolist()
    assert_same(index.search(QUERIES, probes=ALL), before)
    index.save(tmp_path / "index")
    with pytest.raises(annpar.PoolFullError):
        annpar.load(tmp_path / "index", pool_bytes=100_000)
    assert annpar.load(tmp_path / "index", pool_bytes=10**7).add(VECTORS)[0] == len(index)


def test_a_first_add_that_does_not_fit_leaves_an_empty_index(ivf):
    index = ivf.new(pool_bytes=65_536, lists=2)
    with pytest.raises(annpar.PoolFullError):
        index.add(VECTORS)
    assert (len(index), index.dim) == (0, None)
    assert index.add(VECTORS[:2, :5]).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:annpar's pool")
def test_removing_makes_room_in_a_full_pool(ivf, tmp_path):
    index = ivf.built(VECTORS[:1000], lists=12, pool_bytes=500_000)
    with pytest.raises(annpar.PoolFullError):
        list(map(index.add, sample(30_000, seed=2).reshape(-1, 100, 24)))
    size = len(index)
    for turn in range(5):
        index.remove(index.ids()[: size // 6])
        index.add(sample(size // 10, seed=3 + turn))
    index.remove(index.ids()[-1:])
    index.compact()
    check(index)
    index.save(tmp_path / "index")
    assert sample(size // 10, seed=7)[-1].tobytes() not in (tmp_path / "index").read_bytes()
    assert_recall(annpar.load(tmp_path / "index"), QUERIES, at_least=0.98)


@pytest.mark.filterwarnings("ignore:annpar's pool")
def test_a_list_too_long_to_copy_still_gives_back_its_space(ivf):
    index = ivf.built(VECTORS[:2500], lists=1, pool_bytes=10**8)
    index = ivf.built(VECTORS[:2500], lists=1, pool_bytes=index.stats()["pool_used"] * 3 // 2)
    for turn in range(60):
        index.remove(index.ids()[turn % 2 : 200 : 2])
        index.add(sample(100, seed=turn + 2))
        assert len(index.search(QUERIES[0], ALL, probes=1).ids) == 2500
    check(index)


@pytest.mark.filterwarnings("ignore:annpar's pool")
def test_a_refused_add_leaves_no_trace(ivf):
    index = ivf.built(VECTORS[:2000], pool_bytes=600_000)
    before = index.stats()
    with pytest.raises(annpar.PoolFullError):
        index.add(sample(30_000, seed=2) + 100)
    index.add(VECTORS[2000])
    assert index.stats()["trainings"] == 1
    assert index.stats()["bytes"] < 1.05 * before["bytes"]


def test_what_is_no_growth_trains_nothing(ivf):
    index = ivf.new()
    index.train(VECTORS[:2000])
    index.remove(index.add(VECTORS[:10])[1:])
    index.upsert(VECTORS[:2000], range(2000))
    used = index.stats()["pool_used"]
    index.upsert(VECTORS[:2000], range(2000))
    assert index.stats().items() >= {"trainings": 1, "pool_used": used}.items()


@pytest.mark.heavy
def test_endless_drift_trains_only_now_and_then(ivf):
    index = ivf.new()
    for part in np.split(VECTORS + np.linspace(0, 500, len(VECTORS))[:, None], 60):
        index.add(part)
    assert index.stats()["trainings"] <= 20  # of 60 writes, and most are partial


@pytest.mark.heavy
def test_strays_do_not_end_a_filtered_search_early(ivf):
    vectors = np.random.default_rng(0).normal(size=(20_000, 24)) * ([100] + [1] * 23)
    allowed = np.flatnonzero(vectors[:, 0] > 0)
    assert_recall(ivf.built(vectors, "ip"), vectors[:200], at_least=0.98, filter=allowed)


def test_searches_on_many_streams_see_each_vector_once_beside_writes(ivf, request):
    """Every search asks for the whole index, so nothing unwritten, doubled or lost can hide."""
    steady = 300
    emulator = request.getfixturevalue("emulator_if_any") if ivf.on_gpu else None
    index = ivf.built(VECTORS[:steady], lists=3, block_size=32)
    added, stop = [steady], threading.Event()
    if emulator:
        gc.collect()  # or an earlier index might be freed meanwhile
        emulator["jitter"], emulator["most_streams_at_once"] = 300, 0
        allocations = [emulator[call] for call in ALLOCATING_CALLS]

    def search(query):
        while not stop.is_set():
            least = added[0]
            ids, found = index.search(query, ALL, probes=ALL)
            assert len(set(ids)) == len(ids)
            assert np.isin(np.arange(least), ids).all()
            known = ids < len(VECTORS)
            truth = distances(VECTORS[ids[known]], query)
            np.testing.assert_allclose(found[known], truth, rtol=0.02)
            assert set(index.search(query, 20, probes=ALL).ids) >= set(ids[known][:3])

    with ThreadPoolExecutor(5) as pool:
        searches = [pool.submit(search, query) for query in QUERIES[:5] + 3]
        try:
            for turn in range(150):
                added[0] = index.add(VECTORS[added[0] :][:5], np.arange(5) + added[0])[-1] + 1
                ids = np.arange(30) + turn % 10 * 30
                index.upsert(VECTORS[ids] + np.float32(turn % 7 * 1e-4 + 1e-4), ids)
                index.remove(index.add(sample(10, seed=turn) - 100, np.arange(10) + 10**6))
        finally:
            stop.set()
        for each in searches:
            each.result()
    check(index)
    assert index.stats()["rearrangements"] > 20
    if emulator:
        assert emulator["most_streams_at_once"] == 5
        assert [emulator[call] for call in ALLOCATING_CALLS] == allocations


ALLOCATING_CALLS = (
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuMemHostAlloc",
    "cuMemFreeHost",
    "cuStreamCreateWithPriority",
    "cuEventCreate",
    "cuModuleLoadData",
)


@pytest.mark.parametrize("trained", [False, True])
def test_an_empty_index_is_saved(ivf, trained, tmp_path):
    index = ivf.new(lists=7, block_size=64, seed=3)
    if trained:
        index.train(VECTORS[:500])
    index.save(tmp_path / "index")
    twin = annpar.load(tmp_path / "index", mmap=True)
    assert (type(twin), twin.stats()) == (annpar.IVFIndex, index.stats())
    assert twin.add(VECTORS[:3]).tolist() == [0, 1, 2]


def test_a_graph_has_no_device(tmp_path):
    built(VECTORS[:5]).save(tmp_path / "index")
    assert len(annpar.load(tmp_path / "index", device="cpu")) == 5
    with pytest.raises(ValueError, match="graph index"):
        annpar.load(tmp_path / "index", device="cuda")


@pytest.mark.parametrize(
    "device", [pytest.param(None, marks=pytest.mark.suite("emulated-gpu")), "cpu"]
)
def test_the_ivf_file_of_format_1_opens_whole(device):
    """The file is never made again. It holds what `format-1.npz` does, and was saved from a GPU."""
    index = annpar.load(ROOT / "tests" / "data" / "format-1-ivf.annpar", device=device)
    with np.load(ROOT / "tests" / "data" / "format-1.npz") as contents:
        ids, vectors = contents["ids"], contents["vectors"]
    check(index)
    assert index.ids().tolist() == ids.tolist()
    assert index.get(ids).tobytes() == vectors.tobytes()
    settings = {
        "metric": "ip",
        "codes": "pq",
        "lists": 9,
        "block_size": 64,
        "streams": 2,
        "seed": 3,
    }
    assert index.stats().items() >= (settings | {"device": device or "cuda:0"}).items()
    for query in vectors[:20]:
        truth = ids[np.argsort(distances(vectors, query, "ip"))[:5]]
        assert index.search(query, 5, probes=9).ids.tolist() == truth.tolist()
    assert index.add(vectors[:300])[0] == 10**12 + 1
    check(index)
