"""Runs the benchmarks that are written in Go, since they reach what no public API does."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import annpar


@contextmanager
def saved(index: annpar.Index, queries: np.ndarray) -> Iterator[tuple[str, str]]:
    """The files of an index and some queries, as a command reads them."""
    with tempfile.TemporaryDirectory() as folder:
        index_file, query_file = Path(folder, "index"), Path(folder, "queries")
        index.save(index_file)
        queries.tofile(query_file)
        yield str(index_file), str(query_file)


def run(title: str, name: str, *arguments: str, **environment: str) -> None:
    """Prints a title, and then the table of the command in the folder of that name."""
    print(f"\n{title}:\n", flush=True)
    command = ["go", "run", "-tags", "trials", f"annpar/bench/{name}", *arguments]
    subprocess.run(command, check=True, env=os.environ | environment)
