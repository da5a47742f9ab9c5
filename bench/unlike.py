"""Recall and time for queries unlike the data, with no `tune`."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import annpar
from bench import datasets, hard_queries, measure
from bench.hard_queries import QUERY_COUNT, Case, Truth

ROWS = 60_000
KS = (1, 10, 100)
TIMED_QUERIES = 50
REAL_CASES = (
    "attention",
    "fashion means",
    "text means",
    "text midpoints",
    "text triples",
    "text negated",
)


def load(name: str) -> Case:
    if name in hard_queries.CASES:
        return hard_queries.make(name, ROWS)
    set_name, _, change = name.partition(" ")
    data = datasets.load(set_name)
    queries = data.queries[:QUERY_COUNT]
    if change == "negated":
        queries = -queries
    elif change:
        shape = QUERY_COUNT, {"midpoints": 2, "triples": 3, "means": 8}[change]
        rows = np.random.default_rng(0).integers(len(data.vectors), size=shape)
        queries = data.vectors[rows].mean(axis=1)
    return Case(data.metric, data.vectors, queries)


def least_effort(search: Any, case: Case, truth: Truth, setting: str, first: int) -> int:
    """The least value of a setting that reaches 0.99, to within a fifth, or else the highest."""
    effort = first
    while effort < measure.MAX_EFFORT:
        if truth.recall(search(case.queries, **{setting: effort}).ids) >= 0.99:
            break
        effort += 1 + effort // 5
    return effort


def judge(case: Case, truth: Truth, kind: Any) -> list[str]:
    index = kind(metric=case.metric)
    allowed = hard_queries.fill(index, case)
    setting = "ef" if kind is annpar.Index else "probes"
    default, strict, over_by_hand, over_scan = [], [], [], []
    for k in KS:
        search = partial(index.search, k=k, filter=allowed)
        default.append(truth.recall(search(case.queries).ids))
        strict.append(truth.recall(search(case.queries, recall=0.999).ids))
        effort = least_effort(search, case, truth, setting, k if setting == "ef" else 1)
        rivals = search, partial(search, **{setting: effort})
        own, by_hand = measure.in_turns(rivals, case.queries[:TIMED_QUERIES])
        [scan] = measure.in_turns([partial(search, exact=True, threads=1)], case.queries[:5])
        over_by_hand.append(own / by_hand)
        over_scan.append(own / scan)
    return [
        ", ".join(f"{recall:.3f}" for recall in default),
        f"{min(strict):.3f}",
        ", ".join(f"{ratio:.1f}" for ratio in over_by_hand),
        f"{max(over_scan):.2f}",
    ]


def rows(names: list[str]) -> Iterator[list[str]]:
    for name in names or [*hard_queries.CASES, *REAL_CASES]:
        case = load(name)
        truth = Truth(case)
        for label, kind in (("graph", annpar.Index), ("IVF", annpar.IVFIndex)):
            yield [name.replace("_", " "), label, *judge(case, truth, kind)]


def main() -> None:
    print(measure.machine(), end="\n\n")
    header = ["default recall", "`recall=0.999`", "time over by hand", "time over a scan"]
    measure.print_table(["queries", "index", *header], rows(sys.argv[1:]))


if __name__ == "__main__":
    main()
