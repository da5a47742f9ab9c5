"""Sets of ids that restrict a search."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annpar import _inputs
from annpar._index import costs
from annpar._native.index import FilterHandle

Ids = ArrayLike | Set[int]


class Filter:
    """The ids that a search may return or, with `exclude=True`, may not.

    It is quicker to reuse than an array of ids, works with any index, and stays right
    while an index changes. The ids are copied, and unknown ones are passed over.
    """

    def __init__(self, ids: Ids, exclude: bool = False) -> None:
        self._ids = np.sort(_inputs.id_collection(ids, "filter"))
        self._is_small = len(self._ids) <= costs.SHORT_FILTER_IDS
        self._exclude = _inputs.flag("exclude", exclude)
        self._handle: FilterHandle | None = None

    def _here(self) -> FilterHandle:
        """The filter in this process's copy of the library."""
        handle = self._handle
        if handle is None or handle.library.inherited:
            handle = FilterHandle(self._ids, self._exclude)
            self._handle = handle
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._ids, self._exclude)

    def __repr__(self) -> str:
        verb = "excludes" if self._exclude else "allows"
        return f"<annpar.Filter that {verb} {len(self._ids):,} ids>"


def contents(filter: Filter) -> tuple[NDArray[np.int64], bool]:
    """A filter's ids, and whether it excludes them."""
    return filter._ids, filter._exclude


def resolve(filter: Filter | Ids | None) -> tuple[FilterHandle | None, int]:
    """The handle for a `filter` argument, and how many ids it has."""
    if filter is None:
        return None, 0
    if isinstance(filter, Filter):
        return filter._here(), len(filter._ids)
    ids = _inputs.id_collection(filter, "filter")
    return FilterHandle(ids, exclude=False), len(ids)
