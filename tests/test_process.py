"""Life in a Python process: threads, signals, memory limits and the terminal."""

import os
import pty
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import built, check, run, sample, script

import annpar


def test_import_loads_neither_the_library_nor_extras():
    run("""
        assert "libannpar" not in open("/proc/self/maps").read()
        assert not {"tqdm", "pandas", "scipy", "pytest", "h5py"} & set(sys.modules)
        assert not {"sklearn", "langchain_core", "llama_index"} & set(sys.modules)
        assert not {"ray", "confluent_kafka"} & set(sys.modules)
        """)


def test_the_simd_level_can_be_capped():
    code = """
        try:
            print(annpar.Index().stats()["simd"])
        except ValueError as error:
            print(error)
        """
    assert run(code, env={**os.environ, "ANNPAR_SIMD": "portable"}).stdout == "portable\n"
    assert "ANNPAR_SIMD" in run(code, env={**os.environ, "ANNPAR_SIMD": "sse"}).stdout


def test_threads_are_cut_to_the_affinity():
    run("""
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        index = built(sample(3000))
        assert index.stats()["cpus"] == 1
        assert index.search(sample(1)[0], threads=32, ef=2000).ids[0] >= 0
        """)


def test_an_idle_process_sleeps_and_keeps_its_affinity():
    run("""
        import os, time
        index = built(sample(6000, 256), ef_construction=20)
        for query in sample(50, 256):
            index.search(query, threads=32, ef=2000)
            time.sleep(0.002)
        time.sleep(0.2)
        start = time.process_time()
        time.sleep(1)
        assert time.process_time() - start < 0.05
        for thread in os.listdir("/proc/self/task"):
            assert os.sched_getaffinity(int(thread)) == os.sched_getaffinity(0)
        """)


def test_python_threads_add_and_search_at_once(variant):
    vectors, index = sample(4000, 128), variant.new(ef_construction=40)

    def work(ids):
        for part in np.array_split(ids, [1, 2, 50, 700]):
            index.add(vectors[part], part)
            for id in part[:20]:
                found = index.search(vectors[id], 5, threads=32, **variant.effort(1000))
                assert (found.ids[0], found.distances[0]) == (id, 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.arange(4000).reshape(4, -1)))
    np.testing.assert_array_equal(index.get(index.ids()), vectors)
    check(index)


LONG_CALLS = {
    "add": "index.add(vectors)",
    "endless add": "index.add(noise)",
    "small add": "index.add(vectors[:500])",
    "upsert": "index.upsert(vectors, range(3000))",
    "remove": "index.remove(range(0, 3000, 2))",
    "compact": "index.compact()",
    "tune": "index.tune(vectors)",
    "batch": "index.search(repeated[:2_000_000], 1, **variant.effort(2000))",
    "scan": "index.search(repeated, 1, exact=True)",
    "within": "index.within(repeated[:2_000_000], 0)",
    "save": "index.save('saved')",
    "load": "annpar.load('saved')",
    "pickle": "pickle.loads(pickle.dumps(index))",
}


@pytest.mark.parametrize("call", LONG_CALLS)
@pytest.mark.heavy
@pytest.mark.suite("slow")
def test_ctrl_c_leaves_a_valid_index(variant, call, tmp_path):
    code = f"""
        import os, pickle, signal, time
        vectors = sample(3000, 64)
        room = {{"pool_bytes": 2 * 10**9}} if variant.on_gpu else {{}}  # for the endless add
        index = variant.built(vectors, ef_construction=100, **room)
        index.save("saved")
        repeated = np.broadcast_to(vectors[0], (20_000_000, 64))
        rows = 1_500_000 if {call!r} == "endless add" else 0
        noise = np.random.default_rng(0).random((rows, 64), "f4")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in (0.0003, 0.002, 0.01, 0.05, 1 if rows else 0.1):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    {LONG_CALLS[call]}
            except KeyboardInterrupt:
                pass
            check(index)
            added = index.ids()[index.ids() >= 3000]
            assert added.tolist() == list(range(3000, 3000 + len(added)))
            assert len(index) == len(index.ids()) < 1_000_000
            assert index.search(vectors[7], 1, **variant.effort(100)).distances[0] == 0
            assert len(annpar.load("saved")) == 3000 and os.listdir() == ["saved"]
        assert index.remove(index.add(vectors[0])) == 1
        """
    variant.run(code, cwd=tmp_path)


@pytest.mark.cpu_only
def test_running_out_of_memory_is_an_error_and_the_index_lives(variant):
    variant.run("""
        import resource
        vectors = sample(2000, 1024)
        index = variant.built(vectors, ef_construction=20)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used, used))
        try:
            index.add(np.broadcast_to(vectors[0], (50_000_000, 1024)))
            raise AssertionError("200 GB were found")
        except MemoryError:
            pass
        assert index.add(vectors[:600] + 1)[0] == 2000
        assert index.search(vectors[7], 1, **variant.effort(100)).ids[0] == 7
        """)


@pytest.mark.cpu_only
@pytest.mark.suite("slow")
def test_every_call_survives_a_tight_memory_limit(variant):
    variant.run("""
        import pickle, resource
        vectors = sample(3000, 2048)
        index, failures = variant.built(vectors, ef_construction=8, degree=8), 0
        saved = pickle.dumps(index)
        calls = [
            index.compact,
            lambda: index.upsert(vectors, range(3000)),
            lambda: index.remove(range(0, 3000, 3)),
            lambda: index.upsert(vectors[:400], range(400)),
            lambda: index.within(vectors[:300], np.inf),
            lambda: pickle.loads(saved),
        ]
        for spare in (40, 100, 110, 125):
            for call in calls:
                status = open("/proc/self/status").read()
                used = int(status.split("VmData:")[1].split()[0]) * 1024
                resource.setrlimit(resource.RLIMIT_DATA, (used + spare * 2**20, -1))
                try:
                    call()
                except MemoryError:
                    failures += 1
                resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
                check(index)
                assert index.search(vectors[7], 1, **variant.effort(500)).ids[0] == 7
        assert failures >= 5
        """)


def test_pending_upkeep_gives_its_memory_to_an_add():
    run("""
        import pickle, resource
        vectors = sample(20_000, 256)
        index = annpar.IVFIndex(lists=4)
        index.add(vectors)
        index.remove(range(3200))
        while index.stats()["upkeep"] != "compaction":
            index.remove(index.ids()[:10])
        pickle.dumps(index)  # which waits for its thread
        size, rows = len(index), vectors[:2000].copy()
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (92 << 20), resource.RLIM_INFINITY))
        index.add(rows, threads=1)
        assert len(index) == size + 2000
        """)


@pytest.mark.cpu_only
@pytest.mark.suite("slow")
def test_dropped_indexes_return_their_memory(variant):
    variant.run("""
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        vectors = sample(600, 4096)
        variant.built(vectors, ef_construction=4, degree=4)
        before = resident()
        for _ in range(20):
            variant.built(vectors, ef_construction=4, degree=4).search(vectors[0])
        assert resident() - before < 4 * vectors.nbytes
        """)


def test_progress_shows_when_asked(capsys):
    built(sample(10)).add(sample(600), progress=True)
    assert "600/600" in capsys.readouterr().err


def test_progress_shows_by_itself_only_on_a_terminal():
    code = """
        annpar._progress._QUIET_SECONDS = 0
        built(sample(4000))
        """
    assert run(code).stderr == ""
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    subprocess.run(script(code), stderr=terminal, check=True, env=environment)
    os.close(terminal)
    assert b" vectors" in os.read(screen, 4096)


@pytest.mark.suite("slow")
def test_the_interpreter_exits_while_threads_search_and_write(variant):
    for _ in range(3):
        done = variant.run("""
            import threading, time
            vectors = sample(3000, 128)
            index = variant.built(vectors, ef_construction=20)
            def forever(call):
                while True:
                    call()
            for call in (
                lambda: index.search(vectors[0], threads=32, **variant.effort(2000)),
                lambda: index.search(vectors, 100, exact=True),
                lambda: index.upsert(vectors[:600], range(600)),
                lambda: index.upsert(np.random.default_rng().random(128), 0),
            ):
                threading.Thread(target=forever, args=[call], daemon=True).start()
            time.sleep(0.2)
            """)
        assert done.stderr == ""


def test_a_signal_handler_saves_during_small_writes(tmp_path):
    code = """
        import signal
        vectors, saves = sample(500), []
        index = built(vectors)
        signal.signal(signal.SIGALRM, lambda *_: saves.append(index.save("index")))
        for turn in range(1, 60):
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            while len(saves) < turn:
                index.remove(index.add(vectors[0] + turn))
        """
    run(code, cwd=tmp_path)
    check(annpar.load(tmp_path / "index"))


def test_long_calls_from_a_finalizer_at_exit(tmp_path):
    code = """
        class Keeper:
            def __del__(self):
                self.index.compact()
                self.index.save("index")
        keeper = Keeper()
        keeper.index = built(sample(50))
        """
    run(code, cwd=tmp_path)
    assert len(annpar.load(tmp_path / "index")) == 50


def test_saving_at_exit(tmp_path):
    run("import atexit; atexit.register(built(sample(50)).save, 'index')", cwd=tmp_path)
    assert len(annpar.load(tmp_path / "index")) == 50


def test_close_beside_searches_gives_answers_and_then_a_clean_error(variant):
    vectors = sample(3000, 128)
    index = variant.built(vectors, ef_construction=20)

    def search(arguments):
        try:
            while True:
                assert index.search(vectors[5], **arguments).ids[0] == 5
        except ValueError as error:
            return str(error)

    with ThreadPoolExecutor() as pool:
        ways = [{**variant.effort(2000), "threads": 32}, {"exact": True}, {"filter": range(2500)}]
        errors = pool.map(search, ways)
        time.sleep(0.1)
        index.close()
        assert set(errors) == {"the index is closed"}
