"""Tests and times annpar on a host with a GPU and no network, and writes one report.

`make gpu-kit` packs all that it needs. It imports only the standard library, since it
installs the rest.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

ROOT = Path(__file__).resolve().parent.parent
WHEELS, SITE = ROOT / "wheels", ROOT / "site"
# The packages that the kit carries, by the name of their module.
CARRIED = {
    "cffi": "cffi",
    "tqdm": "tqdm",
    "pytest": "pytest",
    "xdist": "pytest-xdist",
    "hypothesis": "hypothesis",
}
# These need servers, models, peers or frameworks.
UNRUN_TESTS = ("bench", "kafka", "langchain", "llama_index", "notebooks", "retriever*", "sklearn")


@dataclass
class Step:
    command: str
    seconds: float  # its limit, which leaves the later steps their share
    rehearsal: str = ""  # further arguments, which make it small enough for the emulator
    by_default: bool = True


def all_steps(data: str) -> dict[str, Step]:
    python, data = shlex.quote(sys.executable), shlex.quote(data)
    workers = min(len(os.sched_getaffinity(0)), 8)
    pytest = f"env OMP_NUM_THREADS=1 {python} -m pytest -q -n {workers} --dist worksteal"
    pytest += " --gpu -k 'cuda or gpu or device_arrays' --tb=short --continue-on-collection-errors"
    pytest += " --disable-warnings"
    pytest += "".join(f" --ignore-glob='*/test_{name}.py'" for name in UNRUN_TESTS)
    sanitizer = "compute-sanitizer --error-exitcode 1 --print-limit 10 --tool"
    mixed = "--device cuda --servers one-stream annpar --searches 5000 --inserts 0 2000"
    small = "--queries 10 --k 10 --seconds 0.001 --wide-rows 1200 --wide-dim 32"
    return {
        "tests": Step(pytest, 180, "-k 'test_results_are_shared or test_a_bad_device'"),
        "memcheck": Step(f"{sanitizer} memcheck {python} -m bench.gpu_case", 60),
        "racecheck": Step(f"{sanitizer} racecheck {python} -m bench.gpu_case", 90),
        "gpu": Step(f"{python} -m bench.gpu --set {data}", 150, small),
        "mixed": Step(
            f"{python} -m bench.mixed {data} {mixed}", 120, "--searches 50 --seconds 0.1 --rounds 1"
        ),
        "scaling": Step(f"{python} -m bench.scaling {data}", 240),
        "wide": Step(f"{python} -m bench.gpu wide --no-graph", 240, small),
        "launches": Step(f"{python} -m bench.sweep launches {data}", 60, "--queries 2"),
        "walks": Step(f"{python} -m bench.sweep walks {data}", 60, "--queries 20"),
        "wide-graph": Step(f"{python} -m bench.gpu wide", 3600, small, by_default=False),
    }


class Report:
    """Goes to the terminal and to a file at once, so that a run that is cut short leaves one."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, text: str) -> None:
        for out in (sys.stdout, self._file):
            print(text, file=out, flush=True)

    def run(self, title: str, command: str, seconds: float) -> str:
        """Run a command for at most some seconds, and say how it ended."""
        arguments = shlex.split(command)
        if shutil.which(arguments[0]) is None:
            return f"not run: there is no {arguments[0]}"
        if seconds < 1:
            return "not run: the time was up"
        self.write(f"\n## {title}\n\n```\n$ {command}")
        start = time.monotonic()
        with subprocess.Popen(
            ["timeout", "--kill-after=3", f"{seconds:.0f}", *arguments],
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            try:
                for line in process.stdout or ():
                    self.write(line.rstrip())
                status = process.wait()
            finally:
                process.terminate()  # Ctrl-C does not reach the process group of `timeout`
        self.write("```")
        elapsed = time.monotonic() - start
        if status == 0:
            return f"passed in {elapsed:.0f} s"
        if elapsed >= round(seconds):
            return f"stopped at its limit of {seconds:.0f} s"
        return f"failed with status {status} after {elapsed:.0f} s"


def install() -> None:
    """Put annpar and what the host lacks in the kit's own folder, ahead of the host's packages."""
    missing = [package for module, package in CARRIED.items() if find_spec(module) is None]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-compile", "--upgrade"]
    pip += ["--find-links", str(WHEELS), "--target", str(SITE)]
    subprocess.run([*pip, "--no-deps", "annpar"], check=True)
    if missing:
        subprocess.run([*pip, *missing], check=True)
    paths = [str(SITE), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, all_steps("")
    add("steps", nargs="*", help=f"of {', '.join(names)}; by default all but wide-graph")
    add("--report", type=Path, default="gpu-report.md")
    add("--minutes", type=float, default=9.5, help="the limit for the run; wide-graph needs more")
    add("--set", default="warps", help="a name or an HDF5 file")
    add("--rehearse", action="store_true", help="run at a tiny size, with a tiny --set")
    options = parser.parse_args()
    unknown = set(options.steps) - set(names)
    if unknown:
        parser.error(f"there is no step {unknown.pop()}")
    return options


def main() -> int:
    """Run the steps, and return how many did not pass."""
    options = parse_arguments()
    deadline = time.monotonic() + 60 * options.minutes
    steps = all_steps(options.set)
    names = options.steps or [name for name, step in steps.items() if step.by_default]
    if WHEELS.exists():  # a checkout has none, and uses the annpar that is installed
        install()
    os.environ["PYTHONUNBUFFERED"] = "1"
    os.environ["PATH"] += os.pathsep + "/usr/local/cuda/bin"

    with options.report.open("w", encoding="utf-8") as file:
        report = Report(file)
        report.write(f"# annpar on a GPU\n\n{time.ctime()}, Python {sys.version.split()[0]}")
        query = "nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv"
        report.run("The GPU", query, 20)
        outcomes = {}
        for name in names:
            step = steps[name]
            command = f"{step.command} {step.rehearsal}" if options.rehearse else step.command
            seconds = min(step.seconds, deadline - time.monotonic())
            outcomes[name] = report.run(name, command, seconds)
        report.write("\n## Summary\n")
        for name, outcome in outcomes.items():
            report.write(f"- {name}: {outcome}")
    return sum(not outcome.startswith("passed") for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
