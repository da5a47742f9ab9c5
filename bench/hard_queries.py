"""Stored vectors with queries that are unlike them, made up from a seed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

import annpar

QUERY_COUNT = 300
MOST_RESULTS = 100
TOPICS = 60


@dataclass
class Case:
    metric: str
    vectors: np.ndarray
    queries: np.ndarray
    # These rows are added, and then either removed or kept out by a filter.
    unwanted: np.ndarray | None = None
    filtered: bool = False
    later: int = 0  # so many of the rows come in a second add


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def _picks(random: Generator, vectors: np.ndarray) -> np.ndarray:
    return vectors[random.integers(len(vectors), size=QUERY_COUNT)]


def _topics(random: Generator, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows in clusters, each row's cluster, and queries in the first three."""
    centres, basis = random.normal(size=(TOPICS, 16)), random.normal(size=(16, 48))

    def draw(topics: np.ndarray) -> np.ndarray:
        latent = centres[topics] + 0.45 * random.normal(size=(len(topics), 16))
        return latent @ basis + 0.3 * random.normal(size=(len(topics), 48))

    topics = random.integers(TOPICS, size=rows)
    return draw(topics), topics, draw(random.integers(3, size=QUERY_COUNT))


def one_hot(random: Generator, rows: int) -> Case:
    """Stored rows of two categorical columns."""
    vectors = np.hstack([np.eye(100)[random.integers(100, size=rows)] for _ in range(2)])
    return Case("l2", vectors, _picks(random, vectors))


def removed_topic(random: Generator, rows: int) -> Case:
    vectors, topics, queries = _topics(random, rows)
    return Case("l2", vectors, queries, np.flatnonzero(topics < 3))


def forbidden_topic(random: Generator, rows: int) -> Case:
    vectors, topics, queries = _topics(random, rows)
    return Case("l2", vectors, queries, np.flatnonzero(topics < 6), filtered=True)


def other_modality(random: Generator, rows: int) -> Case:
    """Two embeddings of the same things, which lie in separate cones, as texts and images do."""
    centres = random.normal(size=(200, 24))
    stored_basis, other_basis = random.normal(size=(2, 24, 128))

    def embed(count: int, basis: np.ndarray) -> np.ndarray:
        things = centres[random.integers(200, size=count)] + 0.5 * random.normal(size=(count, 24))
        noise = 0.3 * _unit(random.normal(size=(count, 128)))
        return _unit(things @ basis) + noise + _unit(random.normal(size=128))

    queries = embed(QUERY_COUNT, 0.4 * stored_basis + other_basis)
    return Case("cosine", embed(rows, stored_basis), queries)


def new_group(random: Generator, rows: int) -> Case:
    """Groups of 200 near copies, and queries that belong to none."""
    centres = np.repeat(random.normal(size=(rows // 200, 64)), 200, axis=0)
    vectors = random.permutation(centres + 0.05 * random.normal(size=centres.shape))
    return Case("l2", vectors, random.normal(size=(QUERY_COUNT, 64)))


def user_factors(random: Generator, rows: int) -> Case:
    """Items whose factors fall off and whose popularity varies, against users."""
    genres = random.normal(size=(100, 48))[random.integers(100, size=rows)]
    items = (genres + 0.7 * random.normal(size=(rows, 48))) / np.sqrt(np.arange(1, 49))
    popularity = random.lognormal(0, 0.5, (rows, 1))
    return Case("ip", items * popularity, random.normal(size=(QUERY_COUNT, 48)))


def signed_queries(random: Generator, rows: int) -> Case:
    """Positive vectors of uneven length, and queries with values of either sign."""
    vectors = np.abs(random.normal(size=(rows, 12)) @ random.normal(size=(12, 48)))
    lengths = random.lognormal(0, 0.5, (rows, 1))
    return Case("ip", vectors * lengths, random.normal(size=(QUERY_COUNT, 48)))


def small_topics(random: Generator, rows: int) -> Case:
    """A few rows each of many new topics, which no centroid stands for, and queries in those."""
    old, new = 3 * random.normal(size=(50, 48)), 3 * random.normal(size=(rows // 120, 48))

    def draw(centres: np.ndarray, count: int) -> np.ndarray:
        return centres[random.integers(len(centres), size=count)] + random.normal(size=(count, 48))

    later = rows // 14
    vectors = np.vstack([draw(old, rows - later), draw(new, later)])
    return Case("l2", vectors, draw(new, QUERY_COUNT), later=later)


def means_of_four(random: Generator, rows: int) -> Case:
    """Rows in many loose topics, and the means of four of them."""
    centres = random.normal(size=(600, 96))[random.integers(600, size=rows)]
    vectors = centres + random.normal(size=(rows, 96)) * random.lognormal(0, 0.3, (rows, 1))
    return Case("l2", vectors, np.mean([_picks(random, vectors) for _ in range(4)], axis=0))


def midpoints(random: Generator, rows: int) -> Case:
    """The same rows, and about the midpoints of two. At the very middle, the two would tie."""
    vectors = means_of_four(random, rows).vectors
    return Case("l2", vectors, 0.51 * _picks(random, vectors) + 0.49 * _picks(random, vectors))


def drifting_rows(random: Generator, rows: int) -> Case:
    """Rows along a random walk. For a query that points away from it, the short ones are best."""
    vectors = 0.1 * random.normal(size=(rows, 48)).cumsum(axis=0) + random.normal(size=(rows, 48))
    return Case("ip", vectors, random.normal(size=(QUERY_COUNT, 48)))


def tight_group(random: Generator, rows: int) -> Case:
    """One group of near copies among loose topics, and queries into it."""
    centres, group = 3 * random.normal(size=(51, 48)), rows // 14
    loose = centres[random.integers(50, size=rows - group)] + random.normal(size=(rows - group, 48))
    tight = centres[50] + 0.02 * random.normal(size=(group + QUERY_COUNT, 48))
    return Case("ip", np.vstack([loose, tight[:group]]), tight[group:])


def shrunken(random: Generator, rows: int) -> Case:
    """One cloud of 12 dimensions, and queries of its kind at a fifth of their length."""
    basis = random.normal(size=(12, 128))
    vectors = random.normal(size=(rows, 12)) @ basis + 0.1 * random.normal(size=(rows, 128))
    return Case("l2", vectors, 0.2 * random.normal(size=(QUERY_COUNT, 12)) @ basis)


# The stopping rule was not fitted to the following kinds.


def masked_columns(random: Generator, rows: int) -> Case:
    """Stored rows with two thirds of their values missing."""
    vectors, _, _ = _topics(random, rows)
    queries = _picks(random, vectors)
    return Case("cosine", vectors, queries * (random.random(queries.shape) < 1 / 3))


def analogies(random: Generator, rows: int) -> Case:
    """One stored row, less a second, plus a third."""
    vectors, _, _ = _topics(random, rows)
    first, second, third = (_picks(random, vectors) for _ in range(3))
    return Case("cosine", vectors, first - second + third)


def inside_a_shell(random: Generator, rows: int) -> Case:
    """Rows on a sphere of 12 dimensions, and queries halfway to its centre."""
    basis = np.linalg.qr(random.normal(size=(64, 12)))[0].T
    vectors = _unit(random.normal(size=(rows, 12))) @ basis
    return Case("l2", vectors, 0.5 * _unit(random.normal(size=(QUERY_COUNT, 12))) @ basis)


def few_words(random: Generator, rows: int) -> Case:
    """Counts of words in documents of mixed topics, and queries of three words."""
    words = random.dirichlet(np.full(200, 0.05), size=30)
    mixtures = random.dirichlet(np.full(30, 0.1), size=rows)
    vectors = np.sqrt(random.poisson(200 * mixtures @ words)) + 0.01 * random.random((rows, 200))
    queries = np.eye(200)[random.integers(200, size=(QUERY_COUNT, 3))].sum(axis=1)
    return Case("ip", vectors, queries)


def other_units(random: Generator, rows: int) -> Case:
    """Queries in which each column has a scale of its own."""
    vectors, _, _ = _topics(random, rows)
    return Case("l2", vectors, _picks(random, vectors) * random.lognormal(0, 1, 48))


CASES: dict[str, Callable[[Generator, int], Case]] = {
    make.__name__: make
    for make in (
        one_hot,
        removed_topic,
        forbidden_topic,
        other_modality,
        new_group,
        user_factors,
        signed_queries,
        small_topics,
        means_of_four,
        midpoints,
        drifting_rows,
        tight_group,
        shrunken,
        masked_columns,
        analogies,
        inside_a_shell,
        few_words,
        other_units,
    )
}


def make(name: str, rows: int, seed: int = 1) -> Case:
    case = CASES[name](np.random.default_rng(seed), rows)
    case.vectors = case.vectors.astype(np.float32)
    case.queries = case.queries.astype(np.float32)
    return case


class Truth:
    """Judges results for a case by float64 numpy."""

    def __init__(self, case: Case) -> None:
        vectors, queries = case.vectors.astype(np.float64), case.queries.astype(np.float64)
        if case.metric == "cosine":
            vectors = _unit(vectors)
        self._scores = -queries @ vectors.T
        if case.metric == "l2":
            self._scores += (vectors**2).sum(axis=1) / 2
        if case.unwanted is not None:
            self._scores[:, case.unwanted] = np.inf
        self._best = np.sort(np.partition(self._scores, MOST_RESULTS)[:, :MOST_RESULTS])

    def recall(self, found: np.ndarray) -> float:
        """The share of found rows that are as near as the true k-th, as far as float32 can tell."""
        kth = self._best[:, found.shape[1] - 1, None]
        scores = np.take_along_axis(self._scores, found, 1)
        return float((scores <= kth + 1e-7 * np.abs(kth)).mean())


def fill(index: annpar.Index | annpar.IVFIndex, case: Case) -> annpar.Filter | None:
    """Put a case's vectors into an index, and return the filter for its searches."""
    for rows in np.split(case.vectors, [len(case.vectors) - case.later]):
        index.add(rows, progress=False)
    if case.unwanted is None:
        return None
    if case.filtered:
        return annpar.Filter(case.unwanted, exclude=True)
    index.remove(case.unwanted)
    return None
