"""Reads the files that public sets of vectors come in."""

import os
from collections.abc import Callable
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annpar._inputs.paths import PathLike, require_regular

# Checking every row would read all of a file that may be larger than memory.
_SAMPLED_ROWS = 256
_SAMPLED_COLUMNS = 1024
_SMALLEST_FILE = 5  # This is a .bvecs file with one value.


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
        if status.st_size < _SMALLEST_FILE:
            raise ValueError(f"it has only {status.st_size} bytes")
        return _READERS[ending](name)
    except ValueError as error:
        raise ValueError(
            f"{name!r} is truncated, or is no {ending} file of vectors: {error}"
        ) from None


def _sample(rows: NDArray[Any]) -> NDArray[Any]:
    count = min(len(rows), _SAMPLED_ROWS)
    return rows[np.linspace(0, len(rows) - 1, count, dtype=np.int64)]


def _require_plausible(vectors: NDArray[Any]) -> None:
    """Files of float32 and of int32 differ in nothing but what their values look like."""
    if vectors.itemsize != 4:
        return
    bits = _sample(vectors)[:, :_SAMPLED_COLUMNS].view("<u4")
    # Read as floats, ids below 700 million are tiny, and the filler -1 is NaN.
    magnitudes = abs(bits[bits != 0].view("<f4"))
    if vectors.dtype.kind == "i":
        is_ordinary = (magnitudes > 1e-12) & (magnitudes < 1e12)
        if magnitudes.size > 16 and is_ordinary.all():
            raise ValueError("its values are floats")
    elif np.any(magnitudes < 1e-30) and not np.any(magnitudes > 1e-30):
        raise ValueError("its values are integers")


def _vecs(dtype: str, name: str) -> NDArray[Any]:
    """Each row is its dimension as an int32, and then its values."""
    data = np.memmap(name, np.uint8, "r")
    dim = int(data[:4].view("<i4")[0])
    row_bytes = 4 + dim * np.dtype(dtype).itemsize
    if dim < 1 or len(data) % row_bytes:
        raise ValueError(f"its {len(data):,} bytes are no whole number of rows of {dim:,} values")
    rows = data.reshape(-1, row_bytes)
    sampled_dims = _sample(rows[:, :4]).view("<i4")
    if (sampled_dims != dim).any():
        raise ValueError(f"not all of its rows have the {dim:,} values of the first")
    vectors = rows[:, 4:].view(dtype)
    _require_plausible(vectors)
    return vectors


def _bin(dtype: str, name: str) -> NDArray[Any]:
    """The number of rows and their dimension as uint32, and then all values."""
    data = np.memmap(name, np.uint8, "r")
    if len(data) < 8:
        raise ValueError(f"it has only {len(data)} bytes")
    count, dim = data[:8].view("<u4").tolist()
    size = count * dim * np.dtype(dtype).itemsize
    allowed_sizes = [size]
    if dtype == "<i4":  # In big-ann-benchmarks' ground truth, as many distances follow the ids.
        allowed_sizes.append(2 * size)
    if dim < 1 or len(data) - 8 not in allowed_sizes:
        raise ValueError(
            f"{count:,} rows of {dim:,} values need {size + 8:,} bytes, and it has {len(data):,}"
        )
    vectors = data[8 : 8 + size].view(dtype).reshape(count, dim)
    _require_plausible(vectors)
    return vectors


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

    arrays = {}
    try:
        with h5py.File(name, "r") as file:
            for key in file:
                is_own = isinstance(file.get(key, getlink=True), h5py.HardLink)
                if is_own and isinstance(file[key], h5py.Dataset):
                    arrays[key] = _hdf5_array(name, key, file[key])
    except (OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):  # The system has failed, and the file may be sound.
            raise
        raise ValueError(error) from None
    return arrays


def _hdf5_array(name: str, key: str, dataset: Any) -> Any:
    """Map a dataset where its bytes lie in the file as they would in memory, or else read it."""
    if dataset.external or dataset.is_virtual:
        raise ValueError(f"its array {key!r} lies in other files")
    offset = dataset.id.get_offset()  # It is None if the dataset is compressed or in chunks.
    can_be_mapped = (
        offset is not None
        and dataset.dtype.kind in "iuf"
        and dataset.nbytes == dataset.id.get_storage_size()
    )
    if can_be_mapped:
        return np.memmap(name, dataset.dtype, "r", offset, dataset.shape)
    return dataset[...]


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
