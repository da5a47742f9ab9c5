"""Killed actors and nodes, Ctrl-C, and saves that go wrong."""

import json
import os
import pickle
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import ray
from helpers import ROOT, assert_same, run, sample

import annpar
from annpar._ray import folder
from annpar._ray.shard import Batch, Shard
from annpar.kafka import consume
from annpar.ray import ShardedIndex, ShardLostError
from bench import kafka_broker

VECTORS, QUERIES = sample(4000), sample(20, seed=1)
SLOW = sample(30_000, 24, seed=2, freedom=24)


def pid_of(index, shard):
    return index.stats()["shards"][shard]["pid"]


def kill(index, shard):
    os.kill(pid_of(index, shard), signal.SIGKILL)


def once_writing(index, action):
    """Act on another thread once shard 0 has linked some rows of the next write."""
    actor, number = index._actors.usable()[0], index._actors._writes + 1

    def watch():
        while not ray.get(actor.rows_done.remote(number)):
            time.sleep(0.005)
        action()

    threading.Thread(target=watch, daemon=True).start()


@pytest.fixture
def saved(tmp_path):
    with ShardedIndex(24, shards=2) as index:
        index.add(VECTORS)
        index.save(tmp_path)
        yield index


def test_a_shard_is_restored_unless_it_had_been_written_to(saved, tmp_path):
    before, places = saved.search(QUERIES), saved._layout.rows_by_shard(np.arange(4000))
    saved.remove([10**9])
    saved.upsert(VECTORS[places[1][0]] + 1000, places[1][0])
    kill(saved, 0)
    assert_same(saved.search(QUERIES), before)
    assert len(saved) == 4000

    kill(saved, 1)
    for call in (
        lambda: saved.search(QUERIES),
        lambda: saved.get(places[0][0]),
        lambda: saved.add(VECTORS),
        lambda: saved.save(tmp_path),
        lambda: len(saved),
    ):
        with pytest.raises(ShardLostError, match=r"shard 1 .* written to since the last save"):
            call()
    with ShardedIndex.load(tmp_path, mmap=True) as loaded:
        np.testing.assert_array_equal(loaded.get(range(4000)), VECTORS)
        assert_same(loaded.search(QUERIES), before)

        shutil.move(moved := next(tmp_path.glob("*/0.annpar")), tmp_path / "away")
        kill(loaded, 0)
        with pytest.raises(ShardLostError, match=r"not restored .*No such file"):
            len(loaded)
        shutil.move(tmp_path / "away", moved)
        assert loaded.add(VECTORS[0]).tolist() == [4000]

        loaded.remove(5)
        loaded.save(tmp_path)
    [save] = tmp_path.glob("annpar-save-*")  # the mapped one had the removed vector
    assert sum(len(annpar.load(file)) for file in save.iterdir()) == 4000


def test_an_add_outlives_the_death_of_a_saved_shard(saved):
    pid = pid_of(saved, 0)
    once_writing(saved, lambda: os.kill(pid, signal.SIGKILL))
    ids = saved.add(SLOW)
    assert pid_of(saved, 0) != pid
    assert saved.ids().tolist() == list(range(34_000))
    np.testing.assert_array_equal(saved.get(ids), SLOW)


def test_kills_during_adds_and_searches_give_all_or_an_error(saved, tmp_path):
    index, draw = saved, random.Random(0)
    for turn in range(4):
        size = safe = len(index)
        stop, pid = threading.Event(), pid_of(index, turn % 2)

        def write(index=index, stop=stop):
            nonlocal size, safe
            while not stop.is_set():
                size += len(index.add(sample(20, seed=size)))
                if turn % 2:  # noqa: B023
                    index.save(tmp_path)
                    safe = size
                    time.sleep(0.1)

        def search(index=index, stop=stop):
            while not stop.is_set():
                known, found = size, index.search(QUERIES[0], 10**6, exact=True).ids  # noqa: B023
                assert np.sort(found)[:known].tolist() == list(range(known))

        with ThreadPoolExecutor(2) as pool:
            running = [pool.submit(write), pool.submit(search)]
            time.sleep(draw.uniform(0.1, 0.4))
            os.kill(pid, signal.SIGKILL)
            time.sleep(0.2)
            stop.set()
        errors = [each.exception() for each in running]
        assert all(error is None or isinstance(error, ShardLostError) for error in errors), errors
        try:
            assert index.ids().tolist() == list(range(size))
            index.save(tmp_path)
        except ShardLostError:
            index.close()
            index = ShardedIndex.load(tmp_path)
            assert index.ids().tolist() == list(range(safe))
    index.close()


def test_a_lost_node_is_waited_for_once_by_all_threads(cluster, tmp_path):
    own = {"num_cpus": 1, "object_store_memory": 100_000_000, "resources": {"own": 1}}
    node = cluster.add_node(**own)
    with ShardedIndex(24, shards=1, actor_options={"resources": {"own": 1}}) as index:
        index.add(VECTORS)
        index.save(tmp_path)
        pid = pid_of(index, 0)
        os.kill(pid, signal.SIGSTOP)  # a machine that is lost says nothing
        cluster.remove_node(node, allow_graceful=False)
        patient, attempts, start = index._actors.placement, [], index._actors._started
        index._actors.placement = replace(patient, start_timeout=1)
        index._actors._started = lambda origins: attempts.append(origins) or start(origins)
        with ThreadPoolExecutor(8) as pool:
            errors = [pool.submit(len, index) for _ in range(8)]
        for each in errors:
            assert "within start_timeout" in str(each.exception())
        assert len(attempts) == 1
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        index._actors.placement = patient
        node = cluster.add_node(**own)
        assert len(index) == 4000
    cluster.remove_node(node)


def test_closing_gives_searches_an_answer_or_a_clean_error(saved):
    wanted = saved.search(QUERIES, 1000)

    def search():
        while True:
            assert_same(saved.search(QUERIES, 1000), wanted)

    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(search) for _ in range(3)]
        time.sleep(0.1)
        saved.close()
    assert {repr(each.exception()) for each in running} == {"ValueError('the index is closed')"}


def test_a_save_at_exit_has_what_an_ingestor_has_accepted(cluster, tmp_path):
    run(f"""
        import atexit, ray, annpar.ray
        ray.init({cluster.address!r})
        index = annpar.ray.ShardedIndex(2, shards=1)
        atexit.register(index.save, {str(tmp_path)!r})
        (feed := annpar.Ingestor(index, delay=1000)).put([1, 2], 7)
        """)
    assert 7 in annpar.load(*tmp_path.glob("*/0.annpar"))


def test_a_signal_handler_may_save_during_a_write(saved, tmp_path):
    before = signal.signal(signal.SIGUSR1, lambda *_: saved.save(tmp_path / "handler"))
    try:
        with annpar.Ingestor(saved, delay=3600) as feed:
            feed.put(VECTORS[0], -1)
            once_writing(saved, lambda: os.kill(os.getpid(), signal.SIGUSR1))
            saved.add(SLOW[:15_000], range(4000, 19_000))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert saved.ids().tolist() == list(range(-1, 19_000))
    shards = [annpar.load(file) for file in tmp_path.glob("handler/*/*.annpar")]
    assert sorted(id for shard in shards for id in shard.ids()) == list(range(-1, 4000))


def test_ctrl_c_takes_an_upsert_back(saved):
    once_writing(saved, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        saved.upsert(SLOW, range(30_000))
    assert len(saved) == 4000
    np.testing.assert_array_equal(saved.get(range(4000)), VECTORS)


def test_a_shard_takes_repeated_and_late_calls():
    shard, ids = Shard(), np.arange(10)
    shard.open(annpar.Index, 1, cpus=0)
    for _ in range(2):
        assert shard.write(1, Batch("add", ids, VECTORS[:10])) == 10
        shard.open(annpar.Index, 1, cpus=0)
    shard.settled(1)
    shard.withdraw(2)
    assert shard.write(2, Batch("remove", ids)) == 0
    assert [shard.write(3, Batch("remove", ids[:4])) for _ in range(2)] == [4, 4]
    shard.withdraw(3)
    shard.withdraw(3)
    np.testing.assert_array_equal(shard.call("get", ids), VECTORS[:10])


@pytest.mark.filterwarnings("ignore:annpar's pool")
def test_an_upsert_is_taken_back_in_a_pool_with_no_room_for_both():
    shard, ids = Shard(), np.arange(1000)
    shard.open(lambda: annpar.IVFIndex(pool_bytes=300_000, lists=4), 1, cpus=0)
    shard.write(1, Batch("add", ids, VECTORS[:1000]))
    shard.write(2, Batch("upsert", ids, VECTORS[1000:2000]))
    with pytest.raises(annpar.PoolFullError):
        any(shard.call("add", SLOW[n : n + 100]) is None for n in range(0, 30_000, 100))
    size = shard.call("__len__")
    shard.withdraw(2)
    assert shard.call("__len__") == size
    np.testing.assert_array_equal(shard.call("get", ids), VECTORS[:1000])


def test_a_folder_holds_one_whole_save(saved, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    (tmp_path / "notes").write_text("the user's")
    before = contents()
    saved.remove(range(100))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: os.write(-1, b"") if len(contents()) > 6 else None)
        with pytest.raises(OSError, match="Bad file descriptor"):
            saved.save(tmp_path)
    assert contents() == before

    (tmp_path / f"annpar-save-{'0' * 16}").mkdir()  # as a killed save leaves
    saved.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    assert (tmp_path / "notes").exists()

    manifest, shard = tmp_path / folder.MANIFEST, next(tmp_path.glob("*/1.annpar"))
    good = manifest.read_text()
    for text, message in [
        ("", "damaged"),
        ("[]", "damaged"),
        (good[:-20], "damaged"),
        (good.replace("3999", "3989"), "damaged"),
        (json.dumps(json.loads(good) | {"format": 2}), "upgrade annpar"),
    ]:
        manifest.write_text(text)
        with pytest.raises(annpar.CorruptIndexError, match=message):
            ShardedIndex.load(tmp_path)
    manifest.write_text(good)
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(annpar.CorruptIndexError, match=r"1\.annpar"):
        ShardedIndex.load(tmp_path)
    with pytest.raises(IsADirectoryError, match=r"ShardedIndex\.load"):
        annpar.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        ShardedIndex.load(tmp_path / "missing")


def test_a_folder_of_format_1_opens():
    with ShardedIndex.load(ROOT / "tests" / "data" / "sharded-1") as index:
        assert index.get(range(-3, 17)).tolist() == [[id, 1] for id in range(-3, 17)]
        assert index.add([0, 0]).tolist() == [17]


def test_a_pickle_of_version_0_1_0_opens():
    with pickle.loads((ROOT / "tests" / "data" / "sharded-1.pickle").read_bytes()) as index:
        assert index.get(range(6)).tolist() == np.arange(24).reshape(6, 4).tolist()
        assert index.add([0, 0, 0, 0]).tolist() == [6]


def test_kafka_feeds_it_and_resumes_after_a_loss(tmp_path):
    def send(ids):
        for id in ids:
            producer.produce("vectors", VECTORS[id].tobytes(), str(id))
        producer.flush()

    path = tmp_path / "index"
    with kafka_broker.running(tmp_path) as broker, ShardedIndex(24, shards=2) as index:
        broker.create("vectors", 2)
        producer = broker.producer()
        send(range(100))
        with consume(index, "vectors", broker.config, checkpoint=path) as consumer:
            consumer.catch_up(60)
        consumer = consume(index, "vectors", broker.config, checkpoint=path)
        send(range(100, 200))
        consumer.catch_up(60)
        kill(index, 0)
        send(range(200, 300))
        with pytest.raises(ShardLostError):
            consumer.join()
        with ShardedIndex.load(path) as loaded, consume(loaded, "vectors", broker.config) as again:
            assert sum(again.offsets().values()) >= 100
            again.catch_up(60)
            np.testing.assert_array_equal(loaded.get(range(300)), VECTORS[:300])
