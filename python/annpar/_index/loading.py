"""Opens a saved index of any kind."""

import errno
import os

from annpar import _inputs
from annpar._index import files
from annpar._index.graph import Index
from annpar._index.ivf import IVFIndex, checked_pool_bytes
from annpar._inputs.paths import PathLike
from annpar._native import devices


def load(
    path: PathLike,
    *,
    mmap: bool = False,
    device: str | None = None,
    pool_bytes: int | None = None,
) -> Index | IVFIndex:
    """Open a saved index. Every byte is verified, and damage raises `CorruptIndexError`.

    Args:
        path: A file that `save` wrote.
        mmap: Processes that open the same file share its memory. The index can still be
            changed, and the file changes only on `save`.
        device: Where an `IVFIndex` runs; by default where it was saved from.
        pool_bytes: The size of its pool; by default the one it had on that kind of device.
    """
    name = os.fsdecode(path)
    if files.is_sharded_index(name):
        raise OSError(errno.EISDIR, "A sharded index, which ShardedIndex.load opens", name)
    device_number = devices.AS_SAVED if device is None else devices.number_of(device)
    mmap = _inputs.flag("mmap", mmap)
    handle = files.load(name, mmap, device_number, checked_pool_bytes(pool_bytes))
    stats = handle.stats()
    index = IVFIndex.__new__(IVFIndex) if stats.config.is_ivf else Index.__new__(Index)
    index._open(handle)
    return index
