"""Nearest-neighbour search with SIMD kernels and many threads on one query."""

from annpar._errors import Error
from annpar._index import Index
from annpar._neighbors import Neighbors, recall

__all__ = ["Error", "Index", "Neighbors", "recall"]
