"""What `recall=` gives on held-out queries, against the best hand-picked ef, and what it costs."""

import time
from functools import partial

from bench import datasets, entrants, measure


def judge(data: datasets.Dataset) -> None:
    start = time.perf_counter()
    index = entrants.annpar_index(data)
    built = time.perf_counter()
    index.tune([])  # which measures the index again, as the build's last step did
    calibration = time.perf_counter() - built

    by_hand = entrants.annpar_on(index, threads=1)
    rows = []
    for k in (1, 10, 100):
        recalls = [
            measure.recall_of(data, index.search(data.queries, k, recall=recall).ids)
            for recall in (0.9, None, 0.999)
        ]
        best = measure.least_effort(data, by_hand, k, 0.99, k)
        ef = best.effort if best else measure.MAX_EFFORT
        searches = [partial(index.search, k=k), partial(index.search, k=k, ef=ef)]
        default, picked = measure.in_turns(searches, data.queries)
        times = [f"{default:.0f}", f"{picked:.0f} (ef={ef})", f"{default / picked:.2f}"]
        rows.append([f"k={k}", *(f"{recall:.4f}" for recall in recalls), *times])
    header = ["recall=0.9", "default", "recall=0.999", "default, µs", "best ef, µs", "ratio"]
    measure.print_table([data.name, *header], rows)
    print(f"Calibration adds {calibration / (built - start - calibration):.1%} to the build.\n")


if __name__ == "__main__":
    measure.for_each_set(judge, [*datasets.REAL_SETS, "noise"])
