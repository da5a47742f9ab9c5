"""Arrays on a GPU as input and as results. With --gpu, also those of PyTorch, CuPy and JAX."""

import gc
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from driver_arrays import Array, Borrowed, DLPackArray, Driver, InterfaceArray
from examples import examples
from helpers import ROOT, VARIANTS, assert_same, run, sample
from numpy.testing import assert_array_equal

import annpar
from annpar._index.device_array import upload

VECTORS, QUERIES = sample(300), sample(6, seed=1)
SLAB_BYTES = 16 << 20
VIEWS = {
    "contiguous": lambda base: base,
    "one row": lambda base: base[7],
    "one column": lambda base: base[:, 7],
    "a block": lambda base: base[5:30:2, 3:20],
    "every other column": lambda base: base[:, ::2],
    "transposed": lambda base: base.T,
    "reversed": lambda base: base[::-3, ::-1],
    "broadcast": lambda base: np.broadcast_to(base[2], (5, base.shape[1])),
    "constant": lambda base: np.broadcast_to(base[2:3, 4:5], (5, 3)),
    "overlapping": lambda base: np.lib.stride_tricks.sliding_window_view(base[1], 4),
}
either_protocol = pytest.mark.parametrize("kind", [DLPackArray, InterfaceArray])


@pytest.fixture
def driver():
    opened = Driver()
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def index():
    with VARIANTS["cuda-flat"].built(VECTORS) as built:
        yield built


def as_stored(vectors):
    """What an index holds once it has been given the vectors."""
    index = annpar.IVFIndex(lists=1)
    return index.get(index.add(vectors))


def assert_stored_as(vectors, expected):
    assert_array_equal(as_stored(vectors), np.atleast_2d(np.float32(expected)), strict=True)


def on_host(found):
    assert type(found.ids) is type(found.distances) is annpar.DeviceArray
    return annpar.Neighbors(np.asarray(found.ids), np.asarray(found.distances))


def start_new_slabs():
    """Fill more device memory with results than is kept at once, and drop them."""
    for _ in range(40):
        upload([np.full(SLAB_BYTES // 16, 255, np.uint8)], 0)


@either_protocol
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "uint8"])
def test_any_layout_and_type_is_read_as_numpy_reads_it(driver, kind, view, dtype):
    array = kind(driver, abs(10 * sample(40, 24)).astype(dtype), VIEWS[view])
    assert_stored_as(array, array.host)


def test_bfloat16_is_read_exactly(driver):
    array = DLPackArray(driver, VECTORS.astype(ml_dtypes.bfloat16), VIEWS["a block"])
    assert_stored_as(array, array.host)


@pytest.mark.parametrize(
    ("shape", "view"),
    [
        ((1100, 1000), lambda base: base),
        ((1100, 1000), lambda base: base[:, 1:900]),
        ((110, 24_000), lambda base: base[::-1, 5:6005]),
        ((3, 600_000), lambda base: base[::2, 1:].T),
    ],
    ids=["one run", "short gaps", "long gaps", "long rows"],
)
def test_large_arrays_go_in_pieces(driver, shape, view, monkeypatch):
    monkeypatch.setattr(annpar._inputs.gpu_arrays, "_BYTES_AT_ONCE", 3 << 20)
    array = DLPackArray(driver, np.arange(np.prod(shape), dtype=np.int32).reshape(shape), view)
    assert_array_equal(annpar._inputs.gpu_arrays.on_host("array", array), array.host, strict=True)


@either_protocol
def test_a_read_waits_for_the_producers_stream(driver, emulator, kind):
    emulator["jitter"] = 2000
    assert_stored_as(kind(driver, VECTORS, steps=50), VECTORS)


def test_a_tensor_is_read_on_pytorchs_current_stream(driver, emulator, monkeypatch):
    class Tensor(Array):
        is_cuda, layout, dtype = True, "strided", "torch.bfloat16"
        shape = property(lambda self: self.host.shape)

        def resolve_neg(self):
            return self

        def get_device(self):
            return 0

        def is_contiguous(self):
            return False

        def stride(self):
            return [stride // 2 for stride in self.host.strides]

        def data_ptr(self):
            return self.start + self.offset

    cuda = SimpleNamespace(current_stream=lambda gpu: SimpleNamespace(cuda_stream=driver.stream))
    torch = SimpleNamespace(Tensor=Tensor, strided=Tensor.layout, cuda=cuda)
    monkeypatch.setitem(sys.modules, "torch", torch)
    emulator["jitter"] = 2000
    tensor = Tensor(driver, VECTORS.astype(ml_dtypes.bfloat16), VIEWS["a block"], steps=50)
    tensor.produce_on(driver.stream)
    assert_stored_as(tensor, tensor.host)


@either_protocol
@pytest.mark.parametrize("name", ["graph", "pq", "cuda-flat"])
def test_every_call_takes_them(driver, kind, name):
    def lived(convert):
        index = VARIANTS[name].new()
        if not VARIANTS[name].is_graph:
            index.train(convert(VECTORS))
        index.add(convert(VECTORS[:200]), convert(np.arange(200) * 3))
        index.upsert([convert(row) for row in VECTORS[200:203]], convert(np.int32([0, 3, 1000])))
        with annpar.Ingestor(index) as feed:
            feed.put(convert(VECTORS[250]), convert(np.array(2000)))
        assert index.remove(convert(np.array([6, 7]))) == 1
        assert convert(np.array(2000)) in index
        assert_array_equal(index.get(convert(np.array([2000, 0]))), VECTORS[[250, 200]])
        index.tune(convert(QUERIES))
        allowed = convert(np.arange(0, 600, 2))
        return [
            index.search(convert(QUERIES), filter=allowed),
            index.search(convert(QUERIES[0]), filter=annpar.Filter(allowed, exclude=True)),
            index.search(convert(QUERIES[:0])),
            index.search(convert(QUERIES[0]), filter=[]),
            index.within(convert(QUERIES[0]), 200),
            *index.within(convert(QUERIES), 100),
        ]

    results = lived(lambda values: kind(driver, values))
    for found, expected in zip(results, lived(np.asarray), strict=True):
        if VARIANTS[name].on_gpu:
            found = on_host(found)
        assert type(found.ids) is np.ndarray
        assert_same(found, expected)


def test_results_are_shared_by_both_protocols(driver, index):
    found = index.search(DLPackArray(driver, QUERIES), 5)
    for array, expected in zip(found, index.search(QUERIES, 5), strict=True):
        borrowed, interface = Borrowed(driver, array), array.__cuda_array_interface__
        address, is_read_only = interface["data"]
        assert (address, address % 256, is_read_only) == (borrowed.address, 0, False)
        reads = borrowed.queue_read(), driver.queue_read(address, array.shape, interface["typestr"])
        driver.wait()
        borrowed.release()
        for read in reads:
            assert_array_equal(read, expected, strict=True)
        assert (len(array), array.dtype, array.tolist()) == (6, expected.dtype, expected.tolist())
    assert repr(found.ids) == "<annpar.DeviceArray of int64, shape (6, 5), on cuda:0>"


def test_a_result_is_copied_only_on_request(driver, index):
    ids = index.search(DLPackArray(driver, QUERIES)).ids
    copier = SimpleNamespace(
        __dlpack__=lambda **options: ids.__dlpack__(copy=True),
        __dlpack_device__=ids.__dlpack_device__,
    )
    copy = Borrowed(driver, copier)
    read = copy.queue_read()
    driver.wait()
    copy.release()
    assert copy.address != ids.__cuda_array_interface__["data"][0]
    assert_array_equal(read, index.search(QUERIES).ids)
    with pytest.raises(BufferError, match="is on cuda:0"):
        ids.__dlpack__(dl_device=(1, 0))
    with pytest.raises(TypeError, match=r"numpy\.asarray"):
        pickle.dumps(ids)


def test_recall_takes_them(driver, index):
    truth = index.search(QUERIES, exact=True)
    found = index.search(DLPackArray(driver, QUERIES), filter=np.arange(150), exact=True)
    share = (truth.ids < 150).mean()
    assert annpar.recall(found, truth) == pytest.approx(share)
    assert annpar.recall(found.ids, InterfaceArray(driver, truth.ids)) == pytest.approx(share)


def test_results_outlive_their_index_and_their_arrays(driver):
    with VARIANTS["cuda-flat"].built(VECTORS) as index:
        expected = index.search(QUERIES).ids
        borrowed = Borrowed(driver, index.search(DLPackArray(driver, QUERIES)).ids)
    gc.collect()
    start_new_slabs()
    read = borrowed.queue_read()
    driver.wait()
    borrowed.release()
    assert_array_equal(read, expected)


def test_a_dropped_result_stays_as_it_is_for_queued_work(driver, emulator, index):
    queries, others = DLPackArray(driver, QUERIES), DLPackArray(driver, VECTORS[:6])
    expected = index.search(QUERIES).ids
    borrowed = Borrowed(driver, index.search(queries).ids)
    emulator["jitter"] = 1000
    driver.dawdle(driver.stream, 600)
    read = borrowed.queue_read()
    borrowed.release()
    index.search(others)
    start_new_slabs()
    driver.wait()
    assert_array_equal(read, expected)


def test_searches_free_nothing_and_dropped_results_do_not_pile_up(driver, emulator, index):
    query = DLPackArray(driver, QUERIES[0])
    index.search(query)
    gc.collect()
    live, frees = emulator["live"], emulator["cuMemFree_v2"]
    for _ in range(50):
        found = index.search(query)
        found.ids.__dlpack__()  # a capsule that nobody takes
        Borrowed(driver, found.distances).release()
    assert emulator["cuMemFree_v2"] - frees <= 1
    del found
    start_new_slabs()
    assert emulator["live"] <= live


def test_threads_keep_their_arrays_apart(driver, index):
    queries = [DLPackArray(driver, VECTORS[row]) for row in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda query: index.search(query, 1), queries))
    assert [found.ids.tolist() for found in results] == [[row] for row in range(40)]


@either_protocol
def test_bad_arrays_are_refused(driver, index, kind):
    with_nan = np.where(np.arange(6)[:, None] == 4, np.nan, QUERIES)
    for values, error, cause in (
        (with_nan, ValueError, "row 4"),
        (QUERIES[:, :5], ValueError, "5"),
        (QUERIES[None], ValueError, "3 dimensions"),
        (np.complex64(QUERIES), TypeError, "on a GPU and holds complex64"),
    ):
        for call in (index.add, index.search):
            with pytest.raises(error, match=cause):
                call(kind(driver, values))
    with pytest.raises(TypeError, match="booleans"):
        index.search(QUERIES, filter=kind(driver, np.ones(300, bool)))
    assert len(index) == len(VECTORS)


def test_an_interface_that_cannot_be_read_is_refused(driver, index):
    interface = InterfaceArray(driver, QUERIES).__cuda_array_interface__
    for change, error, cause in (
        ({"mask": object()}, ValueError, "has a mask"),
        ({"data": (QUERIES.ctypes.data, False)}, annpar.DeviceError, "no GPU is known to have"),
    ):
        with pytest.raises(error, match=cause):
            index.search(SimpleNamespace(__cuda_array_interface__=interface | change))


def test_a_driver_error_at_each_call_is_an_exception_and_leaks_nothing(emulator):
    code = """
        import ctypes, itertools
        from types import SimpleNamespace
        from annpar._index.device_array import upload
        from annpar._inputs.gpu_arrays import on_host

        driver = ctypes.CDLL("libcuda.so.1")

        def round_trip(fail_at):
            driver.emulator_set(b"fail_at", ctypes.c_long(fail_at))
            [array] = upload([np.arange(5)], 0)
            interface = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
            assert array.tolist() == on_host("", interface).tolist() == [0, 1, 2, 3, 4]

        for is_warm in (False, True):
            for call in itertools.count(1):
                if is_warm:
                    round_trip(0)
                try:
                    round_trip(call)
                except annpar.DeviceError as error:
                    print(error)
                else:
                    assert driver.emulator_get(b"fail_at"), "a failure went unreported"
                    break
        # The context, a slab, and two streams with their pinned memory.
        assert driver.emulator_get(b"live") == 6
        """
    errors = run(code).stdout
    for call in ("cuMemAlloc", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuPointerGetAttribute"):
        assert f"{call} gave CUDA_ERROR_UNKNOWN" in errors


def test_a_forked_child_is_told_to_spawn_and_may_drop_results():
    code = """
        import os
        from annpar._index.device_array import upload
        [array] = upload([np.arange(3)], 0)
        capsule = array.__dlpack__()
        if os.fork() == 0:
            try:
                array.tolist()
            except annpar.DeviceError as error:
                print(error, flush=True)
            del array, capsule
            os._exit(0)
        assert os.wait()[1] == 0
        assert array.tolist() == [0, 1, 2]
        """
    assert '"spawn"' in run(code).stdout


# The rest needs a real GPU.


@pytest.fixture
def real_gpu(request):
    if not request.config.getoption("gpu"):
        pytest.skip("it needs a GPU")


@pytest.fixture
def torch(real_gpu):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(real_gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(real_gpu):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


def keep_busy(torch):
    """Queue a kernel of some tenths of a second on PyTorch's current stream."""
    torch.cuda._sleep(500_000_000)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_pytorchs_tensors_are_read(torch, dtype):
    tensor = torch.tensor(VECTORS, device="cuda", dtype=getattr(torch, dtype), requires_grad=True)
    for view in (tensor, tensor[3], tensor.T, tensor[::2, 1:9], tensor[0].expand(4, -1)):
        assert_stored_as(view, view.detach().float().cpu().numpy())
    assert_stored_as(list(tensor[:3]), tensor[:3].detach().float().cpu().numpy())
    assert_stored_as(torch.tensor(VECTORS).pin_memory(), VECTORS)


def test_pytorch_shares_the_results(torch, index):
    queries, allowed = torch.tensor(QUERIES, device="cuda"), torch.arange(100, device="cuda")
    found = index.search(queries, filter=allowed)
    for array, expected in zip(found, index.search(QUERIES, filter=range(100)), strict=True):
        for tensor in (torch.from_dlpack(array), torch.as_tensor(array)):
            assert tensor.is_cuda
            assert tensor.data_ptr() == array.__cuda_array_interface__["data"][0]
            assert_array_equal(tensor.cpu().numpy(), expected, strict=True)
    assert annpar.recall(torch.from_dlpack(found.ids), found) == 1
    assert torch.from_dlpack(index.search(queries, filter=[]).ids).shape == (6, 0)


def test_the_example_in_the_docs_runs(torch):
    names = {}
    exec(examples(ROOT / "docs" / "api.md", "py"), names)
    names["index"].close()
    assert torch.equal(names["neighbours"][:, 0], names["vectors"][:1000])


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_search_waits_for_pytorchs_stream(torch, index, on_side_stream):
    expected, source = index.search(QUERIES), torch.tensor(QUERIES, device="cuda")
    queries = torch.zeros_like(source)
    index.search(queries)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        keep_busy(torch)
        queries.copy_(source)
        assert not stream.query()
        assert_same(on_host(index.search(queries)), expected)


@pytest.mark.parametrize("take", ["from_dlpack", "as_tensor"])
def test_pytorchs_queued_work_reads_a_dropped_result(torch, index, take):
    queries, others = (torch.tensor(rows, device="cuda") for rows in (QUERIES, VECTORS[:6]))
    ids = getattr(torch, take)(index.search(queries).ids)
    kept = torch.zeros_like(ids)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        keep_busy(torch)
        kept.copy_(ids)
    del ids
    assert not stream.query()
    index.search(others)
    start_new_slabs()
    stream.synchronize()
    assert_array_equal(kept.cpu().numpy(), index.search(QUERIES).ids)


def test_no_call_ruins_another_threads_graph_capture(torch):
    code = """
        import torch
        from concurrent.futures import ThreadPoolExecutor
        from test_device_arrays import QUERIES, VECTORS, start_new_slabs

        indexes = [VARIANTS["cuda-flat"].built(VECTORS)]
        queries = torch.tensor(QUERIES, device="cuda")
        calls = {
            "search": lambda: indexes[0].search(QUERIES[0]),
            "search a batch": lambda: indexes[0].search(QUERIES),
            "search a tensor": lambda: indexes[0].search(queries).ids.tolist(),
            "add": lambda: indexes[0].add(sample(20_000)),
            "free results": start_new_slabs,
            "open": lambda: indexes.append(VARIANTS["cuda-pq"].built(VECTORS)),
            "close": lambda: indexes.pop().close(),
        }
        counter = torch.zeros(1, device="cuda").add_(0)
        with ThreadPoolExecutor(1) as other_thread:
            for name, call in calls.items():
                print(name, file=sys.stderr)
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, capture_error_mode="global"):
                    counter.add_(1)
                    other_thread.submit(call).result()
                    counter.add_(1)
                graph.replay()
        print(int(counter.item()), 2 * len(calls))
        """
    counted, expected = run(code).stdout.split()
    assert counted == expected


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyInterface], ids=["dlpack", "interface"])
def test_cupys_arrays_are_read_in_order_with_its_stream(cupy, torch, index, wrap):
    for dtype in (np.float32, np.float16):
        array = cupy.asarray(VECTORS.astype(dtype))
        for view in (array, array.T, array[::-2, 1:9]):
            assert_stored_as(wrap(view), view.get())

    expected, source = index.search(QUERIES), cupy.asarray(QUERIES)
    queries = cupy.zeros_like(source)
    index.search(wrap(queries))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            keep_busy(torch)
        queries[...] = source
        assert_same(on_host(index.search(wrap(queries))), expected)


def test_cupy_shares_the_results(cupy, index):
    for array, expected in zip(
        index.search(cupy.asarray(QUERIES)), index.search(QUERIES), strict=True
    ):
        for shared in (cupy.asarray(array), cupy.from_dlpack(array)):
            assert shared.data.ptr == array.__cuda_array_interface__["data"][0]
            assert_array_equal(shared.get(), expected, strict=True)


def test_jaxs_arrays_go_in_and_out(jax, index):
    numpy = jax.numpy
    for dtype in (numpy.float32, numpy.float16, numpy.bfloat16):
        array = numpy.asarray(VECTORS, dtype)
        assert_stored_as(array, np.asarray(array))

    @jax.jit
    def slowly(queries, square):
        power = jax.lax.fori_loop(0, 50, lambda _, power: power @ square, square)
        return queries * power[0, 0]

    found = index.search(slowly(numpy.asarray(QUERIES), numpy.eye(4096)))
    for array, expected in zip(found, index.search(QUERIES), strict=True):
        assert_array_equal(np.asarray(numpy.from_dlpack(array)), expected)
    assert type(found.ids) is annpar.DeviceArray
