"""What each technique of the walk and of iQAN is worth. It needs Go, for the command in ablate/."""

import os
import subprocess
import tempfile
from pathlib import Path

from bench import datasets, entrants, measure

QUERIES = 500


def ablate(data: datasets.Dataset) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file, queries = Path(folder, "index"), Path(folder, "queries")
        data.queries[:QUERIES].tofile(queries)

        def table(name: str, title: str, **environment: str) -> None:
            print(f"\n{data.name}, {title}:\n", flush=True)
            command = ["go", "run", "annpar/bench/ablate", name, str(file), str(queries)]
            subprocess.run(command, check=True, env=os.environ | environment)

        for graph in ("hnsw", "nsg"):
            with entrants.annpar_index(data, graph=graph) as index:
                index.save(file)
                best = index.stats()["simd"]
            if graph == "hnsw":
                for level in ["avx2"] * (best == "avx512") + [best]:
                    table("walk", level, ANNPAR_SIMD=level)
            table("iqan", graph)


if __name__ == "__main__":
    measure.for_each_set(ablate, default=["sift"])
