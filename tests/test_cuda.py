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
from helpers import METRICS, ON_GPU, ROOT, assert_same, check, run, sample, true_recall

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
        assert {emulator_if_any[f"largest grid of {each}"] for each in kernels} == {MULTIPROCESSORS}


@pytest.mark.parametrize("codes", ["flat", "pq"])
@pytest.mark.parametrize(("dim", "rows"), [(700, 300), (3100, 100), (33_000, 24)])
def test_wide_vectors(codes, dim, rows):
    """A tile holds 32 queries of the first width, 10 of the second, and not one of the third."""
    vectors, queries = sample(rows, dim), sample(35 if dim < 30_000 else 2, dim, seed=1)
    index = on_gpu(vectors, codes=codes, lists=2)
    found = index.search(queries, probes=2).ids
    assert true_recall(found, vectors, queries) >= 0.99
    np.testing.assert_array_equal(index.search(queries[1], probes=2).ids, found[1])


@pytest.mark.parametrize("codes", ["flat", "pq"])
def test_ties_and_long_lists_take_more_pages(codes):
    vectors = np.concatenate([np.tile(QUERIES[0], (3000, 1)), VECTORS[:1000]])
    index = on_gpu(vectors, codes=codes, lists=20)
    index.remove(range(5))
    assert on_gpu(vectors[:3200], codes=codes).search(QUERIES[0]).ids.tolist() == list(range(10))
    for k in (1, 300):
        assert index.search(QUERIES[0], k, probes=1).ids.tolist() == list(range(5, 5 + k))
    assert index.within(QUERIES[0], 0).ids.tolist() == list(range(5, 3000))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("codes", ["flat", "pq"])
def test_a_batch_with_a_seed_pass_gives_what_single_searches_do(codes, metric):
    vectors, queries = sample(6000, 20), sample(150, 20, seed=1)
    vectors[::50] *= 30  # outliers, under ip
    index = on_gpu(vectors, codes=codes, metric=metric)
    odd = annpar.Filter(range(1, 6000, 2))
    for arguments in ({"probes": 30}, {}, {"filter": odd}, {"k": 300, "probes": 40}):
        together = index.search(queries, **arguments)
        for row in range(0, len(queries), 30):
            alone = index.search(queries[row], **arguments)
            assert_same(alone, annpar.Neighbors(together.ids[row], together.distances[row]))
        if "filter" not in arguments:
            assert true_recall(together.ids, vectors, queries, metric) >= 0.97


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e16, 0), (100, 1e6)])
def test_an_exact_search_on_the_gpu_is_the_cpus(metric, scale, offset, emulator_if_any):
    vectors, queries = VECTORS[:2500] * scale + offset, QUERIES * scale + offset
    gpu, cpu = on_gpu(vectors, metric=metric), annpar.IVFIndex(metric=metric)
    cpu.add(vectors)
    scans = emulator_if_any and emulator_if_any["scan_flat"]
    assert_same(gpu.search(queries, 20, exact=True), cpu.search(queries, 20, exact=True))
    radius = float(cpu.search(queries[0], 200, exact=True).distances[-1])
    for found, wanted in zip(
        *(each.within(queries, radius, exact=True) for each in (gpu, cpu)), strict=True
    ):
        assert_same(found, wanted)
    assert not emulator_if_any or emulator_if_any["scan_flat"] > scans


def test_many_lists_are_ranked_as_on_the_cpu(tmp_path):
    """Several blocks rank them, and each number of probes takes another way to select."""
    vectors, queries = sample(5600, 8), sample(5, 8, seed=1)
    cpu = annpar.IVFIndex(lists=700)
    cpu.add(vectors)
    cpu.save(tmp_path / "index")
    gpu = annpar.load(tmp_path / "index", device="cuda", pool_bytes=10**8)
    for asked in (queries, queries[0]):
        for probes in (1, 20, 199, 200, 699):
            assert_same(*(each.search(asked, 300, probes=probes) for each in (gpu, cpu)))
        for k in (10, 200, 3000):
            assert (
                true_recall(np.atleast_2d(gpu.search(asked, k).ids)[:1], vectors, queries[:1])
                > 0.89
            )


def test_a_calibration_on_the_gpu_is_the_cpus(emulator_if_any):
    vectors = sample(4100, 512)
    gpu, cpu = on_gpu(vectors, lists=24), annpar.IVFIndex(lists=24)
    cpu.add(vectors)
    assert gpu.stats()["probes"] == cpu.stats()["probes"]


def test_searches_that_lack_room_go_again_or_in_parts():
    """Most rows are in one list, so the usual length of a list is a bad guess."""
    random = np.random.default_rng(0)
    vectors = np.concatenate([sample(6000, 8), np.full((9000, 8), 40, np.float32)])
    queries = np.float32(np.concatenate([sample(20, 8, seed=1), random.normal(40, 1, (20, 8))]))
    gpu, cpu = on_gpu(vectors), annpar.IVFIndex()
    cpu.add(vectors)
    assert_same(gpu.search(queries, probes=50), cpu.search(queries, probes=50))
    many = np.tile(queries, (3, 1))
    assert_same(gpu.search(many, 15_000, probes=1), cpu.search(many, 15_000, probes=1))


def test_a_list_of_many_small_blocks_takes_a_second_trip(emulator):
    vectors, queries = sample(4000, 8), sample(400, 8, seed=1)
    index = on_gpu(vectors, lists=1, pool_bytes=750_000)  # so small that a block has 32 entries
    counts = Counts(emulator, "deal_tasks")
    assert true_recall(index.search(queries, 1, probes=1).ids, vectors, queries) == 1
    assert counts["deal_tasks"] == 2


class Counts:
    """How much the emulator's counts have grown."""

    def __init__(self, emulator, *names):
        self._emulator, self._before = emulator, {name: emulator[name] for name in names}

    def __getitem__(self, name):
        return self._emulator[name] - self._before[name]


@pytest.mark.parametrize("codes", ["flat", "pq"])
def test_a_single_search_is_three_launches_and_no_copy(codes, emulator):
    index = on_gpu(VECTORS, codes=codes, streams=1)
    index.search(VECTORS[0], 1)
    copies = "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuMemsetD32Async", "cuMemAlloc_v2"
    counts = Counts(emulator, "cuLaunchKernel", "cuEventSynchronize", *copies)
    assert index.search(VECTORS[1], 1).ids == 1
    assert counts["cuLaunchKernel"] == 3
    assert counts["cuEventSynchronize"] <= 1
    assert [counts[name] for name in copies] == [0] * len(copies)
    assert all(emulator[name] > 0 for name in copies)


def test_a_batch_reads_each_list_once_for_many_queries(emulator):
    index, queries = on_gpu(VECTORS, lists=4), sample(256, 70, seed=1)
    read = "pool bytes read by scan_flat"
    alone = Counts(emulator, read)
    index.search(queries[0], probes=4)
    each = alone[read]
    together = Counts(emulator, read)
    index.search(queries, probes=4)
    assert 0 < together[read] / len(queries) < each / 10


def test_the_pool_takes_memory_as_it_grows(emulator):
    gc.collect()
    counts = Counts(emulator, "mapped")
    index = annpar.IVFIndex(device="cuda", pool_bytes=10**13, lists=4)
    for part in np.split(VECTORS, 5):
        index.add(part)
        assert index.stats()["pool_used"] <= counts["mapped"] < 4 * index.stats()["pool_used"]
    assert index.stats()["pool_bytes"] == emulator["memory"]

    emulator["most_mapped"] = emulator["mapped"]
    with pytest.raises(annpar.PoolFullError, match="free some of the GPU's memory"):
        index.add(np.tile(VECTORS, (3, 1)))
    assert len(index) == len(VECTORS)
    check(index)
    emulator["most_mapped"] = 1 << 40
    index.add(VECTORS * 2)
    assert index.search(VECTORS[7] * 2, 1).ids == len(VECTORS) + 7
    index.close()
    assert counts["mapped"] == 0


@pytest.mark.filterwarnings("ignore:annpar's pool")
def test_removing_makes_room_on_a_full_device(emulator):
    vectors = sample(12_000, 16)
    index = on_gpu(vectors[:6000], lists=16)
    emulator["most_mapped"] = emulator["mapped"]
    with pytest.raises(annpar.PoolFullError):
        list(map(index.add, np.split(vectors[6000:], 60)))
    assert index.stats()["pool_alarm"]
    index.remove(index.ids()[::4])
    index.compact()
    added = index.add(vectors[:500] + 1)
    assert index.search(vectors[7] + 1, 1).ids == added[7]
    check(index)


def test_an_exact_search_leaves_a_full_device_to_the_cpu(emulator):
    index, queries = on_gpu(VECTORS), sample(60, 70, seed=1)
    cpu = annpar.IVFIndex()
    cpu.add(VECTORS)
    emulator["memory"] = 1000
    assert_same(*(each.search(queries, 5000, exact=True) for each in (index, cpu)))


def test_a_batch_makes_do_with_the_one_free_stream(emulator):
    index, queries = on_gpu(VECTORS[:100, :4], streams=2), sample(1100, 4)
    with ThreadPoolExecutor() as pool:
        emulator["paused"] = 1
        try:
            other = pool.submit(index.search, queries[0])
            while emulator["streams_at_work"] < 1:
                time.sleep(0.001)
            batch = pool.submit(index.search, queries, 1, timeout=0)
            time.sleep(0.05)
        finally:
            emulator["paused"] = 0
        assert batch.result().ids[0, 0] == other.result().ids[0]


def test_a_batch_goes_in_smaller_parts_on_a_full_device(emulator):
    index, queries = on_gpu(VECTORS), sample(300, 70, seed=1)
    wanted = index.search(queries[::30], probes=3)
    emulator["memory"] = 1 << 20
    found = index.search(queries, probes=3)
    assert_same(annpar.Neighbors(found.ids[::30], found.distances[::30]), wanted)


def test_exact_searches_outlive_the_device(emulator):
    index = on_gpu(VECTORS)
    wanted = index.search(QUERIES, exact=True)
    emulator["fail_at"] = 1
    for _ in range(2):
        with pytest.raises(annpar.DeviceError):
            index.search(QUERIES[0])
    assert_same(index.search(QUERIES, exact=True), wanted)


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


def test_waiting_searches_go_as_one_batch(emulator):
    index = on_gpu(VECTORS[:2000], streams=1)
    asked = [(np.float64(query), 5) for query in QUERIES] + [(QUERIES[0], 7)]
    wanted = [index.search(query, k, probes=4) for query, k in asked]
    counts = Counts(emulator, "rank_one", "choose_lists")
    with ThreadPoolExecutor(len(asked) + 1) as pool:
        emulator["paused"] = 1
        try:
            first = pool.submit(index.search, VECTORS[3], 1)
            while emulator["streams_at_work"] < 1:
                time.sleep(0.001)
            waiting = [pool.submit(index.search, query, k, probes=4) for query, k in asked]
            with pytest.raises(ValueError, match="NaN"):
                index.search(QUERIES[0] * np.nan, 5, probes=4)
            time.sleep(0.3)
        finally:
            emulator["paused"] = 0
        assert first.result().ids == 3
        for found, right in zip(waiting, wanted, strict=True):
            assert_same(found.result(), right)
    assert counts["choose_lists"] >= 1
    assert counts["rank_one"] < len(asked)


def test_a_driver_error_at_each_call_is_an_exception_and_leaks_nothing(emulator, tmp_path):
    vectors = sample(80, 8)

    def life():
        with annpar.IVFIndex(device="cuda", codes="pq", streams=1, pool_bytes=10**6) as index:
            try:
                index.add(vectors[:60])
                index.add(vectors[60:])
                index.remove(range(30))
                assert index.search(vectors[70:72], 1).ids.tolist() == [[70], [71]]
            finally:
                index.save(tmp_path / "index")

    emulator["lazy"] = 1  # Every search sleeps for its answer, so each life makes the same calls.
    life()
    gc.collect()
    live, emulator["fail_at"] = emulator["live"], 10**6
    life()
    # Nobody could act on a failure to free, or of the calls around that.
    header = (ROOT / "cuda" / "driver.h").read_text()
    freeing = re.findall(r"X\((cu\w+), ?(\w*),", header.partition("define FREEING_CALLS")[2])
    harmless = [f"failed {name}{suffix}" for name, suffix in freeing]
    harmless += [
        f"failed cu{name}_v2"
        for name in ("DevicePrimaryCtxRelease", "CtxPushCurrent", "CtxPopCurrent")
    ]
    harmless.append("failed cuStreamSynchronize")
    refusals = 0
    for call in range(1, 10**6 - emulator["fail_at"] + 1):
        counts, emulator["fail_at"] = Counts(emulator, *harmless), call
        try:
            life()
        except annpar.DeviceError as error:
            refusals += bool(re.search(r"cu\w+ gave CUDA_ERROR_UNKNOWN", str(error)))
        else:
            assert any(counts[name] for name in harmless), call
        if (tmp_path / "index").exists():
            saved = annpar.load(tmp_path / "index", device="cpu")
            wanted = vectors[saved.ids()].reshape(len(saved), saved.dim or 0)
            np.testing.assert_array_equal(saved.get(saved.ids()), wanted)
            assert len(saved) in (0, 60, 80, 50)
        assert emulator["live"] == live, call
    assert refusals > 200
    bound = re.findall(r"X\((cu\w+), ?(\w*),", header)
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


def test_the_self_check_runs_every_kernel(emulator):
    kernels = re.findall(r"\.entry (\w+)", PTX.read_text())
    code = f"""
        import ctypes
        annpar.IVFIndex(device="cuda")
        count = ctypes.CDLL("libcuda.so.1").emulator_get
        print([kernel for kernel in {kernels} if not count(kernel.encode())])
        """
    assert kernels
    assert run(code).stdout == "[]\n"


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
    assert "st.release.sys" in ptx
    for kernel in ("rank_one", "settle"):  # the last block to arrive reads what the others wrote
        body = ptx.partition(f".entry {kernel}(")[2].partition(".entry")[0]
        assert re.search(r"membar\.gl;[^$]*atom\.global\.add[^$]*membar\.gl;", body)
    assert ".nc." not in ptx


@pytest.mark.parametrize("architecture", [75, 80, 86, 87, 89, 90])
def test_the_ptx_assembles_with_no_local_memory(emulator, architecture):
    """The driver would allocate local memory at a launch, and so stall every stream."""
    ptxas = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    command = [ptxas, "-v", "-Werror", f"-arch=sm_{architecture}", PTX, "-o", os.devnull]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes stack frame", report)) == {"0"}
    # Four blocks fill half of an A100's or H100's multiprocessor, which has 65,536 registers.
    scans = re.findall(r"for scan_\w+\n.*\n.*Used (\d+) registers, (\d+) bytes smem", report)
    assert len(scans) == 2
    assert all(int(registers) <= 64 and int(shared) <= 40_000 for registers, shared in scans)


def test_the_bound_calls_agree_with_cuda_h(emulator):
    command = ["make", "-s", "prototypes", f"PYTHON={sys.executable}"]
    assert subprocess.run(command, cwd=ROOT / "cuda" / "emulator").returncode == 0
