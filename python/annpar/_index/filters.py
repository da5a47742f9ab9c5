"""Sets of ids that restrict a search."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from annpar import _inputs
from annpar._native._ffi import ffi
from annpar._native.library import INT64S, Handle

Ids = ArrayLike | Set[int]

# So many ids are looked up too soon for Ctrl-C to matter.
_QUICK_IDS = 3_000_000


class Filter:
    """The ids that a search may return or, with `exclude=True`, may not.

    It is quicker to reuse than an array of ids, works with any index, and stays right
    while an index changes. The ids are copied, and unknown ones are passed over.
    """

    def __init__(self, ids: Ids, exclude: bool = False) -> None:
        self._ids = np.sort(_inputs.id_collection(ids, "filter"))
        self._is_small = len(self._ids) <= _QUICK_IDS
        self._exclude = _inputs.flag("exclude", exclude)
        self._handle: Handle | None = None

    def _here(self) -> Handle:
        """The filter in this process's copy of the library."""
        handle = self._handle
        if handle is None or handle.library.inherited:
            handle = self._handle = _create(self._ids, self._exclude)
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self._ids, self._exclude)

    def __repr__(self) -> str:
        verb = "excludes" if self._exclude else "allows"
        return f"<annpar.Filter that {verb} {len(self._ids):,} ids>"


def _create(ids: Any, exclude: bool) -> Handle:
    handle, buffer = Handle(), ffi.from_buffer(INT64S, ids)
    handle.library.call("annpar_filter_create", buffer, len(ids), exclude, handle.out)
    return handle


def resolve(filter: Filter | Ids | None) -> tuple[Handle | None, int]:
    """The handle for a `filter` argument, and how many ids it has."""
    if filter is None:
        return None, 0
    if isinstance(filter, Filter):
        return filter._here(), len(filter._ids)
    ids = _inputs.id_collection(filter, "filter")
    return _create(ids, exclude=False), len(ids)
