"""A forked child uses the indexes that it inherits."""

import subprocess

import pytest
from helpers import VARIANTS, script

pytestmark = pytest.mark.cpu_only

PRELUDE = """
        import os, signal, threading, traceback
        from concurrent.futures import ThreadPoolExecutor
        vectors = sample(3000, 128)
        index = variant.built(vectors, "cosine", ef_construction=40)
        even = annpar.Filter(range(0, 6000, 2))
        index.search(vectors[0], threads=32, **variant.effort(2000), filter=even)

        def in_child(body):
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                try:
                    body()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0

        def use():
            assert index.search(vectors[2008], threads=32, **variant.effort(2000)).ids[0] == 2008
            assert index.search(vectors[2008], filter=even).ids[0] == 2008
            check(index)
            id = index.add(sample(1, 128, seed=len(index)))
            assert index.search(index.get(id[0]), **variant.effort(200)).ids[0] == id
            check(index)
"""


def test_the_child_has_a_private_snapshot(variant):
    variant.run(f"""{PRELUDE}
        def change():
            use()
            index.remove(range(1000))
            index.add(vectors)
            index.close()
        in_child(change)
        assert len(index) == 3000
        use()
        """)


@pytest.mark.parametrize("between", ["use()", "len(annpar.Index())", "pass"])
def test_children_of_children(variant, between):
    variant.run(f"""{PRELUDE}
        def descend(levels):
            {between}
            in_child(lambda: descend(levels - 1) if levels else use())
        descend(3)
        """)


@pytest.mark.suite("slow")
def test_forking_while_other_threads_use_the_index(variant):
    variant.run(f"""{PRELUDE}
        stop = threading.Event()
        def repeat(call):
            turn = 0
            while turn == 0 or not stop.is_set():
                call(turn)
                turn += 1
        calls = [
            lambda turn: index.search(vectors[0], threads=32, **variant.effort(2000), filter=even),
            lambda turn: index.upsert(vectors[:90] + turn / 1000, range(90)),
            lambda turn: index.upsert(vectors[100:700] + turn / 1000, range(100, 700)),
            lambda turn: index.remove(index.add(vectors[5] + turn)),
        ]
        with ThreadPoolExecutor(len(calls)) as pool:
            threads = [pool.submit(repeat, call) for call in calls]
            try:
                for _ in range(40):
                    in_child(use)
            finally:
                stop.set()
        for thread in threads:
            thread.result()
        """)


def test_a_mapped_index_in_a_pool_of_processes(variant, tmp_path):
    code = f"""{PRELUDE}
        import multiprocessing
        index.save("index")
        index = annpar.load("index", mmap=True)
        def nearest(row):
            use()
            return index.search(vectors[row], **variant.effort(100)).ids[0]
        with multiprocessing.get_context("fork").Pool(3) as pool:
            assert pool.map(nearest, range(9)) == list(range(9))
        """
    variant.run(code, cwd=tmp_path)


def test_closed_and_dropped_indexes_in_a_child(variant):
    variant.run(f"""{PRELUDE}
        closed = built(vectors[:5])
        closed.close()
        def drop():
            global index, even
            del index, even
            assert "closed" in repr(closed)
        in_child(drop)
        """)


def test_signals_during_forks_leave_the_index_usable(variant):
    variant.run(f"""{PRELUDE}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        parent = os.getpid()
        for delay in np.geomspace(2e-6, 2e-3, 60):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                if os.fork() == 0:
                    os._exit(0)
                signal.setitimer(signal.ITIMER_REAL, 0)
                len(index)
            except KeyboardInterrupt:
                if os.getpid() != parent:
                    os._exit(0)
            index.add(vectors[0] + delay)
        """)


LACKING = {
    "os.memfd_create": "vars(os).pop('memfd_create', None)",
    "any memfd_create": "import ctypes; ctypes.CDLL = lambda *_, **__: object()",
    "its descriptors": "os.register_at_fork(after_in_child=lambda: os.closerange(3, 100))",
}
THREE_GENERATIONS = """
        def descend(levels):
            use()
            if levels:
                in_child(lambda: descend(levels - 1))
        descend(3)
"""


@pytest.mark.parametrize("lacking", LACKING)
def test_children_that_lack(lacking):
    VARIANTS["graph"].run(f"{PRELUDE}\n        {LACKING[lacking]}{THREE_GENERATIONS}")


def test_children_in_a_pid_namespace():
    """/proc is still that of the outer namespace, where the pids are others."""
    unshare = ["unshare", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a user make namespaces")
    code = f"        variant = VARIANTS['graph']{PRELUDE}{THREE_GENERATIONS}"
    subprocess.run([*unshare, *script(code)], check=True, timeout=120)
