"""The names of devices, their numbers in the library, and copies to and from a GPU."""

import re
import reprlib
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from annpar._errors import DeviceError
from annpar._native import header
from annpar._native._ffi import ffi
from annpar._native.library import Handle, library

AS_SAVED = header.constant("ANNPAR_AS_SAVED")
CPU = header.constant("ANNPAR_CPU")
_FIRST_GPU = header.constant("ANNPAR_CUDA")

_NAME = re.compile(r"cpu|cuda(?::(?P<gpu>[0-9]{1,9}))?")
_ALIGNMENT = 256  # DLPack asks for this.


def devices() -> list[str]:
    """The devices that an `IVFIndex` can use: "cpu", and "cuda:0" and so on for each GPU.

    It starts CUDA, which a child that is forked later cannot use.
    """
    try:
        count = library().call("annpar_gpu_count")
    except DeviceError:
        count = 0
    gpus = [name_of(_FIRST_GPU + gpu) for gpu in range(count) if _is_usable(gpu)]
    return ["cpu", *gpus]


def _is_usable(gpu: int) -> bool:
    try:
        library().call("annpar_gpu_describe", gpu, ffi.new("char[]", header.MESSAGE_BYTES))
    except DeviceError:
        return False
    return True


def number_of(device: Any) -> int:
    """The library's number for a device's name, or for a `torch.device`."""
    if type(device).__module__ == "torch":
        device = str(device)
    match = _NAME.fullmatch(device) if isinstance(device, str) else None
    if match is None:
        error = ValueError if isinstance(device, str) else TypeError
        raise error(f"device is {reprlib.repr(device)}; expected 'cpu', 'cuda' or such as 'cuda:1'")
    if device == "cpu":
        return CPU
    return _FIRST_GPU + int(match["gpu"] or 0)


def name_of(number: int) -> str:
    return "cpu" if number == CPU else f"cuda:{number - _FIRST_GPU}"


def gpu_with(address: int) -> int:
    """The number of the GPU whose memory has an address."""
    return library().call("annpar_gpu_locate", address)


class BorrowedStream(Handle):
    """A CUDA stream that is the caller's for as long as this object lives."""

    def __init__(self, gpu: int) -> None:
        super().__init__()
        self.stream = self.library.call("annpar_gpu_borrow_stream", gpu, self.out)


def download(rows: NDArray[Any], gpu: int, address: int, pitch: int, stream: int) -> None:
    """Fill contiguous rows from those at `address`, which start `pitch` bytes apart.

    It first waits for the work on `stream`, unless that is 0.
    """
    row_bytes = rows.nbytes // len(rows)
    out = ffi.from_buffer(rows)
    library().call("annpar_gpu_download", gpu, address, len(rows), row_bytes, pitch, stream, out)


def upload(arrays: Sequence[NDArray[Any]], gpu: int) -> tuple[Handle, list[int]]:
    """Copy contiguous arrays to one buffer on a GPU, and return it and each array's address."""
    offsets = []
    size = 0
    for array in arrays:
        offsets.append(size)
        padding = -array.nbytes % _ALIGNMENT
        size += array.nbytes + padding

    packed = ffi.new("char[]", size)
    for array, offset in zip(arrays, offsets, strict=True):
        ffi.memmove(packed + offset, array, array.nbytes)

    buffer = Handle()
    address = buffer.library.call("annpar_gpu_upload", gpu, packed, size, buffer.out)
    return buffer, [address + offset for offset in offsets]
