"""annpar for ann-benchmarks. This folder goes there as ann_benchmarks/algorithms/annpar."""

from typing import Any

import numpy as np
from ann_benchmarks.algorithms.base.module import BaseANN

import annpar

_METRICS = {"euclidean": "l2", "angular": "cosine"}


class Annpar(BaseANN):  # type: ignore[misc]
    def __init__(self, metric: str, settings: dict[str, Any]) -> None:
        self._index, self._settings = annpar.Index(metric=_METRICS[metric], **settings), settings
        self._ef: int | None = None

    def fit(self, X: np.ndarray) -> None:
        # Some angular sets hold zero vectors, which are near nothing.
        rows = np.flatnonzero(X.any(axis=1) | (self._index.metric != "cosine"))
        self._index.add(X if len(rows) == len(X) else X[rows], rows, progress=False)

    def set_query_arguments(self, ef: int) -> None:
        self._ef = ef

    def query(self, q: np.ndarray, n: int) -> np.ndarray:
        try:
            return self._index.search(q, n, ef=self._ef).ids
        except ValueError:
            if q.any():
                raise
            return self._index.ids()[:n]

    def batch_query(self, X: np.ndarray, n: int) -> None:
        if self._index.metric == "cosine":
            X = np.where(X.any(axis=1, keepdims=True), X, 1)
        self.res = self._index.search(X, n, ef=self._ef).ids

    def done(self) -> None:
        self._index.close()

    def __str__(self) -> str:
        return f"annpar({self._settings}, ef={self._ef})"
