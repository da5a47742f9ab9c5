"""A small array library on the CUDA driver, real or emulated, that speaks both protocols."""

import ctypes
import functools
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_void_p

import numpy as np

RELAXED = 2
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}  # numpy's kind for bfloat16 is V
USED = b"used_dltensor"


class ManagedTensor(ctypes.Structure):
    """As dlpack.h declares it, and not taken from annpar."""

    _fields_ = (
        ("data", c_size_t),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_size_t),
        ("manager", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
    )


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_function("PyCapsule_New", ctypes.py_object, c_void_p, c_void_p, c_void_p)
open_capsule = python_function("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
name_capsule = python_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)


class Driver:
    """One stream on the first GPU. What it allocates lasts until `close`."""

    def __init__(self):
        self._library, self._context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        assert self._library.cuInit(0) == 0
        assert self._library.cuDevicePrimaryCtxRetain(byref(self._context), 0) == 0
        stream = c_void_p()
        self.call("cuStreamCreateWithPriority", byref(stream), 1, 0)
        self.stream = stream.value
        self._undo = [("cuStreamDestroy_v2", stream)]
        self._scratch = self.allocate(4)

    def call(self, name, *arguments):
        mode = ctypes.c_int(RELAXED)
        self._library.cuCtxPushCurrent_v2(self._context)
        self._library.cuThreadExchangeStreamCaptureMode(byref(mode))
        result = getattr(self._library, name)(*arguments)
        self._library.cuThreadExchangeStreamCaptureMode(byref(mode))
        self._library.cuCtxPopCurrent_v2(byref(c_void_p()))
        assert result == 0, name

    def close(self):
        for name, argument in reversed(self._undo):
            self.call(name, argument)
        self._library.cuDevicePrimaryCtxRelease_v2(0)

    def allocate(self, size):
        address = c_size_t()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 4)))
        self._undo.append(("cuMemFree_v2", address))
        return address.value

    def pinned(self, size):
        memory = c_void_p()
        self.call("cuMemHostAlloc", byref(memory), c_size_t(max(size, 4)), 0)
        self._undo.append(("cuMemFreeHost", memory))
        return np.ctypeslib.as_array(ctypes.cast(memory, POINTER(c_uint8)), (size + 1,))[:size]

    def dawdle(self, stream, steps):
        for _ in range(steps):
            where = c_size_t(self._scratch), 0, c_size_t(1), c_void_p(stream)
            self.call("cuMemsetD32Async", *where)

    def queue_write(self, address, pinned, stream):
        where = c_size_t(address), c_void_p(pinned.ctypes.data), c_size_t(pinned.size)
        if pinned.size:
            self.call("cuMemcpyHtoDAsync_v2", *where, c_void_p(stream))

    def queue_read(self, address, shape, dtype):
        """The result holds the values after `wait`."""
        pinned = self.pinned(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        where = c_void_p(pinned.ctypes.data), c_size_t(address), c_size_t(pinned.size)
        if pinned.size:
            self.call("cuMemcpyDtoHAsync_v2", *where, c_void_p(self.stream))
        return pinned.view(dtype).reshape(shape)

    def wait(self):
        self.call("cuStreamSynchronize", c_void_p(self.stream))


class Array:
    """A view of `base` on the GPU. Its values arrive only when it is exported, after some steps."""

    def __init__(self, driver, base, view=lambda base: base, steps=0):
        base = np.array(base, order="C")
        self.driver, self.host, self.steps = driver, view(base), steps
        self._pinned = driver.pinned(base.nbytes)
        self._pinned[:] = base.reshape(-1).view(np.uint8)
        self.start = driver.allocate(base.nbytes)
        self.offset = self.host.ctypes.data - base.ctypes.data

    def produce_on(self, stream):
        self.driver.dawdle(stream, self.steps)
        self.driver.queue_write(self.start, self._pinned, stream)


class InterfaceArray(Array):
    @property
    def __cuda_array_interface__(self):
        self.produce_on(self.driver.stream)
        address = self.start + self.offset if self.host.size else 0
        described = {key: self.host.__array_interface__[key] for key in ("shape", "strides")}
        typed = {"typestr": self.host.dtype.str, "data": (address, False)}
        return {"version": 3, "stream": self.driver.stream, **described, **typed}


class DLPackArray(Array):
    NAME = ctypes.c_char_p(b"dltensor")

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream):
        self.produce_on(stream)
        return new_capsule(ctypes.addressof(self._tensor), self.NAME, None)

    @functools.cached_property
    def _tensor(self):
        host, numbers = self.host, c_int64 * self.host.ndim
        strides = numbers(*(stride // host.itemsize for stride in host.strides))
        dtype = TYPE_CODES[host.dtype.kind], 8 * host.itemsize, 1
        layout = numbers(*host.shape), None if host.flags.c_contiguous else strides
        return ManagedTensor(self.start, (2, 0), host.ndim, *dtype, *layout, self.offset)


class Borrowed:
    """A consumer's hold on another library's array, by DLPack, until `release`."""

    def __init__(self, driver, array):
        capsule = array.__dlpack__(stream=driver.stream, max_version=(1, 0))
        self._tensor = tensor = ManagedTensor.from_address(open_capsule(capsule, b"dltensor"))
        name_capsule(capsule, USED)
        assert tuple(tensor.device) == array.__dlpack_device__() == (2, 0)
        self._driver, self.address = driver, tensor.data + tensor.byte_offset
        self.shape = tuple(tensor.shape[: tensor.ndim])
        self.dtype = np.dtype(f"{'iuf'[tensor.code]}{tensor.bits // 8}")

    def queue_read(self):
        return self._driver.queue_read(self.address, self.shape, self.dtype)

    def release(self):
        self._tensor.deleter(ctypes.addressof(self._tensor))
