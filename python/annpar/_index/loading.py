"""Opens a saved index of any kind."""

import errno
import os

from annpar import _inputs
from annpar._index import files as _files
from annpar._index import searches as _queries
from annpar._index.graph import Index
from annpar._index.ivf import IVFIndex, pool_size
from annpar._native import devices as _devices


def load(
    path: _files.PathLike,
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
    if os.path.exists(os.path.join(name := os.fsdecode(path), _files.MANIFEST)):
        raise OSError(errno.EISDIR, "A sharded index, which ShardedIndex.load opens", name)
    number = _devices.AS_SAVED if device is None else _devices.number_of(device)
    handle = _files.load(path, _inputs.flag("mmap", mmap), number, pool_size(pool_bytes))
    stats = _queries.stats(handle)
    index = IVFIndex.__new__(IVFIndex) if stats.config.is_ivf else Index.__new__(Index)
    index._open(handle)
    return index
