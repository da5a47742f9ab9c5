"""`Ingestor`."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import check, run, sample

import annpar

VECTORS = sample(3000)
NEVER = 3600


class Gated(annpar.IVFIndex):
    """Records its batches, and takes them only while its gate is open."""

    def __init__(self):
        super().__init__()
        self.batches, self.gate, self.failure = [], threading.Event(), None
        self.gate.set()

    def upsert(self, vectors, ids, **options):
        self.gate.wait()
        if self.failure:
            raise self.failure
        super().upsert(vectors, ids, **options)
        self.batches.append(len(ids))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_threads_put_and_remove_in_order(variant):
    index = variant.new(ef_construction=20)

    def work(seed):
        random, model = np.random.default_rng(seed), {}
        for turn in range(700):
            id = seed * 1000 + int(random.integers(150))
            if random.random() < 0.3:
                feed.remove(id)
                model.pop(id, None)
            else:
                model[id] = VECTORS[random.integers(3000)]
                feed.put(model[id], id)
            if turn % 300 == 0:
                feed.flush()
                assert (id in index) == (id in model)
        return model

    with annpar.Ingestor(index, capacity=200) as feed, ThreadPoolExecutor() as pool:
        model = {id: vector for each in pool.map(work, range(4)) for id, vector in each.items()}
    check(index)
    assert index.ids().tolist() == sorted(model)
    np.testing.assert_array_equal(index.get(list(model)), list(model.values()))


def test_batches_go_at_multiples_of_128_or_after_the_delay():
    index = Gated()
    with annpar.Ingestor(index, delay=NEVER) as feed:
        index.gate.clear()
        for id in range(1500):
            feed.put(VECTORS[id], id)
        index.gate.set()
        wait_until(lambda: len(feed.pending()) == 1500 % 128)
        assert {size % 128 for size in index.batches} == {0}
        assert max(index.batches) <= 1024
    assert len(index) == 1500
    with annpar.Ingestor(index, delay=0.01) as feed:
        feed.put(VECTORS[0], -1)
        wait_until(lambda: -1 in index)


def test_put_copies_the_vector():
    index, vector = annpar.Index(), VECTORS[0].copy()
    with annpar.Ingestor(index, delay=NEVER) as feed:
        feed.put(vector, np.int32(7))
        vector[:] = 0
    np.testing.assert_array_equal(index.get(7), VECTORS[0])


def test_a_full_queue_holds_producers_back():
    index = Gated()
    index.gate.clear()
    with annpar.Ingestor(index, capacity=3, delay=NEVER) as feed, ThreadPoolExecutor() as pool:
        for id in range(3):
            feed.put(VECTORS[id], id)
        with pytest.raises(annpar.BusyError, match="full"):
            feed.put(VECTORS[9], 9, timeout=0.01)
        waiting = pool.submit(feed.put, VECTORS[3], 3)
        time.sleep(0.02)
        assert not waiting.done()
        index.gate.set()
    assert index.ids().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("vector", "id", "kind", "cause"),
    [
        (VECTORS[0] * np.nan, 1, ValueError, "NaN"),
        (VECTORS[0] * 1e19, 1, ValueError, "overflow"),
        (VECTORS[0] * 0, 1, ValueError, "zero length"),
        (VECTORS[0, :5], 1, ValueError, "5 dimensions; expected 24"),
        (VECTORS[:2], 1, ValueError, "2 rows"),
        ("text", 1, TypeError, "str"),
        (VECTORS[0], 1.5, ValueError, "whole number"),
        (VECTORS[0], None, TypeError, "id is None"),
        (VECTORS[0], [1, 2], ValueError, "one id"),
    ],
)
def test_a_bad_vector_is_refused_at_put(vector, id, kind, cause):
    index = annpar.IVFIndex(metric="cosine")
    with annpar.Ingestor(index, delay=NEVER) as feed:
        feed.put(VECTORS[0], 0)
        with pytest.raises(kind, match=cause):
            feed.put(vector, id)
    assert index.ids().tolist() == [0]


def test_a_later_failure_is_raised_and_drops_nothing():
    index = Gated()
    index.failure = annpar.PoolFullError("full")
    feed = annpar.Ingestor(index, capacity=2, delay=0)
    with pytest.raises(annpar.PoolFullError):  # even to a producer that waits for room
        list(map(feed.put, VECTORS, range(3000)))
    kept = [id for id, _ in feed.pending()]
    assert kept in ([0], [0, 1])
    for call in (feed.flush, lambda: feed.remove(0), feed.close):
        with pytest.raises(annpar.PoolFullError):
            call()
    index.failure = None
    feed.close()
    assert (index.ids().tolist(), feed.pending()) == (kept, [])
    with pytest.raises(ValueError, match="closed"):
        feed.put(VECTORS[0], 0)


def test_a_dropped_ingestor_flushes_and_ends_its_thread():
    index, threads = annpar.Index(), threading.active_count()
    with index._handle.writing:  # where a collection may happen, and must not wait
        annpar.Ingestor(index, delay=NEVER).put(VECTORS[0], 5)
        gc.collect()
    wait_until(lambda: 5 in index)
    wait_until(lambda: threading.active_count() <= threads)


def test_exit_flushes_or_says_why_not():
    code = """
        class Telling(annpar.IVFIndex):
            def upsert(self, *arguments, **options):
                print(super().upsert(*arguments, **options))
        closed = annpar.Index()
        feeds = [annpar.Ingestor(each, delay=3600) for each in (Telling(), closed)]
        for feed in feeds:
            feed.put([1, 2], 7)
        closed.close()
        """
    done = run(code)
    assert done.stdout == "[7]\n"
    assert "lost 1 changes at exit: ValueError('the index is closed')" in done.stderr


def test_a_forked_child_needs_its_own():
    run("""
        import os
        index = annpar.Index()
        feed = annpar.Ingestor(index)
        if os.fork() == 0:
            try:
                feed.put([1, 2], 0)
            except annpar.Error:
                with annpar.Ingestor(index) as own:
                    own.put([1, 2], 0)
            os._exit(len(index))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
        """)
