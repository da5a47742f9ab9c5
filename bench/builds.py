"""Builds a peer's index in a process of its own, and keeps it with the efforts that it needs."""

import json
import subprocess
import sys
import time
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench import datasets, measure
from bench.peers import PEERS, Peer


def built(peer: str, set_name: str, kept: Path) -> tuple[Path, dict[str, Any]]:
    """The folder of the peer's index, what that cost to build, and the efforts that it needs.

    Another CPU, version or set gets another folder.
    """
    facts = (
        measure.processor(),
        version(PEERS[peer].distribution),
        datasets.load(set_name).truth.tolist(),
    )
    folder = kept / Path(set_name).stem / f"{peer}-{zlib.crc32(repr(facts).encode()):08x}"
    known: dict[str, Any] = {}
    for step in _STEPS:
        if not (note := folder / f"{step}.json").exists():
            subprocess.run(
                [sys.executable, "-m", "bench.builds", step, peer, set_name, folder], check=True
            )
        known |= json.loads(note.read_text())
    return folder, known


def _cost(library: Peer) -> dict[str, Any]:
    library.prepare()
    start = time.process_time()
    index = library.build()
    seconds = time.process_time() - start
    library.save(index)
    return {"cpu_seconds": seconds}


def _efforts(library: Peer) -> dict[str, Any]:
    return {"efforts": measure.efforts(library.data, library.load(""))}


_STEPS = {"cost": _cost, "efforts": _efforts}


def main(step: str, peer: str, set_name: str, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    found = _STEPS[step](PEERS[peer](datasets.load(set_name), Path(folder)))
    Path(folder, f"{step}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
