"""Copies other libraries' arrays from a GPU to the host, after the work queued on their streams."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annpar._inputs import dlpack
from annpar._native import devices

_NO_STREAM = 0
_LEGACY_STREAM = 1
_BYTES_AT_ONCE = 64 << 20  # Ctrl-C gets through between two copies.
_NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_STORED_AS = {name: np.dtype(name) for name in _NUMPY_TYPES.split()}
_STORED_AS["bfloat16"] = np.dtype(np.uint16)


class Copy(NamedTuple):
    """An array's values, and the number of the GPU that they came from."""

    values: NDArray[Any]
    gpu: int


class _Source(NamedTuple):
    """An array in device memory. Its strides count bytes, and None is contiguous."""

    gpu: int
    stream: int
    address: int
    dtype: np.dtype[Any]
    shape: Sequence[int]
    strides: Sequence[int] | None


def may_be_on_gpu(kind: type) -> bool:
    if issubclass(kind, np.ndarray):
        return False
    return hasattr(kind, "__dlpack_device__") or hasattr(kind, "__cuda_array_interface__")


def to_host(name: str, values: Any) -> Copy | None:
    """A copy of an array that is on a GPU, or None for anything else."""
    if isinstance(values, np.ndarray):
        return None
    tensor_class = getattr(sys.modules.get("torch"), "Tensor", None)
    if tensor_class is not None and isinstance(values, tensor_class):
        return _from_tensor(name, values)
    if hasattr(type(values), "__dlpack_device__"):
        return _from_dlpack(name, values)
    interface = getattr(values, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(name, interface)


def on_host(name: str, values: Any) -> Any:
    """`values`, or its copy if it is on a GPU."""
    copy = to_host(name, values)
    return values if copy is None else copy.values


def _from_tensor(name: str, tensor: Any) -> Copy | None:
    """PyTorch's DLPack is slow, and refuses gradients and all but the current device."""
    torch = sys.modules["torch"]
    if not tensor.is_cuda or tensor.layout is not torch.strided:
        return None
    tensor = tensor.resolve_neg()
    type_name = str(tensor.dtype).removeprefix("torch.")
    dtype = _stored_as(name, type_name)
    gpu = tensor.get_device()
    stream = torch.cuda.current_stream(gpu).cuda_stream or _LEGACY_STREAM
    strides = None if tensor.is_contiguous() else _in_bytes(tensor.stride(), dtype)
    source = _Source(gpu, stream, tensor.data_ptr(), dtype, tensor.shape, strides)
    return Copy(_widened(_download(source), type_name), gpu)


def _from_dlpack(name: str, array: Any) -> Copy | None:
    try:
        device_type, gpu = array.__dlpack_device__()
    except Exception:  # Arrow's lists and JAX's sharded arrays refuse, and numpy reads both.
        return None
    if device_type not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return None
    loan = devices.BorrowedStream(gpu)
    capsule = array.__dlpack__(stream=loan.stream)  # That stream now waits for the array's work.
    tensor = dlpack.tensor_in(capsule)
    type_name = tensor.type_name()
    dtype = _stored_as(name, type_name)
    strides = _in_bytes(tensor.strides[: tensor.ndim], dtype) if tensor.strides else None
    address = tensor.data + tensor.byte_offset
    source = _Source(gpu, loan.stream, address, dtype, tensor.shape[: tensor.ndim], strides)
    return Copy(_widened(_download(source), type_name), gpu)


def _from_interface(name: str, interface: dict[str, Any]) -> Copy:
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask; expected a plain array")
    dtype = np.dtype(interface["typestr"])
    _require_supported(name, dtype.name)
    address, _ = interface["data"]
    gpu = devices.gpu_with(address) if address else 0  # An empty array has no address.
    stream = interface.get("stream") or _NO_STREAM
    source = _Source(gpu, stream, address, dtype, interface["shape"], interface.get("strides"))
    return Copy(_download(source), gpu)


def _stored_as(name: str, type_name: str) -> np.dtype[Any]:
    _require_supported(name, type_name)
    return _STORED_AS[type_name]


def _require_supported(name: str, type_name: str) -> None:
    if type_name not in _STORED_AS:
        raise TypeError(
            f"{name} is on a GPU and holds {type_name}; "
            "expected integers, bfloat16, float16, float32 or float64"
        )


def _in_bytes(strides: Sequence[int], dtype: np.dtype[Any]) -> list[int]:
    return [stride * dtype.itemsize for stride in strides]


def _widened(values: NDArray[Any], type_name: str) -> NDArray[Any]:
    """numpy lacks bfloat16, which is the upper half of a float32."""
    if type_name != "bfloat16":
        return values
    bits = values.astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def _download(source: _Source) -> NDArray[Any]:
    has_rows = len(source.shape) > 0 and 0 not in source.shape
    if source.strides is not None and has_rows:
        return _download_strided(source, source.strides)
    values = np.empty(source.shape, source.dtype)
    if values.size:
        _fill(values.reshape(-1, 1), source, source.address, values.itemsize)
    return values


def _download_strided(source: _Source, strides: Sequence[int]) -> NDArray[Any]:
    """Leave out the gaps along the axis with the longest stride, which can dwarf the values."""
    shape = source.shape
    steps = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
    outer = max(range(len(shape)), key=lambda axis: abs(steps[axis]))
    inner = [axis for axis in range(len(shape)) if axis != outer]
    inner_reach = sum((shape[axis] - 1) * abs(steps[axis]) for axis in inner)
    row_bytes = inner_reach + source.dtype.itemsize

    rows = np.empty((shape[outer], row_bytes), np.uint8)
    lowest_address = source.address - _bytes_before(shape, steps)
    _fill(rows, source, lowest_address, pitch=abs(steps[outer]))

    # On the host the rows lie side by side, and all other strides stay.
    steps[outer] = row_bytes if steps[outer] >= 0 else -row_bytes
    offset = _bytes_before(shape, steps)
    return np.ndarray(shape, source.dtype, buffer=rows, offset=offset, strides=steps)


def _bytes_before(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How far negative strides reach below an array's first value."""
    return sum((size - 1) * max(-stride, 0) for size, stride in zip(shape, strides, strict=True))


def _fill(rows: NDArray[Any], source: _Source, address: int, pitch: int) -> None:
    """Fill contiguous rows from those that start at `address`, `pitch` bytes apart."""
    row_bytes = rows.nbytes // len(rows)
    step = max(_BYTES_AT_ONCE // row_bytes, 1)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        devices.download(part, source.gpu, address + start * pitch, pitch, source.stream)
