"""The race against the peers at equal recall: one query per call from Python, and batches."""

import argparse
import json
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import annpar
from bench import builds, datasets, entrants, measure, plot
from bench.entrants import CPUS, Entrant
from bench.peers import PEERS

# A peer is in annpar's class if it takes at most this many times its memory.
MEMORY_CLASS = 1.5


def _enter(
    set_name: str, data: datasets.Dataset, peers: list[str], kept: Path
) -> tuple[list[Entrant], dict[str, Any]]:
    """The entrants, with annpar's last, and what each has cost."""
    field: list[Entrant] = []
    figures: dict[str, Any] = {}
    for peer in peers:
        folder, cost = builds.built(peer, set_name, kept)
        PEERS[peer].prepare()
        memory = measure.megabytes()
        field.append(PEERS[peer](data, folder).load(peer))
        field[-1].efforts = cost["efforts"]
        figures[peer] = {
            "cpu_seconds": cost["cpu_seconds"],
            "megabytes": measure.megabytes() - memory,
        }
    start = time.process_time()
    with entrants.annpar_index(data) as built, tempfile.TemporaryDirectory() as scratch:
        cost = {"cpu_seconds": time.process_time() - start}
        built.save(Path(scratch, "index"))
        memory, index = measure.megabytes(), annpar.load(Path(scratch, "index"))  # as the peers are
        cost["megabytes"] = measure.megabytes() - memory
    assert isinstance(index, annpar.Index)
    for threads in sorted({1, CPUS}):
        field.append(entrants.annpar_on(index, threads))
        figures[field[-1].name] = dict(cost)
    for entrant in field:
        figures[entrant.name]["version"] = entrant.version
    return field, figures


def race(set_name: str, peers: list[str], kept: Path) -> tuple[str, dict[str, Any]]:
    """Print one set's table, and return its name and figures."""
    data = datasets.load(set_name)
    field, figures = _enter(set_name, data, peers, kept)
    singly = measure.at_equal_recall(data, field)
    batched = measure.in_batches(data, field, singly)
    ours = field[len(peers)].name
    rows, dim = data.vectors.shape
    print(f"{data.name}: {rows:,} x {dim}, {data.metric}; microseconds for a query\n")
    measure.print_table(
        [
            "",
            *measure.POINT_NAMES,
            "p99 over mean",
            "annpar's lead",
            "in batches",
            "build, CPU s",
            "MB",
        ],
        (
            [
                name,
                *measure.latencies(singly[name]),
                measure.tail_ratio(singly[name]),
                measure.speed_up(singly[ours], singly[name]) if name in peers else "",
                measure.speed_up(batched[ours], batched[name], spread=False)
                if name in peers
                else "",
                f"{cost['cpu_seconds']:.0f}",
                f"{cost['megabytes']:.0f}"
                + "*" * (cost["megabytes"] > MEMORY_CLASS * figures[ours]["megabytes"]),
            ]
            for name, cost in figures.items()
        ),
    )
    for entrant in field:
        figures[entrant.name] |= {
            "points": [timing and asdict(timing) for timing in singly[entrant.name]],
            "batches": [timing and asdict(timing) for timing in batched[entrant.name]],
            "curves": measure.curves(data, entrant, singly[entrant.name]),
        }
    return data.name, figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=datasets.REAL_SETS, help="names or HDF5 files")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--kept",
        type=Path,
        default=datasets.CACHE / "peers",
        help="where the peers' indexes stay between runs",
    )
    parser.add_argument("--out", type=Path, default=Path("bench/results"))
    arguments = parser.parse_args()

    arguments.out.mkdir(parents=True, exist_ok=True)
    print(measure.machine(), end="\n\n")
    for set_name in arguments.sets:
        name, figures = race(set_name, arguments.peers, arguments.kept)
        (arguments.out / f"race-{name}.json").write_text(json.dumps(figures, indent=1))
        plot.race(f"{name}: {measure.machine()}", figures, arguments.out / f"race-{name}.png")
        for entrant, own in figures.items():
            print(f"{entrant}: {own['version']}")


if __name__ == "__main__":
    main()
