"""Builds of annpar's library that only benchmarks use."""

import shutil
import subprocess
import sys
from pathlib import Path

import annpar

ROOT = Path(__file__).parent.parent
FLAGS = {
    "baseline": ["-tags=baseline", "-ldflags=-w"],
    "sweeping": ["-ldflags=-w -X=annpar/core/tuning.sweeping=yes"],
}


class UnavailableError(Exception):
    """Something that a benchmark compares cannot run here."""


def path_of(name: str, root: Path = ROOT) -> Path:
    return root / "bench" / "results" / f"libannpar-{name}.so"


def build(name: str, root: Path = ROOT) -> None:
    """Without Go or the source, the last build stays."""
    if shutil.which("go") and (ROOT / "capi").exists():
        flags = ["-buildmode=c-shared", "-buildvcs=false", "-trimpath", *FLAGS[name]]
        command = ["go", "build", *flags, "-o", str(path_of(name, root)), "./capi"]
        subprocess.run(command, cwd=ROOT, check=True)
    if not path_of(name, root).exists():
        raise UnavailableError("its library needs Go to build")


def use(name: str) -> None:
    """It must come before this process's first index."""
    annpar._native.loader._PATH = path_of(name)


if __name__ == "__main__":
    for each in FLAGS:
        build(each, Path(sys.argv[1]).resolve())
