"""A neighbour graph for scikit-learn's pipelines. It needs the extra `annpar[sklearn]`."""

from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from annpar import _inputs, _queries
from annpar._index import Index

_FLOATS = (np.float64, np.float32)
_METRICS = ("euclidean", "sqeuclidean", "cosine")


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows into a sparse graph of their nearest neighbours among the fitted rows.

    It gives the graph of scikit-learn's class of this name, for a step with `metric="precomputed"`.

    Args:
        n_neighbors: Neighbours for each row. With `mode="distance"` there is one more, since a
            fitted row is its own nearest.
        mode: "distance", or "connectivity" for a graph of ones.
        metric: "euclidean", "sqeuclidean" or "cosine".
        recall: The mean share of the true neighbours to find. 1 is exact.
        n_jobs: The most threads, as in joblib, except that None is all CPUs.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: str = "distance",
        metric: str = "euclidean",
        recall: float = 0.99,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.recall = recall
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> "KNeighborsTransformer":
        _queries.options(self._width(), recall=self.recall)
        _inputs.choice("metric", self.metric, _METRICS)
        rows = validate_data(self, X, dtype=_FLOATS)
        # float32 would round off the differences within columns far from zero, such as timestamps.
        is_centred = rows.dtype == np.float64 and self.metric != "cosine"
        self.centre_ = np.median(rows[:: len(rows) // 1000 + 1], axis=0) if is_centred else None
        index = Index(metric="cosine" if self.metric == "cosine" else "l2")
        index.add(self._centred(rows), threads=self._threads(), progress=False)
        self.index_, self.effective_metric_ = index, self.metric
        self.n_samples_fit_ = self._n_features_out = len(rows)
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """A matrix with a column for each fitted row. Each row's entries go from near to far."""
        check_is_fitted(self)
        rows, width = (
            validate_data(self, X, dtype=_FLOATS, reset=False),
            self._width(),
        )
        if width > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {self.n_neighbors}, which needs {width} fitted rows; "
                f"there are n_samples = {self.n_samples_fit_}"
            )
        ids, distances = self.index_.search(
            self._centred(rows), width, recall=self.recall, threads=self._threads()
        )
        values = np.maximum(distances, 0, dtype=rows.dtype)
        if self.mode == "connectivity":
            values[:] = 1
        elif self.effective_metric_ == "euclidean":
            values = np.sqrt(values)
        starts = np.arange(len(rows) + 1) * width
        return csr_matrix((values.ravel(), ids.ravel(), starts), (len(rows), self.n_samples_fit_))

    def _width(self) -> int:
        is_connectivity = _inputs.choice("mode", self.mode, ("distance", "connectivity"))
        return _inputs.whole_number("n_neighbors", self.n_neighbors) + 1 - is_connectivity

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _centred(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self.centre_ is None:
            return rows
        np.subtract(rows, self.centre_, out=(centred := np.empty(rows.shape, np.float32)))
        return centred

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
