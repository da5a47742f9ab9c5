"""A neighbour graph for scikit-learn's pipelines. It needs the extra `annpar[sklearn]`."""

import zlib
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from annpar import _inputs
from annpar._index.graph import Index
from annpar._index.neighbors import Neighbors
from annpar._index.searches import checked_options

_FLOATS = (np.float64, np.float32)
_EUCLIDEAN = ("euclidean", "l2", "minkowski")
_METRICS = (*_EUCLIDEAN, "sqeuclidean", "cosine")
_MEDIAN_ROWS = 1000


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows into a sparse graph of their nearest neighbours among the fitted rows.

    It gives the graph of scikit-learn's class of this name, for a step with `metric="precomputed"`.

    Args:
        n_neighbors: Neighbours for each row. With `mode="distance"` there is one more, since a
            fitted row is its own nearest.
        mode: "distance", or "connectivity" for a graph of ones.
        metric: "euclidean", which "l2" and "minkowski" also name, "sqeuclidean" or "cosine".
        p: The power of "minkowski", which has to be 2.
        recall: The mean share of the true neighbours to find. 1 is exact.
        n_jobs: The most threads, as in joblib, except that None is all CPUs.
    """

    # Pickles of earlier versions lack these.
    p: float = 2
    _zero_rows: NDArray[np.int64] = np.empty(0, np.int64)

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: str = "distance",
        metric: str = "euclidean",
        p: float = 2,
        recall: float = 0.99,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.p = p
        self.recall = recall
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> "KNeighborsTransformer":
        checked_options(self._width(), recall=self.recall)  # Bad settings fail before the build.
        _inputs.choice("metric", self.metric, _METRICS)
        if self.metric == "minkowski" and self.p != 2:
            raise ValueError(f"p is {self.p!r}; expected 2, the Euclidean distance")
        rows = validate_data(self, X, dtype=_FLOATS)
        # float32 would round off the differences within columns far from zero, such as timestamps.
        self.centre_ = None
        if rows.dtype == np.float64 and self.metric != "cosine":
            step = len(rows) // _MEDIAN_ROWS + 1
            self.centre_ = np.median(rows[::step], axis=0)
        if self.metric == "cosine":
            self._fit_cosine(rows)
        else:
            index = Index(metric="l2")
            index.add(self._centred(rows), threads=self._threads(), progress=False)
            self.index_ = index
        self.effective_metric_ = "euclidean" if self.metric == "minkowski" else self.metric
        self.n_samples_fit_ = len(rows)
        self._n_features_out = len(rows)
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """A matrix with a column for each fitted row. Each row's entries go from near to far."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        width = self._width()
        if width > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {self.n_neighbors}, which needs {width} fitted rows; "
                f"there are n_samples = {self.n_samples_fit_}"
            )
        if self.effective_metric_ == "cosine":
            ids, distances = self._nearest_by_cosine(rows, width)
        else:
            ids, distances = self._search(self._centred(rows), width)
        values = np.maximum(distances, 0, dtype=rows.dtype)
        if self.mode == "connectivity":
            values[:] = 1
        elif self.effective_metric_ in _EUCLIDEAN:
            values = np.sqrt(values)
        starts = np.arange(len(rows) + 1) * width
        return csr_matrix((values.ravel(), ids.ravel(), starts), (len(rows), self.n_samples_fit_))

    def _search(self, rows: NDArray[Any], width: int) -> Neighbors:
        return self.index_.search(rows, width, recall=self.recall, threads=self._threads())

    def _fit_cosine(self, rows: NDArray[Any]) -> None:
        """A row of zeros has no direction, so it stays out of the index."""
        is_zero = ~rows.any(axis=1)
        index = Index(rows.shape[1], metric="cosine")
        ids = np.flatnonzero(~is_zero)
        index.add(_directions(rows[ids]), ids, threads=self._threads(), progress=False)
        self.index_ = index
        self._zero_rows = np.flatnonzero(is_zero)
        self._fitted_checksum = _checksum(rows) if is_zero.any() else None

    def _nearest_by_cosine(self, rows: NDArray[Any], width: int) -> Neighbors:
        """As in scikit-learn, a row of zeros is at distance 1 from every row but itself."""
        ids = np.tile(np.arange(width, dtype=np.int64), (len(rows), 1))
        distances = np.ones(ids.shape, np.float32)

        has_direction = rows.any(axis=1)
        found = self._search(_directions(rows[has_direction]), width)
        found = _merged(found, self._zero_rows, width)
        ids[has_direction] = found.ids
        distances[has_direction] = found.distances

        zero_rows = self._zero_rows
        are_fitted_rows = len(zero_rows) > 0 and _checksum(rows) == self._fitted_checksum
        if are_fitted_rows:
            # Each row of zeros comes first in its own list. If it is there already, row 0 takes
            # its old place.
            listed = zero_rows[zero_rows < width]
            ids[listed, listed] = 0
            ids[zero_rows, 0] = zero_rows
            distances[zero_rows, 0] = 0
        return Neighbors(ids, distances)

    def _width(self) -> int:
        """How many entries each row of the graph has."""
        _inputs.choice("mode", self.mode, ("distance", "connectivity"))
        count = _inputs.whole_number("n_neighbors", self.n_neighbors)
        return count + 1 if self.mode == "distance" else count

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _centred(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self.centre_ is None:
            return rows
        centred = np.empty(rows.shape, np.float32)
        np.subtract(rows, self.centre_, out=centred)
        return centred

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _directions(rows: NDArray[Any]) -> NDArray[Any]:
    """Scale rows so that float32 holds their squares, however small or large they are."""
    scaled: NDArray[Any] = rows / abs(rows).max(axis=1, keepdims=True)
    return scaled


def _checksum(rows: NDArray[Any]) -> int:
    return zlib.crc32(np.ascontiguousarray(rows).data)


def _merged(found: Neighbors, zero_rows: NDArray[np.int64], width: int) -> Neighbors:
    """The nearest among what was found and the rows of zeros, which are all at distance 1."""
    if not len(zero_rows):
        return found
    zero_ids = np.tile(zero_rows[:width], (len(found.ids), 1))
    ids = np.hstack([found.ids, zero_ids])
    distances = np.hstack([found.distances, np.ones(zero_ids.shape, np.float32)])
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :width]
    return Neighbors(np.take_along_axis(ids, nearest, 1), np.take_along_axis(distances, nearest, 1))
