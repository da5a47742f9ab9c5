"""The CUDA back end: against the CPU's, and where the driver is missing, busy or failing."""

import gc
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution

import numpy as np
import pytest
from helpers import METRICS, ON_GPU, ROOT, assert_same, check, run, sample

import annpar

VECTORS, QUERIES = sample(5000, 70), sample(12, 70, seed=1)
PTX = ROOT / "cuda" / "kernels" / "all.ptx"
MULTIPROCESSORS = 2  # of the emulated GPU


def on_gpu(vectors, **settings):
    index = annpar.IVFIndex(**ON_GPU | settings)
    index.add(vectors)
    return index


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("codes", ["flat", "pq"])
def test_the_gpu_agrees_with_the_cpu(codes, metric, tmp_path):
    cpu = annpar.IVFIndex(metric=metric, codes=codes, lists=12, block_size=64, streams=2)
    cpu.add(VECTORS[:4000])
    cpu.save(tmp_path / "index")
    gpu = annpar.load(tmp_path / "index", device="cuda", pool_bytes=10**8)
    for index in (cpu, gpu):
        for part in np.split(VECTORS[4000:], 10):
            index.add(part)
        index.remove(range(0, 5000, 9))
        index.upsert(VECTORS[:50] * 1.1, range(50))
    check(gpu)
    assert gpu.stats().items() >= {"device": "cuda:0", "trainings": 1}.items()
    filters = None, np.arange(1, 5000, 2), annpar.Filter(range(0, 5000, 5), exclude=True)
    for k in (1, 10, 26, 27, 100, 248, 249, 1000, 3000):  # pages of 256 keys, and of one more
        for allowed in filters:
            for effort in ({"probes": 3}, {"probes": 12}):
                found, wanted = (
                    each.search(QUERIES, k, filter=allowed, **effort) for each in (gpu, cpu)
                )
                if codes == "flat":
                    assert_same(found, wanted)
                assert annpar.recall(found.ids, wanted.ids) >= 0.99


@pytest.mark.parametrize("codes", ["flat", "pq"])
def test_training_on_the_gpu_gives_the_cpus_index(codes, emulator_if_any, tmp_path):
    kernels = ("assign", f"insert_{'flat' if codes == 'flat' else 'product'}")
    before = emulator_if_any and [emulator_if_any[kernel] for kernel in kernels]
    gpu, cpu = on_gpu(VECTORS[:2000], codes=codes), annpar.IVFIndex(codes=codes)
    cpu.add(VECTORS[:2000])
    gpu.save(tmp_path / "index")
    moved = annpar.load(tmp_path / "index", device="cpu")
    assert moved.stats().items() >= {"device": "cpu", "pool_bytes": None}.items()
    assert_same(moved.search(QUERIES, 50, probes=1), cpu.search(QUERIES, 50, probes=1))
    assert annpar.load(tmp_path / "index").stats()["device"] == "cuda:0"
    if emulator_if_any:
        assert all(emulator_if_any[kernel] > n for kernel, n in zip(kernels, before, strict=True))
        assert emulator_if_any["largest_grid"] == MULTIPROCESSORS


def test_wide_product_codes_take_several_tables():
    vectors, queries = sample(600, 700), sample(10, 700, seed=1)
    index = on_gpu(vectors, codes="pq", lists=2)
    assert annpar.recall(index.search(queries, probes=2), index.search(queries, exact=True)) >= 0.99


@pytest.mark.parametrize("codes", ["flat", "pq"])
def test_ties_and_long_lists_take_more_pages(codes):
    vectors = np.concatenate([np.tile(QUERIES[0], (3000, 1)), VECTORS[:1000]])
    index = on_gpu(vectors, codes=codes, lists=20)
    index.remove(range(5))
    assert on_gpu(vectors[:3200], codes=codes).search(QUERIES[0]).ids.tolist() == list(range(10))
    for k in (1, 300):
        assert index.search(QUERIES[0], k, probes=1).ids.tolist() == list(range(5, 5 + k))
    assert index.within(QUERIES[0], 0).ids.tolist() == list(range(5, 3000))


def test_large_searches_borrow_from_the_pool_or_go_in_parts():
    vectors, queries = sample(4000, 8), sample(64, 8, seed=1)
    for pool_bytes in (3_900_000, 600_000):  # 64 searches for everything need 4 MB
        index = on_gpu(vectors, lists=4, pool_bytes=pool_bytes, streams=2)
        assert_same(index.search(queries, 4000, probes=4), index.search(queries, 4000, exact=True))
        index.add(vectors[:100])
        check(index)


def test_a_search_waits_for_a_stream_or_is_refused(emulator):
    index = on_gpu(VECTORS[:200], streams=2)
    with ThreadPoolExecutor() as pool:
        emulator["paused"] = 1
        try:
            running = [pool.submit(index.search, VECTORS[i], 1, timeout=0) for i in range(2)]
            while emulator["streams_at_work"] < 2:
                time.sleep(0.001)
            for timeout in (0, 0.02):
                for queries in (QUERIES[0], QUERIES):
                    with pytest.raises(annpar.BusyError, match="all 2 "):
                        index.search(queries, timeout=timeout)
            waiting = [pool.submit(index.search, VECTORS[2], 1, timeout=t) for t in (None, np.inf)]
            time.sleep(0.05)
            assert not any(each.done() for each in waiting)
        finally:
            emulator["paused"] = 0
        assert [each.result().ids[0] for each in running + waiting] == [0, 1, 2, 2]
    assert index.search(np.tile(QUERIES, (30, 1)), timeout=0).ids.shape == (360, 10)


def test_a_driver_error_at_each_call_is_an_exception_and_leaks_nothing(emulator, tmp_path):
    vectors = sample(80, 8)

    def life(kept):
        with annpar.IVFIndex(device="cuda", codes="pq", streams=1, pool_bytes=10**6) as index:
            try:
                index.add(vectors[:60])
                index.add(vectors[60:])
                index.remove(range(30))
                assert index.search(vectors[70:72], 1).ids.tolist() == [[70], [71]]
                kept.append(emulator["fail_at"])
            finally:
                index.save(tmp_path / "index")

    life([])
    gc.collect()
    live, emulator["fail_at"] = emulator["live"], 10**6
    life(left := [])
    calls_before_closing, calls = 10**6 - left[0], 10**6 - emulator["fail_at"]
    for call in range(1, calls + 1):
        emulator["fail_at"] = call
        if call <= calls_before_closing:
            with pytest.raises(annpar.DeviceError, match=r"cu\w+ gave CUDA_ERROR_UNKNOWN"):
                life([])
            saved = annpar.load(tmp_path / "index", device="cpu")
            np.testing.assert_array_equal(
                saved.get(saved.ids()), vectors[saved.ids()].reshape(len(saved), saved.dim or 0)
            )
            assert len(saved) in (0, 60, 80, 50)
        else:
            life([])
        assert emulator["live"] == live, f"call {call} of {calls}"
    bound = re.findall(r"X\((cu\w+), ?(\w*),", (ROOT / "cuda" / "driver.h").read_text())
    never_failed = [name for name, suffix in bound if not emulator[f"failed {name}{suffix}"]]
    cannot_fail = {"cuGetErrorName", "cuThreadExchangeStreamCaptureMode"}
    assert set(never_failed) - {"cuPointerGetAttribute"} == cannot_fail  # test_device_arrays has it


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("version", 11080, "too old: it is for CUDA 11.8"),
        ("devices", 0, "no device cuda:0"),
        ("capability", 70, "compute capability 7.0"),
    ],
)
def test_an_unusable_device_says_why(emulator, setting, value, cause):
    assert annpar.devices() == ["cpu", "cuda:0"]
    emulator[setting] = value
    assert annpar.devices() == ["cpu"]
    with pytest.raises(annpar.DeviceError, match=cause):
        annpar.IVFIndex(device="cuda")


def test_a_bad_device_number():
    with pytest.raises(annpar.DeviceError, match="no device cuda:99: the driver has"):
        annpar.IVFIndex(device="cuda:99")


def test_a_pool_larger_than_the_device():
    index = annpar.IVFIndex(device="cuda", pool_bytes=10**13)
    with pytest.raises(MemoryError, match="cuMemAlloc"):
        index.add(VECTORS[:5])
    assert len(index) == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [(None, "no NVIDIA driver was found"), ("int cuInit;", "too old: it has no")],
)
def test_without_a_driver(source, cause, tmp_path):
    on_gpu(VECTORS[:5]).save(tmp_path / "index")
    (tmp_path / "libcuda.so.1").write_text("no library")
    if source:
        command = ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
    code = """
        assert annpar.devices() == ["cpu"]
        assert len(annpar.load("index", device="cpu")) == 5
        for call in (lambda: annpar.IVFIndex(device="cuda"), lambda: annpar.load("index")):
            try:
                call()
            except annpar.DeviceError as error:
                print(error)
        """
    done = run(code, cwd=tmp_path, env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)})
    assert done.stdout.count(cause) == 2


def test_a_device_that_computes_wrongly_fails_its_self_check(emulator):
    code = """
        import ctypes
        ctypes.CDLL("libcuda.so.1").emulator_set(b"wrong", ctypes.c_long(1))
        try:
            annpar.IVFIndex(device="cuda")
        except annpar.DeviceError as error:
            print(error)
        """
    assert "self-check" in run(code).stdout


def test_a_forked_child_is_told_to_spawn():
    code = """
        import os
        index, on_cpu = VARIANTS["cuda-flat"].built(sample(100)), built(sample(100))
        if os.fork() == 0:
            new = lambda: annpar.IVFIndex(device="cuda")
            for call in (index.stats, lambda: index.search(sample(1)[0]), new):
                try:
                    call()
                except annpar.DeviceError as error:
                    print(error, flush=True)
            assert "another process" in repr(index) and len(on_cpu) == 100
            index.close()
            os._exit(0)
        assert os.wait()[1] == 0
        assert index.search(sample(100)[7], 1).ids == 7
        """
    assert run(code).stdout.count('"spawn"') == 3


def test_the_ptx_is_current(emulator, tmp_path):
    subprocess.run([sys.executable, PTX.with_name("compile.py"), tmp_path / "ptx"], check=True)
    current = (tmp_path / "ptx").read_text() == PTX.read_text()
    assert current, "run python cuda/kernels/compile.py, and commit what it writes"


def test_the_ptx_orders_its_accesses_to_the_pool():
    ptx = PTX.read_text()
    assert "ld.acquire.gpu" in ptx
    assert "st.release.gpu" in ptx
    assert ".nc." not in ptx


@pytest.mark.parametrize("architecture", [75, 80, 86, 87, 89, 90])
def test_the_ptx_assembles_with_no_local_memory(emulator, architecture):
    """The driver would allocate local memory at a launch, and so stall every stream."""
    ptxas = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    command = [ptxas, "-v", "-Werror", f"-arch=sm_{architecture}", PTX, "-o", os.devnull]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes stack frame", report)) == {"0"}


def test_the_bound_calls_agree_with_cuda_h(emulator):
    command = ["make", "-s", "prototypes", f"PYTHON={sys.executable}"]
    assert subprocess.run(command, cwd=ROOT / "cuda" / "emulator").returncode == 0
