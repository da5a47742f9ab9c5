"""What a sharded index is made of, and which shard an id belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annpar import _inputs
from annpar._index.graph import Index
from annpar._index.ivf import IVFIndex
from annpar._native.index import check_vectors

MAX_SHARDS = 4096
KINDS = {"graph": Index, "ivf": IVFIndex}

# For each shard that has some ids of an array, their rows in that array, in ascending order.
RowsByShard = dict[int, NDArray[np.intp]]


def check_device(kind: str, device: object) -> None:
    _inputs.choice("device", device, ("cpu", "cuda") if kind == "ivf" else ("cpu",))


@dataclass(frozen=True)
class Layout:
    """Manifests store these fields, and pickles also name this module."""

    shards: int
    kind: str
    dim: int
    metric: str
    dtype: str
    device: str

    def shard_of(self, ids: NDArray[np.int64]) -> NDArray[np.uint16]:
        """Hash with SplitMix64's finalizer, so that ids with a stride spread, too.

        Saved folders depend on this hash, so it can never change.
        """
        mixed = ids.astype(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
        return (mixed % np.uint64(self.shards)).astype(np.uint16)

    def rows_by_shard(self, ids: NDArray[np.int64]) -> RowsByShard:
        shards = self.shard_of(ids)
        ends = np.cumsum(np.bincount(shards))
        parts = np.split(np.argsort(shards, kind="stable"), ends[:-1])
        return {shard: rows for shard, rows in enumerate(parts) if len(rows)}

    def split(
        self, vectors: _inputs.Rows, ids: NDArray[np.int64], first_row: int = 0
    ) -> Iterator[dict[int, NDArray[np.float32]]]:
        """Yield the rows by shard, a chunk at a time. What a shard would refuse is refused here."""
        if vectors.dim != self.dim and not vectors.shapeless:
            raise ValueError(
                f"vectors have {vectors.dim} dimensions; expected {self.dim}, as the index has"
            )
        for start, chunk in vectors.chunks():
            check_vectors(self.metric, self.dtype, chunk, len(chunk), self.dim, first_row + start)
            shard_rows = self.rows_by_shard(ids[start : start + len(chunk)])
            yield {shard: chunk[rows] for shard, rows in shard_rows.items()}
