"""Life in a Python process: threads, signals, memory limits and the terminal."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import built, run, sample, script

import annpar


def test_import_loads_neither_the_library_nor_extras():
    run("""
        assert "libannpar" not in open("/proc/self/maps").read()
        assert not {"tqdm", "pandas", "scipy", "pytest"} & set(sys.modules)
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
        time.sleep(0.3)
        start = time.process_time()
        time.sleep(1)
        assert time.process_time() - start < 0.05
        for thread in os.listdir("/proc/self/task"):
            assert os.sched_getaffinity(int(thread)) == os.sched_getaffinity(0)
        """)


def test_python_threads_add_and_search_at_once():
    vectors, index = sample(4000, 128), annpar.Index(ef_construction=40)

    def work(ids):
        for part in np.array_split(ids, [1, 2, 50, 700]):
            index.add(vectors[part], part)
            for id in part[:20]:
                found = index.search(vectors[id], 5, threads=32, ef=1000)
                assert (found.ids[0], found.distances[0]) == (id, 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.arange(4000).reshape(4, -1)))
    np.testing.assert_array_equal(index.get(index.ids()), vectors)


# Left alone, each call would run for minutes.
LONG_CALLS = {
    "add": "index.add(sample(300_000, 64, freedom=64))",
    "batch": "index.search(np.broadcast_to(vectors[0], (2_000_000, 64)), 1, ef=2000)",
    "scan": "index.search(np.broadcast_to(vectors[0], (20_000_000, 64)), 1, exact=True)",
}


@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_leaves_a_valid_index(call):
    run(f"""
        import os, signal, threading, time
        vectors = sample(3000, 64)
        index = built(vectors, ef_construction=1000)
        def interrupt():
            while not any(thread.name == "annpar" for thread in threading.enumerate()):
                time.sleep(0.01)
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            {LONG_CALLS[call]}
            raise AssertionError("the call was not interrupted")
        except KeyboardInterrupt:
            pass
        size = len(index)
        assert size < 303_000 and index.ids().tolist() == list(range(size))
        assert index.add(vectors[0] + 1).tolist() == [size]
        assert index.search(vectors[7], 1, ef=100).ids[0] == 7
        """)


def test_running_out_of_memory_is_an_error_and_the_index_lives():
    run("""
        import resource
        vectors = sample(2000, 1024)
        index = built(vectors, ef_construction=20)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used, used))
        try:
            index.add(np.broadcast_to(vectors[0], (50_000_000, 1024)))
            raise AssertionError("200 GB were found")
        except MemoryError:
            pass
        assert index.add(vectors[:600] + 1)[0] == 2000
        assert index.search(vectors[7], 1, ef=100).ids[0] == 7
        """)


def test_dropped_indexes_return_their_memory():
    run("""
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        vectors = sample(600, 4096)
        built(vectors, ef_construction=4, degree=4)
        before = resident()
        for _ in range(20):
            built(vectors, ef_construction=4, degree=4).search(vectors[0])
        assert resident() - before < 4 * vectors.nbytes
        """)


def test_progress_shows_when_asked(capsys):
    built(sample(10)).add(sample(600), progress=True)
    assert "600/600" in capsys.readouterr().err


def test_progress_shows_by_itself_only_on_a_terminal():
    code = """
        annpar._jobs._QUIET_SECONDS = 0
        built(sample(4000))
        """
    assert run(code).stderr == ""
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    subprocess.run(script(code), stderr=terminal, check=True, env=environment)
    os.close(terminal)
    assert b" vectors" in os.read(screen, 4096)


def test_a_forked_child_makes_indexes_of_its_own():
    run("""
        import os
        inherited = built(sample(100))
        if os.fork() == 0:
            try:
                len(inherited)
            except annpar.Error:
                os._exit(len(built(sample(600))) != 600)
            os._exit(1)
        assert os.wait()[1] == 0
        """)
