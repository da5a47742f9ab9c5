"""DLPack's capsules, in the layout without a version, which every library reads and writes."""

import ctypes
import functools
from typing import Any

import numpy as np

# These are members of enum DLDeviceType.
CUDA = 2
CUDA_MANAGED = 13
# These are members of enum DLDataTypeCode.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6


class Tensor(ctypes.Structure):
    """A DLTensor, with which a capsule's DLManagedTensor starts. Its strides count values."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    def type_name(self) -> str:
        if self.code == _BOOL:
            return "bool"
        if self.code in _KINDS and self.lanes == 1:
            return f"{_KINDS[self.code]}{self.bits}"
        return f"DLPack's type {self.code} of {self.bits} bits"


@functools.cache
def _capsule_pointer() -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))


def tensor_in(capsule: object) -> Tensor:
    """A view of a capsule's tensor. The capsule still owns it, and frees it when it dies."""
    get_pointer = _capsule_pointer()
    return Tensor.from_address(get_pointer(capsule, b"dltensor"))


class _Carrier(np.ndarray):
    """A host array that is never read, and that keeps `owner` alive."""

    owner: object


def capsule(
    owner: object, gpu: int, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> object:
    """A capsule of contiguous device memory, whose consumer keeps `owner` alive.

    numpy makes it, and it is then pointed at the device. A deleter has to be C, since it can
    run on any thread or as the interpreter exits, and numpy's is.
    """
    carrier = _Carrier(shape, dtype)
    carrier.owner = owner
    made = carrier.__dlpack__()
    tensor = tensor_in(made)
    tensor.data = address
    tensor.byte_offset = 0
    tensor.device_type = CUDA
    tensor.device_id = gpu
    return made
