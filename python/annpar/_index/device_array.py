"""Results on a GPU, which other libraries take without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from annpar._inputs import dlpack, gpu_arrays
from annpar._native import devices
from annpar._native.library import Handle


class DeviceArray:
    """Ids or distances on a GPU, which a search there returns for queries that are on one.

    `torch.from_dlpack`, `torch.as_tensor`, `cupy.asarray` and `jax.numpy.from_dlpack` share its
    memory, and any stream may read it at once. `numpy.asarray` copies it to the host.
    """

    __slots__ = ("_address", "_buffer", "_gpu", "dtype", "shape")

    def __init__(self, buffer: Handle, gpu: int, address: int, like: NDArray[Any]) -> None:
        self._buffer = buffer
        self._gpu = gpu
        self._address = address
        self.shape: tuple[int, ...] = like.shape
        self.dtype: np.dtype[Any] = like.dtype

    @property
    def device(self) -> str:
        return f"cuda:{self._gpu}"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address = 0 if 0 in self.shape else self._address
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (address, False),
            "strides": None,
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The values are there already, so the consumer's stream has nothing to wait for."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"this array is on {self.device}; take it there, and then move it")
        if copy:
            [duplicate] = upload([self.__array__()], self._gpu)
            return duplicate.__dlpack__()
        return dlpack.capsule(self._buffer, self._gpu, self._address, self.shape, self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"this array is on {self.device}, so numpy needs a copy of it")
        return np.asarray(gpu_arrays.on_host("this array", self), dtype)

    def tolist(self) -> Any:
        return self.__array__().tolist()

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> Any:
        raise TypeError(f"this array is on {self.device}; pickle or copy numpy.asarray of it")

    def __repr__(self) -> str:
        return f"<annpar.DeviceArray of {self.dtype}, shape {self.shape}, on {self.device}>"


def upload(arrays: Sequence[NDArray[Any]], gpu: int) -> list[Any]:
    """Put contiguous arrays on a GPU, in one buffer and with one copy."""
    buffer, addresses = devices.upload(arrays, gpu)
    return [
        DeviceArray(buffer, gpu, address, like=array)
        for array, address in zip(arrays, addresses, strict=True)
    ]
