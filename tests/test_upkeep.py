"""Upkeep beside small writes, and writes beside a save."""

import pickle
import threading

import numpy as np
import pytest
from helpers import VARIANTS, assert_same, check, sample, true_recall

import annpar
from annpar._native.save_order import SaveOrder

SIZE, ROWS = 1200, 12
QUERIES = sample(50, seed=9)


def drift(step):
    return sample(ROWS, seed=100 + step) + np.float32(step / 20)


def write_until(index, vectors, wanted):
    """Add drifting rows to an index and a list, until one of some upkeep is under way."""
    while index.stats()["upkeep"] not in wanted:
        assert len(vectors) < 1000
        vectors.append(drift(len(vectors)))
        index.add(vectors[-1])


def grown(variant):
    """An index whose longest kind of upkeep is under way, and its vectors in parts."""
    vectors = [sample(SIZE)]
    index = variant.built(vectors[0])
    write_until(index, vectors, ["calibration", "retraining"])
    return index, vectors


def test_pending_upkeep_shows_and_later_writes_publish_it(variant):
    index, vectors = grown(variant)
    before = index.stats()
    write_until(index, vectors, [None])
    stored, queries = np.concatenate(vectors), QUERIES + vectors[-1].mean()
    np.testing.assert_array_equal(index.get(index.ids()), stored)
    assert true_recall(index.search(queries).ids, stored, queries) >= 0.98
    if before["upkeep"] == "retraining":
        assert index.stats()["trainings"] == before["trainings"] + 1
    check(index)


def test_recall_holds_if_the_writes_stop_while_a_calibration_is_pending():
    random = np.random.default_rng(0)
    centres = 3 * random.normal(size=(50, 48))
    stored = list(centres[random.integers(50, size=20_000)] + random.normal(size=(20_000, 48)))
    index = VARIANTS["graph"].built(stored, "cosine")
    while index.stats()["upkeep"] != "calibration":
        stored.append(random.normal(size=48))
        index.add(stored[-1])
    stored.extend(random.normal(size=(1000, 48)))
    for vector in stored[-1000:]:
        index.add(vector)
    queries = random.normal(size=(100, 48))
    assert index.stats()["upkeep"] == "calibration"
    assert true_recall(index.search(queries).ids, stored, queries, "cosine") >= 0.98


@pytest.mark.parametrize("call", ["compact", "tune", "large add"])
def test_long_calls_leave_no_upkeep_pending(call):
    index, _ = grown(VARIANTS["flat"])
    calls = {
        "compact": index.compact,
        "tune": lambda: index.tune(QUERIES),
        "large add": lambda: index.add(sample(500, seed=3)),
    }
    calls[call]()
    assert index.stats()["upkeep"] is None
    check(index)


@pytest.mark.cpu_only
def test_the_same_writes_give_the_same_results(variant):
    (first, _), (second, _) = grown(variant), grown(variant)
    pickle.dumps(second)  # which gives its upkeep time to end
    for step in range(30):
        for index in (first, second):
            index.add(drift(step))
        assert_same(first.search(QUERIES), second.search(QUERIES))


def test_a_save_with_upkeep_pending_is_whole(variant, tmp_path):
    index, vectors = grown(variant)
    index.remove([0, 1])
    index.save(tmp_path / "index")
    loaded = annpar.load(tmp_path / "index")
    np.testing.assert_array_equal(loaded.get(loaded.ids()), np.concatenate(vectors)[2:])
    write_until(index, vectors, [None])
    check(index)
    assert vectors[0][0].tobytes() not in pickle.dumps(index)


@pytest.mark.cpu_only
def test_a_forked_child_does_the_pending_upkeep_itself(variant):
    variant.run("""
        import os
        from test_upkeep import grown, write_until
        index, vectors = grown(variant)
        child = os.fork()
        vectors.append(sample(1, seed=5))
        index.add(vectors[-1])
        assert index.stats()["upkeep"] is not None
        write_until(index, vectors, [None])
        np.testing.assert_array_equal(index.get(index.ids()), np.concatenate(vectors))
        check(index)
        assert child == 0 or os.waitpid(child, 0)[1] == 0
        """)


@pytest.mark.parametrize("last", ["index.close()", "pass"])
def test_close_and_exit_with_upkeep_under_way(ivf, last):
    done = ivf.run(f"from test_upkeep import grown\nindex, _ = grown(variant)\n{last}")
    assert done.stderr == ""


def test_writes_go_on_while_a_save_runs_and_the_newer_save_stays(tmp_path, monkeypatch):
    index, path = VARIANTS["graph"].built(sample(SIZE)), tmp_path / "index"
    has_written, may_rename, rename = threading.Event(), threading.Event(), SaveOrder.rename

    def late_rename(order, ticket, draft, target):
        if ticket == 0:
            has_written.set()
            may_rename.wait(60)
        rename(order, ticket, draft, target)

    monkeypatch.setattr(SaveOrder, "rename", late_rename)
    older = threading.Thread(target=index.save, args=[path])
    older.start()
    assert has_written.wait(60)
    index.remove([0])
    index.save(path)
    assert older.is_alive()
    may_rename.set()
    older.join()
    assert len(annpar.load(path)) == SIZE - 1
    assert list(tmp_path.iterdir()) == [path]


def test_saves_beside_an_ingestor_hold_whole_batches(variant):
    """Each batch moves one vector to a new id."""
    index, vector = variant.built(sample(SIZE)), sample(1, seed=2)[0]
    done = threading.Event()

    def move():
        with annpar.Ingestor(index, delay=60) as feed:
            id = SIZE - 1
            while not done.is_set():
                feed.put(vector, id + 1)
                feed.remove(id)
                feed.flush()
                id += 1

    mover = threading.Thread(target=move)
    mover.start()
    try:
        sizes = {len(pickle.loads(pickle.dumps(index))) for _ in range(8)}
    finally:
        done.set()
        mover.join()
    assert sizes <= {SIZE, SIZE + 1}
