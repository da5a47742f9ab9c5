"""The race: one query per call from Python, at equal recall, against the peers."""

import argparse
import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bench import datasets, measure, plot
from bench.entrants import BUILDERS, Entrant


def race(data: datasets.Dataset, peers: list[str]) -> dict[str, Any]:
    """Print one set's table, with speed-ups over the first peer, and return its figures."""
    entrants: list[Entrant] = []
    figures: dict[str, Any] = {}
    for library in [*peers, "annpar"]:
        BUILDERS[library](replace(data, vectors=data.vectors[:1000]))  # imports and start-up
        memory, start = measure.megabytes(), time.perf_counter()
        built = BUILDERS[library](data)
        cost = {"seconds": time.perf_counter() - start, "megabytes": measure.megabytes() - memory}
        figures |= {entrant.name: {"version": entrant.version, **cost} for entrant in built}
        entrants += built

    timings = measure.at_equal_recall(data, entrants)
    baseline = entrants[0].name
    rows, dim = data.vectors.shape
    print(f"{data.name}: {rows:,} x {dim}, {data.metric}; microseconds for a query\n")
    measure.print_table(
        ["", *measure.POINT_NAMES, f"times {baseline}", "build, s", "MB"],
        (
            [
                name,
                *measure.latencies(timings[name]),
                measure.speed_up(timings[name], timings[baseline]),
                f"{cost['seconds']:.1f}",
                f"{cost['megabytes']:.0f}",
            ]
            for name, cost in figures.items()
        ),
    )
    for name, points in timings.items():
        figures[name]["points"] = [timing and asdict(timing) for timing in points]
    return figures


def main() -> None:
    peers = [name for name in BUILDERS if name != "annpar"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=datasets.REAL_SETS, help="names or HDF5 files")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--out", type=Path, default=Path("bench/results"))
    arguments = parser.parse_args()

    arguments.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"machine": measure.machine(), "sets": {}}
    print(results["machine"], end="\n\n")
    for name in arguments.sets:
        data = datasets.load(name)
        results["sets"][data.name] = race(data, arguments.peers)
        (arguments.out / "race.json").write_text(json.dumps(results, indent=1))
    for name, figures in results["sets"][data.name].items():
        print(f"{name}: {figures['version']}")
    plot.race(results, arguments.out / "race.png")


if __name__ == "__main__":
    main()
