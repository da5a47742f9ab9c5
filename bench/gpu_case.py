"""Every kind of call to a GPU index, at a size that is small enough for compute-sanitizer."""

import numpy as np

import annpar
from bench import datasets, ivf, measure, sources

ROWS, QUERIES, DIM = 3000, 70, 40


def exercise(data: datasets.Dataset, codes: str) -> None:
    half, ids = ROWS // 2, np.arange(ROWS)
    with annpar.IVFIndex(
        DIM, data.metric, codes=codes, device="cuda", lists=12, streams=2
    ) as index:
        index.add(data.vectors[:half])
        for part in np.split(ids[half:], 3):
            index.add(data.vectors[part])
        index.remove(ids[::3])
        index.search(data.queries, filter=annpar.Filter(ids[::7], exclude=True))
        index.upsert(data.vectors[::3], ids[::3])
        index.compact()

        nearest = index.search(data.queries[0])
        index.within(data.queries[:2], float(nearest.distances[-1]))
        index.search(data.queries[0], 300, probes=3)
        index.search(data.queries, 300, probes=3)
        searches = {
            "default": index.search(data.queries),
            "all lists": index.search(data.queries, probes=12),
            "exact": index.search(data.queries, exact=True),
        }
    recalls = {name: measure.recall_of(data, found.ids) for name, found in searches.items()}
    print(f"{codes}, {data.metric}:", *(f"{name} {value:.3f};" for name, value in recalls.items()))
    if min(recalls.values()) < 0.95:
        raise SystemExit("the recall is too low")


def main() -> None:
    vectors, queries = np.split(sources.topics(ROWS + QUERIES, DIM), [ROWS])
    for metric in ("l2", "cosine"):
        truth = datasets.true_neighbours(vectors, queries, metric)
        for codes in ivf.CODES:
            exercise(datasets.Dataset("topics", metric, vectors, queries, truth), codes)


if __name__ == "__main__":
    main()
