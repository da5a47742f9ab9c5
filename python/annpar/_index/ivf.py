"""The IVF index."""

from typing import Any

from numpy.typing import ArrayLike

from annpar import _inputs
from annpar._index import costs, writes
from annpar._index.base import BaseIndex
from annpar._index.filters import Filter, Ids
from annpar._index.neighbors import Neighbors
from annpar._native import devices
from annpar._native.header import MIN_POOL_BYTES, Config, Stats

_CODES = ("flat", "pq")  # These are the values 0 and 1 of `product_codes`.


def checked_pool_bytes(pool_bytes: Any) -> int:
    """The library takes 0 for None."""
    if pool_bytes is None:
        return 0
    return _inputs.whole_number("pool_bytes", pool_bytes, MIN_POOL_BYTES)


class IVFIndex(BaseIndex):
    """An inverted-file index, on the CPU or a GPU, that takes inserts while it serves searches.

    It answers from its first vector, and trains itself. Any number of threads may share it.

    Args:
        dim: Values in each vector, 1 to 65,536. None takes it from the first `add`.
        metric: "l2" (squared Euclidean), "cosine" (1 - cosine) or "ip" (1 - dot product).
        lists: How many lists the vectors are sorted into. None follows their number.
        codes: "flat" finds the very nearest in the lists that it probes. "pq" scans 4-bit
            product codes, which take less memory and time, and reranks on the vectors.
        device: "cpu", "cuda" or such as "cuda:1". See `annpar.devices()`.
        pool_bytes: A limit on the memory for the lists. None is none on the CPU, and on
            a GPU most of what is free at the first `add`.
        block_size: How many vectors a list grows by, a multiple of 32. None follows the lists.
        streams: How many searches a GPU runs at once, up to 128.
        seed: The same data, order and seed give the same index.
    """

    def __init__(
        self,
        dim: int | None = None,
        metric: str = "l2",
        *,
        lists: int | None = None,
        codes: str = "flat",
        device: str = "cpu",
        pool_bytes: int | None = None,
        block_size: int | None = None,
        streams: int = 32,
        seed: int = 0,
    ) -> None:
        settings = {
            "lists": _inputs.optional_count("lists", lists),
            "product_codes": _inputs.choice("codes", codes, _CODES),
            "device": devices.number_of(device),
            "pool_bytes": checked_pool_bytes(pool_bytes),
            "block_size": _inputs.optional_count("block_size", block_size),
            "streams": _inputs.whole_number("streams", streams),
        }
        self._create(dim, metric, seed, is_ivf=True, ivf=settings)

    def train(self, sample: ArrayLike, *, threads: int | None = None) -> None:
        """Take the centroids from a sample, none of which is added. This is never needed.

        The index still trains itself again once it has outgrown them or drifted away.
        """
        writes.train(self._handle, sample, threads)

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        threads: int | None = None,
        recall: float | None = None,
        probes: int | None = None,
        filter: Filter | Ids | None = None,
        exact: bool = False,
        timeout: float | None = None,
    ) -> Neighbors:
        """Find the nearest vectors, sorted by distance and then by id.

        Args:
            queries: Shape (dim,), which gives arrays of (k,), or (rows, dim). If they and the
                index are on a GPU, so are the results, as `DeviceArray`s.
            k: How many to find. If fewer match, they all come back.
            threads: An upper limit. On the CPU, threads share the lists of one query. None is
                one thread for one query, and all CPUs for a batch or an exact search.
            recall: The mean share of the true neighbours to find; 0.99 by default.
            probes: How many lists to scan, in place of `recall`. More are scanned if those
                hold fewer than k.
            filter: The ids that may be returned, or a `Filter`.
            exact: Scan every vector, which gives the ground truth.
            timeout: The seconds to wait for a free stream of a GPU before `BusyError`.
                None waits as long as it takes.
        """
        return self._search(queries, k, threads, recall, None, probes, filter, exact, timeout)

    def _reads_to_add(self, config: Config) -> int:
        return costs.READS_TO_ADD_TO_A_LIST

    def _own_stats(self, stats: Stats) -> tuple[dict[str, Any], dict[str, int]]:
        config = stats.config.ivf
        lists = stats.ivf
        own = {
            "codes": _CODES[config.product_codes],
            "device": devices.name_of(config.device),
            "streams": config.streams,
            "lists": lists.lists,
            "block_size": lists.block_size or config.block_size or None,
            "probes": lists.probes or None,
            "pool_bytes": lists.pool_bytes or config.pool_bytes or None,
            "pool_used": lists.pool_used,
            "pool_alarm": bool(lists.pool_alarm),
            "trainings": lists.trainings,
            "rearrangements": lists.rearrangements,
            "slowest_rearrangement": lists.slowest_rearrangement,
        }
        in_host_memory = lists.pool_used if config.device == devices.CPU else 0
        return own, {"list_bytes": lists.list_bytes + in_host_memory}
