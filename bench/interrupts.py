"""How long each kind of long call takes to return after Ctrl-C: the worst of several tries."""

import pickle
import signal
import tempfile
import time
from collections.abc import Callable

import numpy as np

import annpar
from bench import datasets, entrants, measure

DELAYS = (0.005, 0.02, 0.1, 0.4, 1.5)


def worst_milliseconds(call: Callable[[], object], longest: float) -> float:
    lags = []
    for delay in DELAYS:
        due = time.perf_counter() + delay * longest
        try:
            signal.setitimer(signal.ITIMER_REAL, delay * longest)
            while True:
                call()
        except KeyboardInterrupt:
            lags.append(time.perf_counter() - due)
    return max(lags) * 1e3


def judge(data: datasets.Dataset) -> None:
    index, size, query = entrants.annpar_index(data), len(data.vectors), data.queries[0]
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        index.save(f"{folder}/index")
        calls: dict[str, Callable[[], object]] = {
            "search, batch": lambda: index.search(data.vectors),
            "search, exact": lambda: index.search(data.queries, exact=True),
            "search, k = all": lambda: index.search(query, size),
            "search, ef = all": lambda: index.search(query, ef=size),
            "within, all": lambda: index.within(query, np.inf),
            "ids, get": lambda: index.get(index.ids()),
            "tune": lambda: index.tune(data.queries),
            "save": lambda: index.save(f"{folder}/index"),
            "load": lambda: annpar.load(f"{folder}/index"),
            "pickle": lambda: pickle.dumps(index),
            "compact": index.compact,
            "upsert": lambda: index.upsert(data.vectors, np.arange(size), progress=False),
            "add": lambda: index.add(data.vectors, progress=False),
            "remove": lambda: index.remove(np.arange(0, size, 4)),
        }
        rows = [[name, f"{worst_milliseconds(c, size / 1e6):.0f}"] for name, c in calls.items()]
    measure.print_table([f"{data.name}, {size:,}", "ms"], rows)


if __name__ == "__main__":
    measure.for_each_set(judge, ["sift"])
