"""What each technique of the walk and of iQAN is worth. It needs Go, for the command in ablate/."""

from bench import commands, datasets, entrants, measure

QUERIES = 500


def ablate(data: datasets.Dataset) -> None:
    for graph in ("hnsw", "nsg"):
        index = entrants.annpar_index(data, graph=graph)
        best = index.stats()["simd"]
        with commands.saved(index, data.queries[:QUERIES]) as files:
            index.close()  # The command loads a copy of its own.
            if graph == "hnsw":
                for level in ["avx2"] * (best == "avx512") + [best]:
                    title = f"{data.name}, {level}"
                    commands.run(title, "ablate", "walk", *files, ANNPAR_SIMD=level)
            commands.run(f"{data.name}, {graph}", "ablate", "iqan", *files)


if __name__ == "__main__":
    measure.for_each_set(ablate, default=["sift"])
