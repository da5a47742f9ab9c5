"""Ways to make tame rows hard."""

import numpy as np


def with_outliers(rows):
    return rows * np.where(np.arange(len(rows)) % 997 == 500, 1e6, 1)[:, None]


def in_clusters(rows):
    centres = 1000 * np.random.default_rng(5).normal(size=(20, rows.shape[1]))
    return rows + centres[np.arange(len(rows)) * 20 // len(rows)]


def drifting(rows):
    return np.concatenate([rows[: len(rows) // 4], 30 * rows[len(rows) // 4 :] + 500])


def of_uneven_length(rows):
    return rows * np.random.default_rng(6).lognormal(0, 2, (len(rows), 1))


HARD = {
    "offset": lambda rows: 30 * rows + 1e6,
    "tiny": lambda rows: rows * 1e-12,
    "wide column": lambda rows: rows * np.where(np.arange(rows.shape[1]) == 3, 1000, 1),
    "outliers": with_outliers,
    "clusters": in_clusters,
    "drift": drifting,
    "shrinking": lambda rows: drifting(rows)[::-1],
    "uneven lengths": of_uneven_length,
}
