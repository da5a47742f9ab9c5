"""Builds a peer's index in a process of its own, and keeps it, since that can take minutes."""

import json
import subprocess
import sys
import time
from pathlib import Path

from bench import datasets
from bench.entrants import CPUS
from bench.peers import PEERS

_COST = "cost.json"


def built(peer: str, set_name: str, kept: Path) -> tuple[Path, dict[str, float]]:
    """The folder of the peer's index, and what it cost to build."""
    folder = kept / Path(set_name).stem / peer
    if not (folder / _COST).exists():
        subprocess.run([sys.executable, "-m", "bench.builds", peer, set_name, folder], check=True)
    return folder, json.loads((folder / _COST).read_text())


def _build(peer: str, set_name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    library = PEERS[peer](datasets.load(set_name), folder)
    library.prepare()
    start, cpu = time.perf_counter(), time.process_time()
    index = library.build()
    cost = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu}
    library.save(index)
    (folder / _COST).write_text(json.dumps({**cost, "cpus": CPUS}))


if __name__ == "__main__":
    _build(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
