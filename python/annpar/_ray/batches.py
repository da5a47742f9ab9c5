"""The rows of an add, from an array or a Ray Dataset, sorted by shard."""

import sys
from collections import defaultdict
from typing import Any, Protocol

import numpy as np
import ray
from numpy.typing import NDArray

from annpar import _inputs
from annpar._ray.layout import Layout
from annpar._ray.waiting import results


class Source(Protocol):
    count: int
    ids: NDArray[np.int64] | None

    def by_shard(self, layout: Layout, ids: NDArray[np.int64]) -> dict[int, Any]:
        """Check the vectors, and give each shard's as `Batch.vectors`."""


def source_of(vectors: Any, ids: Any, column: str | None) -> Source:
    if "ray.data" in sys.modules and isinstance(vectors, ray.data.Dataset):
        return _Dataset(vectors, ids, column)
    if column is not None:
        raise TypeError("column is for a Ray Dataset; expected none with an array")
    return _Array(vectors, ids)


class _Array:
    def __init__(self, vectors: Any, ids: Any) -> None:
        self._rows = _inputs.Rows("vectors", vectors)
        self.count = self._rows.count
        self.ids = None if ids is None else _inputs.ids_for(self.count, ids).copy()

    def by_shard(self, layout: Layout, ids: NDArray[np.int64]) -> dict[int, Any]:
        chunks = layout.split(self._rows, ids)
        if self.count <= self._rows.chunk_rows:
            return next(chunks)
        # A large array goes to the object store a chunk at a time, so no whole copy is held here.
        stored = defaultdict(list)
        for chunk in chunks:
            for shard, part in chunk.items():
                stored[shard].append(ray.put(part))
        return stored


class _Dataset:
    """Tasks read the blocks, and only the ids come to this process."""

    def __init__(self, dataset: Any, ids: Any, column: str | None) -> None:
        for name, value in (("ids", ids), ("column", column)):
            if value is not None and not isinstance(value, str):
                raise TypeError(f"{name} is a {type(value).__name__}; expected a column's name")
        self._columns = ids, column
        blocks = _blocks_in_order(dataset)
        tasks = [_count.remote(block, ids, column) for block in blocks]
        counted = results(dict(enumerate(tasks))).values()

        self._blocks = []  # Each is a block that has rows, and how many.
        id_parts = [np.empty(0, np.int64)]
        for block, (count, block_ids) in zip(blocks, counted, strict=True):
            if count:
                self._blocks.append((block, count))
                id_parts.append(block_ids)
        self.count = sum(count for _, count in self._blocks)
        has_ids = all(part is not None for part in id_parts)
        self.ids: NDArray[np.int64] | None = np.concatenate(id_parts) if has_ids else None

    def by_shard(self, layout: Layout, ids: NDArray[np.int64]) -> dict[int, Any]:
        task = _split.options(num_returns=layout.shards + 1)
        stored = defaultdict(list)
        outcomes = {}
        start = 0
        for block, count in self._blocks:
            block_ids = ids[start : start + count]
            *parts, outcome = task.remote(block, self._columns, layout, block_ids, start)
            outcomes[start] = outcome
            for shard in layout.rows_by_shard(block_ids):
                stored[shard].append(parts[shard])
            start += count
        results(outcomes)  # This raises for a bad vector.
        return stored


def _blocks_in_order(dataset: Any) -> Any:
    """Left to itself, Ray Data gives each block as its task ends, and ids would miss their rows."""
    options = dataset.context.execution_options
    before = options.preserve_order
    try:
        options.preserve_order = True
        return dataset.to_arrow_refs()
    finally:
        options.preserve_order = before


def _names(table: Any, ids: str | None, column: str | None) -> tuple[str | None, str]:
    """The names of a block's column of ids, if it has one, and of its column of vectors."""
    names = table.column_names
    if ids is None and "id" in names and column != "id":
        ids = "id"
    for argument, name in (("ids", ids), ("column", column)):
        if name is not None and name not in names:
            raise ValueError(f"{argument} is {name!r}; expected one of the columns {names}")
    others = [name for name in names if name != ids]
    if len(others) != 1 and (column is None or ids is None):
        # Numbered rows could not be matched with the rest of the Dataset again.
        raise ValueError(f"the Dataset has the columns {names}; name two of them in ids and column")
    return ids, column or others[0]


def _array(table: Any, name: str) -> Any:
    from ray.data.block import BlockAccessor

    if table[name].null_count:
        raise ValueError(f"the Dataset's column {name!r} has a null; expected a value in each row")
    return BlockAccessor.for_block(table).to_numpy(name)


def _count_block(table: Any, ids: str | None, column: str | None) -> tuple[int, Any]:
    """How many rows a block has, and its ids or None."""
    if not table.num_rows:  # An empty block may have no columns either.
        return 0, None
    ids, _ = _names(table, ids, column)
    if ids is None:
        return table.num_rows, None
    given = _inputs.id_array(_array(table, ids), f"a block's column {ids!r}")
    if given.ndim != 1:
        raise ValueError(f"the Dataset's column {ids!r} holds arrays; expected one id in each row")
    return table.num_rows, given


def _split_block(
    table: Any, columns: tuple[Any, Any], layout: Layout, ids: NDArray[np.int64], first_row: int
) -> list[Any]:
    """Each shard's vectors, and a None through which the caller sees any error."""
    _, column = _names(table, *columns)
    values = _array(table, column)
    if np.ndim(values[0]) != 1:
        shape = np.shape(values[0])
        raise ValueError(
            f"the Dataset's column {column!r} has rows of shape {shape}; expected (dim,)"
        )
    rows = _inputs.Rows(f"the block of vectors from row {first_row}", values)
    chunks = list(layout.split(rows, ids, first_row))
    no_rows = np.empty((0, layout.dim), np.float32)
    vectors = [
        np.concatenate([chunk.get(shard, no_rows) for chunk in chunks])
        for shard in range(layout.shards)
    ]
    return [*vectors, None]


_count: Any = ray.remote(_count_block)
_split: Any = ray.remote(_split_block)
