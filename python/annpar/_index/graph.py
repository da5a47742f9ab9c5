"""The graph index."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from annpar import _inputs
from annpar._index import costs
from annpar._index.base import BaseIndex
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._native.header import (
    DTYPES,
    GRAPH_CODES,
    MAX_DEGREE,
    MAX_EF_CONSTRUCTION,
    MIN_DEGREE,
    Config,
    Stats,
)

_GRAPHS = ("hnsw", "nsg")  # These are the values 0 and 1 of `is_nsg`.


def _name_of(dtype: Any) -> object:
    """The name of a numpy type. Anything else is left for the error to show."""
    return np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype


class Index(BaseIndex):
    """A graph index that grows as vectors are added. Any number of threads may share it.

    Args:
        dim: Values in each vector, 1 to 65,536. None takes it from the first `add`.
        metric: "l2" (squared Euclidean), "cosine" (1 - cosine) or "ip" (1 - dot product).
        graph: "hnsw", or "nsg", which has one layer.
        degree: The most links that a vector has on the bottom layer, 4 to 512.
        ef_construction: How many candidates its links are chosen from, up to 16,384.
        codes: What a walk reads: "8bit", "4bit" or "1bit" codes, or "none" for the vectors.
            "auto" measures which reaches the default recall with the least work.
        dtype: How vectors are stored: "float32", "float16", "uint8" or "int8". float16 rounds.
            Overflow, or a fraction in an integer type, is an error.
        seed: The same data, order and seed give the same index.
    """

    def __init__(
        self,
        dim: int | None = None,
        metric: str = "l2",
        *,
        graph: str = "hnsw",
        degree: int = 32,
        ef_construction: int = 200,
        codes: str = "auto",
        dtype: DTypeLike = "float32",
        seed: int = 0,
    ) -> None:
        self._create(
            dim,
            metric,
            seed,
            degree=_inputs.whole_number("degree", degree, MIN_DEGREE, MAX_DEGREE),
            ef_construction=_inputs.whole_number(
                "ef_construction", ef_construction, 1, MAX_EF_CONSTRUCTION
            ),
            is_nsg=_inputs.choice("graph", graph, _GRAPHS),
            codes=_inputs.choice("codes", codes, GRAPH_CODES),
            dtype=_inputs.choice("dtype", _name_of(dtype), DTYPES),
        )

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        threads: int | None = None,
        recall: float | None = None,
        ef: int | None = None,
        filter: Filter | Ids | None = None,
        exact: bool = False,
        iqan: str = "owners",
    ) -> Neighbors:
        """Find the nearest vectors, sorted by distance and then by id.

        Args:
            queries: Shape (dim,), which gives arrays of (k,), or (rows, dim).
            k: How many to find. If fewer match, they all come back.
            threads: An upper limit. On one query the threads share the walk. None is one
                thread for one query, and all CPUs for a batch or an exact search.
            recall: The mean share of the true neighbours to find; 0.99 by default.
            ef: The length of the walk's queue, in place of `recall`. It is raised to k.
            filter: The ids that may be returned, or a `Filter`.
            exact: Scan every vector, which gives the ground truth.
            iqan: How threads share one query: "owners", or "paper" for the slower form in which
                they deal and merge their queues.
        """
        return self._search(queries, k, threads, recall, ef, None, filter, exact, None, iqan)

    def _reads_to_add(self, config: Config) -> int:
        return costs.reads_to_walk(max(config.ef_construction, config.degree))

    def _own_stats(self, stats: Stats) -> tuple[dict[str, Any], dict[str, int]]:
        own = {
            "graph": _GRAPHS[stats.config.is_nsg],
            "codes": GRAPH_CODES[stats.codes],
            "dtype": DTYPES[stats.config.dtype],
            "degree": stats.config.degree,
            "ef_construction": stats.config.ef_construction,
            "levels": stats.levels,
            "ef": stats.ef or None,
        }
        return own, {"code_bytes": stats.code_bytes, "link_bytes": stats.link_bytes}
