"""Latency of one query by the number of threads on it, at equal recall, up to all CPUs."""

from bench import datasets, entrants, measure

LONG_MICROSECONDS = 200


def scale(data: datasets.Dataset) -> None:
    index = entrants.annpar_index(data)
    counts = sorted({min(2**power, entrants.CPUS) for power in range(6)})
    timings = measure.at_equal_recall(data, [entrants.annpar_on(index, n) for n in counts])
    serial = next(iter(timings.values()))
    long = [timing if timing and timing.median > LONG_MICROSECONDS else None for timing in serial]
    print(f"{data.name}: microseconds for a query\n")
    measure.print_table(
        ["", *measure.POINT_NAMES, "speed-up", f"where one thread takes {LONG_MICROSECONDS}+"],
        (
            [name, *measure.latencies(row), *(measure.speed_up(row, one) for one in (serial, long))]
            for name, row in timings.items()
        ),
    )


if __name__ == "__main__":
    measure.for_each_set(scale)
