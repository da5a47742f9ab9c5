"""A model of one query on up to 16 cores, from counts. It needs Go, for the command in clocks/."""

from bench import commands, datasets, entrants, measure

QUERIES = 200


def model(data: datasets.Dataset) -> None:
    index = entrants.annpar_index(data)
    with commands.saved(index, data.queries[:QUERIES]) as files:
        index.close()  # The command loads a copy of its own.
        commands.run(f"{data.name}, a model and not a measurement", "clocks", *files)


if __name__ == "__main__":
    measure.for_each_set(model, default=["warps"])
