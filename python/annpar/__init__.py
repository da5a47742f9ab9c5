"""Nearest-neighbour search with SIMD kernels and many threads on one query."""

from annpar import testing
from annpar._errors import BusyError, CorruptIndexError, DeviceError, Error, PoolFullError
from annpar._filter import Filter
from annpar._index import Index
from annpar._index.device_array import DeviceArray
from annpar._index.ingestor import Ingestor
from annpar._index.loading import load
from annpar._index.recall import recall
from annpar._inputs.vector_files import read_vectors
from annpar._ivf import IVFIndex
from annpar._native.devices import devices
from annpar._neighbors import Neighbors
from annpar._rag.passages import Hit, Passage
from annpar._rag.retriever import Retriever

__version__ = "0.1.0"

__all__ = [
    "BusyError",
    "CorruptIndexError",
    "DeviceArray",
    "DeviceError",
    "Error",
    "Filter",
    "Hit",
    "IVFIndex",
    "Index",
    "Ingestor",
    "Neighbors",
    "Passage",
    "PoolFullError",
    "Retriever",
    "devices",
    "load",
    "read_vectors",
    "recall",
    "testing",
]
