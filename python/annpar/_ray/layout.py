"""What a sharded index is made of, and which shard an id belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annpar import _inputs
from annpar._index.base import DTYPES, METRICS
from annpar._index.graph import Index
from annpar._index.ivf import IVFIndex
from annpar._native._ffi import ffi
from annpar._native.library import FLOATS, library

MAX_SHARDS = 4096
KINDS = {"graph": Index, "ivf": IVFIndex}


@dataclass(frozen=True)
class Layout:
    shards: int
    kind: str
    dim: int
    metric: str
    dtype: str
    device: str

    def shard_of(self, ids: NDArray[np.int64]) -> NDArray[np.uint16]:
        """SplitMix64's finalizer, so that ids with a stride spread, too. Saved folders need it."""
        mixed = ids.astype(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return ((mixed ^ (mixed >> np.uint64(31))) % np.uint64(self.shards)).astype(np.uint16)

    def places(self, ids: NDArray[np.int64]) -> dict[int, NDArray[np.intp]]:
        """For each shard that has some of the ids, their rows in order."""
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
        kind = METRICS.index(self.metric), DTYPES.index(self.dtype)
        for start, chunk in vectors.chunks():
            rows = ffi.from_buffer(FLOATS, chunk), len(chunk), self.dim, first_row + start
            library().call("annpar_check_vectors", *kind, *rows)
            places = self.places(ids[start : start + len(chunk)])
            yield {shard: chunk[own] for shard, own in places.items()}
