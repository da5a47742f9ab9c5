"""Nearest-neighbour search with SIMD kernels and many threads on one query."""

from annpar import testing
from annpar._errors import CorruptIndexError, Error
from annpar._filter import Filter
from annpar._index import Index, load
from annpar._neighbors import Neighbors, recall

__version__ = "0.1.0"

__all__ = [
    "CorruptIndexError",
    "Error",
    "Filter",
    "Index",
    "Neighbors",
    "load",
    "recall",
    "testing",
]
