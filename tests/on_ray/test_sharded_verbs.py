"""A ShardedIndex gives what one index, a dict or numpy gives."""

import copy
import random
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pandas as pd
import pytest
import ray
import ray.data
from examples import examples
from helpers import ROOT, assert_same, built, distances, sample, true_recall

import annpar
from annpar._ray import searching
from annpar._ray.layout import Layout
from annpar.ray import ShardedIndex
from bench import datasets, sharding

VECTORS, QUERIES = sample(12_000), sample(100, seed=1)


@pytest.fixture(scope="module")
def full():
    with ShardedIndex(24, shards=4) as index:
        index.add(VECTORS)
        yield index


@pytest.fixture(scope="module")
def reused():
    with ShardedIndex(24, "cosine", shards=2) as index:
        yield index


@pytest.fixture
def empty(reused):
    reused.remove(reused.ids())
    return reused


def test_placement_is_that_of_the_format():
    """SplitMix64's first output from a seed of 0 is 0xE220A8397B1DCDAF."""
    layout = Layout(4093, "graph", 1, "l2", "float32", "cpu")
    assert layout.shard_of(np.int64([0x9E3779B97F4A7C15 - 2**64])) == 0xE220A8397B1DCDAF % 4093


def test_shards_are_even_and_on_both_nodes(full):
    stats = full.stats()
    assert len(full) == stats["size"] == 12_000
    assert all(abs(shard["size"] - 3000) < 200 for shard in stats["shards"])
    assert len({shard["node"] for shard in stats["shards"]}) == 2
    assert "12,000 vectors" in repr(full)


@pytest.mark.parametrize(("k", "recall"), [(1, None), (10, None), (100, None), (10, 0.9)])
def test_recall_holds_for_the_merged_result(full, k, recall):
    found = full.search(QUERIES, k, recall=recall)
    assert true_recall(found.ids, VECTORS, QUERIES) >= (recall or 0.99) - 0.01


def test_exact_results_are_those_of_one_index(full):
    one, few = built(VECTORS, ef_construction=10), np.arange(0, 12_000, 997)
    kept = annpar.Filter(np.arange(6000), exclude=True)
    for queries in (QUERIES, QUERIES[0].tolist(), np.asfortranarray(sample(1100)), [], QUERIES[:0]):
        for filter in (None, few, {5, -1}, [], kept, kept):
            found, wanted = (
                each.search(queries, 20, filter=filter, exact=True) for each in (full, one)
            )
            assert_same(found, wanted)
            assert found.ids.flags.writeable
    assert_same(*(each.search(QUERIES[0], 10**9, exact=True) for each in (full, one)))
    assert_same(*(each.within(QUERIES[0], 80, exact=True) for each in (full, one)))
    batches = (each.within(QUERIES, 80, exact=True, filter=kept) for each in (full, one))
    for pair in zip(*batches, strict=True):
        assert_same(*pair)
    annpar.testing.assert_recall(full, QUERIES, filter=kept)


def test_a_large_batch_is_merged_in_parts(full, monkeypatch):
    queries = sample(600, seed=2)
    whole = full.search(queries)
    many = full.search(np.tile(queries, (55, 1)))  # which goes through the object store
    assert_same(annpar.Neighbors(*(each[-600:] for each in many)), whole)
    monkeypatch.setattr(searching, "_ANSWERS_AT_ONCE", 1)
    assert_same(full.search(queries), whole)
    queries[599, 0] = np.nan
    with pytest.raises(ValueError, match="row 599"):
        full.search(queries)


def test_neighbours_that_crowd_into_one_shard_are_all_found(full):
    crowded = full._layout.rows_by_shard(np.arange(12_000))[2]
    near = np.argsort(distances(VECTORS, QUERIES[0]))[:3000]
    for allowed in (
        crowded,
        crowded[:70],
        np.setdiff1d(range(12_000), np.setdiff1d(near, crowded)),
    ):
        for queries in (QUERIES, QUERIES[:1]):
            found = full.search(queries, 100, filter=allowed, exact=True).ids
            assert found.shape[1] == min(100, len(allowed))
            assert true_recall(np.searchsorted(allowed, found), VECTORS[allowed], queries) == 1
        single = full.search(QUERIES[0], 100, filter=allowed, exact=True).ids
        assert single.tolist() == found[0].tolist()


def test_tiny_dot_products_keep_their_order_and_ties_go_by_id():
    vectors = np.tile(1e-6 * VECTORS[:200], (2, 1))
    with ShardedIndex(24, "ip", shards=2) as index:
        index.add(vectors)
        pair, queries = (index, built(vectors, "ip")), 1e-6 * QUERIES
        assert_same(*(each.search(queries, exact=True) for each in pair))
        assert_same(*(each.within(queries[0], 1, exact=True) for each in pair))


def test_random_changes_agree_with_a_dict(empty):
    draw, stored = random.Random(0), {}
    for _ in range(60):
        ids = draw.sample([*range(-20, 60), -(2**63)], draw.randrange(12))
        vectors = VECTORS[draw.sample(range(1000), len(ids))]
        match draw.choice(["add", "upsert", "remove"]):
            case "add":
                ids = empty.add(vectors).tolist()
                assert not stored.keys() & ids
                stored |= zip(ids, vectors, strict=True)
            case "upsert":
                assert empty.upsert(vectors, ids).tolist() == ids
                stored |= zip(ids, vectors, strict=True)
            case "remove":
                assert empty.remove(ids * 2) == sum(stored.pop(id, None) is not None for id in ids)
        assert empty.ids().tolist() == sorted(stored)
    empty.compact(threads=1)
    empty.tune(QUERIES, threads=1)
    np.testing.assert_array_equal(empty.get(list(stored)), list(stored.values()))
    assert empty.get(min(stored)).shape == (24,)
    assert (min(stored) in empty, 10**9 in empty, "a" in empty) == (True, False, False)


def with_row(row, value):
    vectors = VECTORS[:50].copy()
    vectors[row] = value
    return vectors


@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.add(with_row(41, np.nan)),
        lambda index: index.upsert(with_row(49, 0), range(50)),
        lambda index: index.add(VECTORS[:50], [*range(100, 149), 7]),
        lambda index: index.upsert(VECTORS[:3], [100, 5, 100]),
        lambda index: index.add(VECTORS[:3, :5]),
        lambda index: index.add(VECTORS[:3], [1.5, 2, 3]),
        lambda index: index.add(VECTORS[:3], [100]),
        lambda index: index.get([3, 77]),
        lambda index: index.search(with_row(3, np.inf)),
        lambda index: index.search(QUERIES[:, :5]),
        lambda index: index.search(QUERIES, 0),
        lambda index: index.search(QUERIES, ef=5, recall=0.5),
        lambda index: index.search(QUERIES, filter=np.ones(20, bool)),
        lambda index: index.tune(QUERIES[:, :5]),
    ],
)
def test_refusals_are_those_of_one_index_and_change_no_shard(call, empty):
    empty.add(VECTORS[100:120], range(20))
    before = empty.stats()
    with pytest.raises((ValueError, TypeError, KeyError)) as wanted:
        call(built(VECTORS[100:120], "cosine"))
    with pytest.raises(wanted.type) as found:
        call(empty)
    assert (found.type, str(found.value)) == (wanted.type, str(wanted.value))
    assert empty.stats() == before


def test_a_batch_of_many_chunks(empty, monkeypatch):
    monkeypatch.setattr("annpar._inputs.rows.CHUNK_VALUES", 24 * 7)
    with pytest.raises(ValueError, match="row 41"):
        empty.add(with_row(41, np.nan))
    ids = empty.add(np.float64(VECTORS[:100]), progress=True)
    np.testing.assert_array_equal(empty.get(ids), VECTORS[:100])


def test_a_batch_that_fits_only_some_pools_is_taken_back():
    with ShardedIndex(24, shards=2, kind="ivf", pool_bytes=200_000) as index:
        places = index._layout.rows_by_shard(np.arange(24_000))
        index.train(VECTORS[:500])
        index.add(VECTORS[:300])
        ids = np.concatenate([places[0][:400], places[1][:11_000]])
        with pytest.raises(annpar.PoolFullError):
            index.upsert(VECTORS[-len(ids) :], ids)
        assert index.ids().tolist() == list(range(300))
        np.testing.assert_array_equal(index.get(range(300)), VECTORS[:300])
        assert index.add(VECTORS[0]).tolist() == [300]


def test_a_dataset_does_not_pass_through_the_caller(empty, monkeypatch):
    basis, sizes, get = VECTORS[:2], [], ray.get

    def embed(batch):
        return {"id": batch["id"] * 3, "vector": basis[0] + batch["id"][:, None] * basis[1]}

    def noting(*arguments, **options):
        sizes.append(len(ray.cloudpickle.dumps(found := get(*arguments, **options))))
        return found

    dataset = ray.data.range(4000, override_num_blocks=3).map_batches(embed).materialize()
    monkeypatch.setattr(ray, "get", noting)
    ids = empty.add(dataset)
    monkeypatch.undo()
    assert 8 * 4000 < sum(sizes) < 24 * 4000
    assert sorted(ids) == empty.ids().tolist() == list(range(0, 12_000, 3))
    np.testing.assert_array_equal(empty.get(ids), np.float32(embed({"id": ids // 3})["vector"]))


def test_datasets_in_other_forms_and_bad_ones(empty):
    def dataset(**columns):
        frame = pd.DataFrame(columns)
        return ray.data.from_pandas([frame[:20], frame[:0], frame[20:]])

    lists, keys = VECTORS[:50].tolist(), range(50)
    for columns, options, message in [
        ({"v": with_row(41, np.nan).tolist()}, {}, "row 41"),
        ({"v": lists, "id": [*range(49), 0]}, {}, "rows 0 and 49"),
        ({"v": [*lists[:49], None]}, {}, "has a null"),
        ({"v": [*lists[:49], [1]]}, {}, "ragged"),
        ({"v": lists, "key": keys}, {}, "name two"),
        ({"v": lists, "key": keys}, {"column": "v"}, "name two"),
        ({"v": lists}, {"ids": "key"}, "one of the columns"),
        ({"v": keys}, {}, "rows of shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            empty.add(dataset(**columns), **options)
        assert len(empty) == 0
    ids = empty.add(dataset(v=list(VECTORS[:50])))
    empty.upsert(dataset(v=lists[::-1], key=ids, text=["a"] * 50), "key", column="v")
    np.testing.assert_array_equal(empty.get(ids[::-1]), VECTORS[:50])


def test_automatic_ids_follow_the_rows_of_a_dataset(empty, tmp_path):
    vectors, last_done = VECTORS[:40], tmp_path / "done"

    def embed(batch):
        """The first block ends after the last."""
        rows = batch["id"]
        if 39 in rows:
            last_done.touch()
        if 0 in rows:
            deadline = time.monotonic() + 10
            while not last_done.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(0.3)
        return {"vector": vectors[rows]}

    dataset = ray.data.range(40, override_num_blocks=2).map_batches(embed)
    np.testing.assert_array_equal(empty.get(empty.add(dataset)), vectors)
    assert not dataset.context.execution_options.preserve_order


def test_threads_and_an_ingestor_share_it(empty):
    empty.add(VECTORS[:100], range(100))
    with annpar.Ingestor(empty) as feed, ThreadPoolExecutor(4) as pool:

        def work(row):
            feed.put(VECTORS[100 + row], 100 + row)
            return empty.search(VECTORS[row], 1, exact=True).ids[0]

        assert list(pool.map(work, range(100))) == list(range(100))
    assert len(empty) == 200


def test_a_copy_is_an_index_of_its_own(empty):
    [id] = empty.add(VECTORS[0])
    with annpar.Ingestor(empty, delay=3600) as feed:
        feed.put(VECTORS[1], -1)
        twin = copy.deepcopy(empty)
    with twin:
        assert twin.remove(-1) == empty.remove(-1) == 1
        assert twin.add(VECTORS[1]).tolist() == [id + 1]
        assert (len(twin), len(empty)) == (2, 1)
    with pytest.raises(ValueError, match="closed"):
        twin.search(VECTORS[0])
    assert "closed" in repr(twin)


def test_a_gpu_each(tmp_path):
    with ShardedIndex(24, shards=2, device="cuda", pool_bytes=10**7, streams=2) as index:
        index.add(VECTORS[:2000])
        assert [shard["device"] for shard in index.stats()["shards"]] == ["cuda:0"] * 2
        assert index.search(VECTORS[5], 1, probes=4).ids[0] == 5
        with pytest.raises(TimeoutError, match="num_gpus"):
            ShardedIndex(24, shards=1, device="cuda", start_timeout=0.5)
        index.save(tmp_path)
    with ShardedIndex.load(tmp_path, device="cpu") as index:
        assert index.stats()["shards"][0]["device"] == "cpu"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shards": 0}, ValueError, "1 to 4096"),
        ({"dim": None}, TypeError, "dim is None"),
        ({"metric": "dot"}, ValueError, "metric is 'dot'"),
        ({"kind": "graph", "device": "cuda"}, ValueError, "expected 'cpu'"),
        ({"device": "cuda:1"}, ValueError, "'cpu' or 'cuda'"),
        ({"lists": 5}, TypeError, "lists"),
        ({"actor_options": {"max_restarts": 1}}, ValueError, "max_restarts"),
    ],
)
def test_bad_settings(options, error, message):
    with pytest.raises(error, match=message):
        ShardedIndex(**{"dim": 24, "shards": 2} | options)


def test_the_examples_of_the_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = examples(ROOT / "docs" / "ray.md")
    assert "ShardedIndex" in code
    exec(code, {})


def test_the_benchmark_runs(tmp_path, capsys):
    with h5py.File(tmp_path / "tiny.hdf5", "w") as file:
        file.attrs["distance"] = "euclidean"
        file["train"], file["test"] = VECTORS[:1200], QUERIES[:10]
    sharding.judge(datasets.load(str(tmp_path / "tiny.hdf5")))
    assert "| 4 shards | 2 | " in capsys.readouterr().out
