"""Reads the files that public sets of vectors come in."""

import os
from collections.abc import Callable
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annpar._index.files import PathLike, require_regular

# Checking every row would read all of a file that may be larger than memory.
_SAMPLED_ROWS = 256


def read_vectors(path: PathLike) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The vectors in a file, as a read-only array that is mapped, and so takes no memory.

    Its ending gives the format: .npy, .fvecs, .ivecs, .bvecs, .fbin, .ibin, .u8bin or .i8bin.
    An ann-benchmarks .hdf5 or .h5 file gives a dict of its arrays, and needs `annpar[hdf5]`.
    A file that is truncated, or is not what its name says, raises ValueError.
    """
    name = os.fsdecode(path)
    ending = os.path.splitext(name)[1].lower()
    if ending not in _READERS:
        raise ValueError(f"{name!r} has an unknown ending; expected {', '.join(_READERS)}")
    status = os.stat(name)
    require_regular(status.st_mode, name)
    try:
        if status.st_size < 5:
            raise ValueError(f"it has only {status.st_size} bytes")
        return _READERS[ending](name)
    except ValueError as error:
        raise ValueError(
            f"{name!r} is truncated, or is no {ending} file of vectors: {error}"
        ) from None


def _sample(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLED_ROWS), dtype=np.int64)]


def _plausible(vectors: NDArray[Any]) -> NDArray[Any]:
    """Files of float32 and of int32 differ in nothing but what their values look like."""
    if vectors.itemsize == 4 and (bits := _sample(vectors)[:, :1024].view("<u4")).any():
        sizes = abs(bits[bits != 0].view("<f4"))
        # As floats, ids below 700 million are tiny, and the filler -1 is NaN.
        if (
            vectors.dtype.kind == "i"
            and np.all((sizes > 1e-12) & (sizes < 1e12))
            and sizes.size > 16
        ):
            raise ValueError("its values are floats")
        if vectors.dtype.kind == "f" and not np.any(sizes > 1e-30) and np.any(sizes < 1e-30):
            raise ValueError("its values are integers")
    return vectors


def _vecs(dtype: str, name: str) -> NDArray[Any]:
    """Each row is its dimension as an int32, and then its values."""
    data = np.memmap(name, np.uint8, "r")
    dim = int(data[:4].view("<i4")[0])
    row_bytes = 4 + dim * np.dtype(dtype).itemsize
    if dim < 1 or len(data) % row_bytes:
        raise ValueError(f"its {len(data):,} bytes are no whole number of rows of {dim:,} values")
    rows = data.reshape(-1, row_bytes)
    if (_sample(rows[:, :4]).view("<i4") != dim).any():
        raise ValueError(f"not all of its rows have the {dim:,} values of the first")
    return _plausible(rows[:, 4:].view(dtype))


def _bin(dtype: str, name: str) -> NDArray[Any]:
    """The number of rows and their dimension as uint32, and then all values."""
    data = np.memmap(name, np.uint8, "r")
    if len(data) < 8:
        raise ValueError(f"it has only {len(data)} bytes")
    count, dim = data[:8].view("<u4").tolist()
    size = count * dim * np.dtype(dtype).itemsize
    # In big-ann-benchmarks' ground truth, as many distances follow the ids.
    if dim < 1 or len(data) - 8 not in (size, 2 * size if dtype == "<i4" else size):
        raise ValueError(
            f"{count:,} rows of {dim:,} values need {size + 8:,} bytes, and it has {len(data):,}"
        )
    return _plausible(data[8 : 8 + size].view(dtype).reshape(count, dim))


def _npy(name: str) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(name, "r")
    except (SyntaxError, TokenError, TypeError, OverflowError) as error:
        raise ValueError(f"its header cannot be read ({error})") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype}, and no real numbers")
    return array


def _hdf5(name: str) -> dict[str, NDArray[Any]]:
    import h5py

    def array(key: str, stored: Any) -> Any:
        if stored.external or stored.is_virtual:
            raise ValueError(f"its array {key!r} lies in other files")
        offset = stored.id.get_offset()  # None if it is compressed or in chunks
        if (
            offset is None
            or stored.dtype.kind not in "iuf"
            or stored.nbytes != stored.id.get_storage_size()
        ):
            return stored[...]
        return np.memmap(name, stored.dtype, "r", offset, stored.shape)

    try:
        with h5py.File(name, "r") as file:
            own = [key for key in file if isinstance(file.get(key, getlink=True), h5py.HardLink)]
            return {
                key: array(key, file[key]) for key in own if isinstance(file[key], h5py.Dataset)
            }
    except (OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(error) from None


_READERS: dict[str, Callable[[str], NDArray[Any] | dict[str, NDArray[Any]]]] = {
    ".npy": _npy,
    ".fvecs": partial(_vecs, "<f4"),
    ".ivecs": partial(_vecs, "<i4"),
    ".bvecs": partial(_vecs, "u1"),
    ".fbin": partial(_bin, "<f4"),
    ".ibin": partial(_bin, "<i4"),
    ".u8bin": partial(_bin, "u1"),
    ".i8bin": partial(_bin, "i1"),
    ".hdf5": _hdf5,
    ".h5": _hdf5,
}
