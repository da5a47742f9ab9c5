"""A Retriever's folder: reopening, kills, damage, and processes that share it."""

import fcntl
import itertools
import os
import random
import resource
import shutil
import signal
import sqlite3
import tempfile
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, run
from texts import AWKWARD, FORK, Model, contents, in_children, names, without_write_access

import annpar
from annpar._rag import replica, tables


@pytest.fixture
def many_snapshots(monkeypatch):
    monkeypatch.setattr(replica, "_LEAST_BACKLOG", 30)


def filled(folder, count=1200):
    retriever = annpar.Retriever(Model(), folder)
    retriever.add(names(count), ids=names(count))
    return retriever


def test_reopening_embeds_only_the_probe(tmp_path):
    with filled(tmp_path) as first:
        first.add(AWKWARD, [{"k": text} for text in AWKWARD], AWKWARD)
        first.remove("text 3")
        expected = contents(first)
    second = annpar.Retriever(model := Model(), os.fsencode(tmp_path))
    second.add(["text 5", "nul"], ids=["again", "nul"])
    assert len(model.take()) == 1
    assert contents(second) == expected | {"again": ("text 5", {}), "nul": ("nul", {})}


def test_a_folder_of_format_1_opens(tmp_path):
    shutil.copytree(ROOT / "tests" / "data" / "retriever-1", tmp_path / "copy")
    retriever = annpar.Retriever(model := Model(), tmp_path / "copy")
    expected = {text: (text, {"k": text, "n": row}) for row, text in enumerate(AWKWARD)}
    assert contents(retriever) == {id: row for id, row in expected.items() if id != "7"}
    assert retriever.ids(where={"n": {"$gt": 2.5, "$lt": 5}, "k": {"$ne": "a_b"}}) == ["100%"]
    model.take()
    retriever.add(["nul", "1e3"])
    assert model.take() == []
    assert retriever.search("007")[0].score == pytest.approx(1)


@pytest.mark.parametrize(
    ("other", "message"), [(Model(seed=1), "cosine of"), (Model(8), "gives 8")]
)
def test_another_model_is_refused(tmp_path, other, message):
    filled(tmp_path, 5).close()
    with pytest.raises(ValueError, match=f"another embedding model.*{message}"):
        annpar.Retriever(other, tmp_path)
    rounded = annpar.Retriever(lambda texts: np.float16(3 * Model()(texts)), tmp_path)
    assert len(contents(rounded)) == 5


@pytest.mark.suite("frameworks")
def test_word_counts_of_another_vocabulary_are_refused(tmp_path):
    from sklearn.feature_extraction.text import CountVectorizer

    def counts(*words):
        return lambda texts: CountVectorizer(vocabulary=words).transform(texts).toarray()

    with annpar.Retriever(counts("soup", "cake"), tmp_path) as retriever:
        retriever.add("soup")
    with pytest.raises(ValueError, match="another embedding model"):
        annpar.Retriever(counts("cake", "soup"), tmp_path)
    assert len(annpar.Retriever(counts("soup", "cake"), tmp_path)) == 1


@pytest.mark.parametrize("other", [Model(seed=1), Model(8)])
@pytest.mark.parametrize("was_filled", [False, True])
def test_an_empty_folder_goes_to_the_model_that_fills_it(tmp_path, other, was_filled):
    def fails_late(texts):
        if "text 3" in texts:
            raise ConnectionError
        return Model()(texts)

    first = annpar.Retriever(fails_late, tmp_path, batch_size=2)
    if was_filled:
        first.remove(first.add("gone"))
    with pytest.raises(ConnectionError):
        first.add(names(4))  # leaves two vectors of the first model
    second = annpar.Retriever(other, tmp_path)
    assert second.search("query") == first.search("query") == []
    second.add(names(4))
    for hit in annpar.Retriever(other, tmp_path).search("query"):
        assert hit.score == pytest.approx(other.score("query", hit.text), abs=1e-6)
    for call in (first.search, first.add):
        with pytest.raises(ValueError, match="another embedding model"):
            call("text 1")
    assert len(contents(second)) == 4


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    for path in (None, tmp_path / "store"):
        with pytest.raises(annpar.Error, match=r"SQLite 3\.7\.17.*3\.16\.0 or later"):
            annpar.Retriever(Model(), path)
    assert not any(tmp_path.iterdir())


def test_no_commit_can_overlap_a_checkpoint(tmp_path, monkeypatch):
    """SQLite's WAL-reset bug needs both at once. A commit's statement includes its checkpoint."""
    changes = []

    def is_locked():
        folder = os.open(tmp_path, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(folder)
        return False

    class Cursor(sqlite3.Cursor):
        def execute(self, sql, *parameters):
            log = tmp_path / "passages.sqlite-wal"
            before = log.stat().st_size if log.exists() else 0
            super().execute(sql, *parameters)
            if log.exists() and log.stat().st_size != before:
                changes.append((sql, is_locked()))
            return self

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))
    with filled(tmp_path, 300) as retriever:
        retriever.remove("text 1")
        assert not is_locked()
    assert set(changes) == {
        ("COMMIT", True),
        ("VACUUM", True),
        ("PRAGMA wal_checkpoint(TRUNCATE)", True),
    }


def test_a_small_write_leaves_the_index_file_alone(tmp_path):
    retriever = filled(tmp_path)
    [snapshot] = tmp_path.glob("*.annpar")
    before = snapshot.stat()
    retriever.add("one more")
    retriever.remove("text 1")
    retriever.add(names(1200)[2:], ids=names(1200)[2:])
    assert len(annpar.Retriever(Model(), tmp_path)) == 1200
    assert list(tmp_path.glob("*.annpar")) == [snapshot]
    assert snapshot.stat().st_mtime_ns == before.st_mtime_ns


def test_replacing_everything_keeps_the_folder_level(tmp_path):
    sizes = []
    for version in range(4):
        with annpar.Retriever(Model(64), tmp_path) as retriever:
            retriever.add(names(1100, version), [{"v": version}] * 1100, names(1100))
        sizes.append(sum(file.stat().st_size for file in tmp_path.iterdir()))
    assert max(sizes) < 1.3 * sizes[0]


def step(number):
    """The arguments of a write: ids, and their text, or None to remove them."""
    chance = random.Random(number)
    ids = chance.sample(names(200, "id"), chance.choice([1, 1, 3, 40]))
    return ids, None if chance.random() < 0.25 else f"step {number}"


def after(expected, number):
    ids, text = step(number)
    kept = {id: row for id, row in expected.items() if id not in ids}
    return kept | {id: (f"{text} {id}", {"step": number}) for id in ids if text}


@pytest.mark.usefixtures("many_snapshots")
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.suite("slow")
def test_what_has_returned_survives_being_stopped(tmp_path, stop):
    """After Ctrl-C, the same object must also agree with the folder."""
    chance, expected, done = random.Random(0), {}, 0

    def write(acknowledge):
        retriever = annpar.Retriever(Model(), tmp_path)
        try:
            for number in itertools.count(done):
                os.write(acknowledge, b".")
                ids, text = step(number)
                if text:
                    retriever.add(
                        [f"{text} {id}" for id in ids], [{"step": number}] * len(ids), ids
                    )
                else:
                    retriever.remove(ids)
        except KeyboardInterrupt:
            assert contents(retriever) == contents(annpar.Retriever(Model(), tmp_path))

    for _ in range(50 if stop == signal.SIGKILL else 25):
        listen, acknowledge = os.pipe()
        (child := FORK.Process(target=write, args=[acknowledge], daemon=True)).start()
        os.close(acknowledge)
        with open(listen, "rb") as pipe:
            assert pipe.read(1)
            time.sleep(chance.uniform(0, 0.06))
            os.kill(child.pid, stop)
            child.join(30)
            assert child.exitcode == (-stop if stop == signal.SIGKILL else 0)
            for _ in pipe.read():
                expected, done = after(expected, done), done + 1
        with annpar.Retriever(Model(), tmp_path) as reopened:
            assert contents(reopened) in (expected, after(expected, done))
    assert done > 25
    filled(tmp_path).close()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.usefixtures("many_snapshots")
@pytest.mark.parametrize("inherits", [True, False])
def test_processes_see_each_others_writes(tmp_path, inherits):
    parent = annpar.Retriever(Model(), tmp_path) if inherits else None
    returned = FORK.Array("i", 3)

    def work(own):
        retriever = parent if inherits else annpar.Retriever(Model(), tmp_path)
        for number in range(40):
            retriever.add([f"{own} {number}", "latest"], [{"by": own}, None], [None, f"of {own}"])
            returned[own] = number + 1
            for other, count in enumerate(returned[:]):
                assert len(retriever.search("query", 100, {"by": other})) >= count

    in_children(*(lambda own=own: work(own) for own in range(3)))
    assert len(contents(parent if inherits else annpar.Retriever(Model(), tmp_path))) == 123


@pytest.mark.parametrize("has_folder", [True, False])
def test_a_fork_beside_a_writing_thread(tmp_path, has_folder):
    retriever, done = filled(tmp_path if has_folder else None, 50), threading.Event()

    def write():
        while not done.is_set():
            retriever.add(str(time.time()), ids="text 0")

    def child():
        retriever.add("from a child", ids="child")
        assert retriever.search("from a child")[0].id == "child"

    (thread := threading.Thread(target=write)).start()
    try:
        for _ in range(10):
            in_children(child)
    finally:
        done.set()
        thread.join()
    assert len(contents(retriever)) == 50 + has_folder


def test_a_waiting_write_holds_up_neither_searches_nor_ctrl_c(tmp_path):
    retriever = filled(tmp_path, 5)
    with closing(sqlite3.connect(tmp_path / "passages.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        (thread := threading.Thread(target=retriever.add, args=["late"])).start()
        run(f"""
            import os, threading, texts
            retriever = annpar.Retriever(texts.Model(), {str(tmp_path)!r})
            try:
                threading.Timer(0.1, os.kill, [os.getpid(), 2]).start()
                retriever.add("never")
            except KeyboardInterrupt:
                assert len(retriever) == 5
            else:
                sys.exit(1)
            """)
        assert len(retriever.search("query", 10)) == 5
    thread.join()
    assert len(retriever) == 6


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 5000)])
def test_a_lost_index_is_made_again_from_the_database(tmp_path, damage):
    filled(tmp_path).close()
    damage(*tmp_path.glob("*.annpar"))
    retriever = annpar.Retriever(model := Model(), tmp_path)
    assert len(model.take()) == 1
    assert retriever.search("text 7")[0].id == "text 7"
    assert len(annpar.load(*tmp_path.glob("*.annpar"))) == len(contents(retriever)) == 1200


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 3", "newer annpar"), ("PRAGMA application_id = 0", "another program")],
)
def test_a_database_that_is_not_ours_is_left_alone(tmp_path, change, message):
    filled(tmp_path, 5).close()
    with closing(sqlite3.connect(file := tmp_path / "passages.sqlite")) as db:
        db.execute(change)
    before = file.read_bytes()
    with pytest.raises(annpar.CorruptIndexError, match=message):
        annpar.Retriever(Model(), tmp_path)
    assert file.read_bytes() == before
    for damaged in (before[:20_000], b"not a database" * 100):
        file.write_bytes(damaged)
        with pytest.raises(annpar.CorruptIndexError):
            annpar.Retriever(Model(), tmp_path)
    with pytest.raises(NotADirectoryError, match="expected a folder"):
        annpar.Retriever(Model(), file)


@pytest.mark.parametrize("limit", [100_000, 600_000])
def test_a_full_disk_changes_nothing(tmp_path, limit):
    filled(tmp_path, 5).close()

    def fill():
        retriever = annpar.Retriever(Model(), tmp_path, batch_size=5000)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        with pytest.raises(OSError, match=tmp_path.name):
            retriever.add([text * 100 for text in names(1500)])
        assert len(contents(retriever)) == 5
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        retriever.add("fits")

    in_children(fill)
    assert len(contents(annpar.Retriever(Model(), tmp_path))) == 6


def test_a_read_only_folder_can_be_searched():
    def search():
        retriever = annpar.Retriever(Model(), folder)
        assert retriever.search("text 7")[0].id == "text 7"
        with pytest.raises(OSError, match="readonly"):
            retriever.add("more")
        retriever.close()

    with tempfile.TemporaryDirectory() as folder:
        filled(folder).close()
        without_write_access(folder, search)


def test_a_relative_path_outlasts_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    retriever = annpar.Retriever(Model(), "deep/store")
    monkeypatch.chdir("deep")
    retriever.add(names(1100))
    assert len(list((tmp_path / "deep" / "store").glob("*.annpar"))) == 1


def test_an_interrupted_read_does_not_hide_later_writes(tmp_path, monkeypatch):
    def half_read(db):
        rows = db.execute("SELECT number FROM passages")
        raise KeyboardInterrupt(next(rows), rows)  # as a notebook keeps the traceback

    retriever = filled(tmp_path, 50)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:  # noqa: PT012
        patch.setattr(tables, "all_numbers", half_read)
        retriever.ids()
    annpar.Retriever(Model(), tmp_path).remove("text 7")
    assert "text 7" not in contents(retriever)
    assert kept.value


def test_a_signal_handler_may_close_it_within_a_write(tmp_path, monkeypatch):
    def fields(metadata):
        retriever.close()
        yield from ()

    def child():
        monkeypatch.setattr(tables.passages, "fields", fields)
        with pytest.raises(ValueError, match="closed"):
            retriever.add(names(5, "more"))

    retriever = filled(tmp_path, 5)
    in_children(child)
    assert len(contents(retriever)) in (5, 10)


def test_ctrl_c_while_a_fork_waits_leaves_the_child_working(tmp_path):
    run(f"""
        import os, signal, threading, time, texts
        retriever, inside = annpar.Retriever(texts.Model(), {str(tmp_path)!r}), threading.Event()
        def slow(db):
            inside.set()
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)
        threading.Thread(target=retriever._collection.read, args=[slow]).start()
        inside.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(len(retriever))
        assert os.wait()[1] == 0
        """)


def test_a_deleted_or_replaced_folder_is_an_error(tmp_path):
    retriever = filled(tmp_path / "store", 5)
    shutil.rmtree(tmp_path / "store")
    with pytest.raises(FileNotFoundError):
        retriever.add("lost")
    filled(tmp_path / "store", 2).close()
    with pytest.raises(OSError, match="has been replaced"):
        retriever.search("stale")
