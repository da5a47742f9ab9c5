"""The names of devices, and their numbers in the library."""

import re
import reprlib
from contextlib import suppress
from typing import Any

from annpar._errors import DeviceError
from annpar._native._ffi import ffi
from annpar._native.library import library

AS_SAVED, CPU, _CUDA = -1, 0, 1  # enum annpar_device


def devices() -> list[str]:
    """The devices that an `IVFIndex` can use: "cpu", and "cuda:0" and so on for each GPU.

    It starts CUDA, which a child that is forked later cannot use.
    """
    native, found = library(), ["cpu"]
    with suppress(DeviceError):
        for gpu in range(native.call("annpar_gpu_count")):
            with suppress(DeviceError):
                name = ffi.new("char[]", native.c.ANNPAR_MESSAGE_BYTES)
                native.call("annpar_gpu_describe", gpu, name)
                found.append(name_of(_CUDA + gpu))
    return found


def number_of(device: Any) -> int:
    if type(device).__module__ == "torch":
        device = str(device)
    named = isinstance(device, str) and re.fullmatch(r"cpu|cuda(?::([0-9]{1,9}))?", device)
    if not named:
        kind = ValueError if isinstance(device, str) else TypeError
        raise kind(f"device is {reprlib.repr(device)}; expected 'cpu', 'cuda' or such as 'cuda:1'")
    if device == "cpu":
        return CPU
    return _CUDA + int(named[1] or 0)


def name_of(number: int) -> str:
    return "cpu" if number == CPU else f"cuda:{number - _CUDA}"
