"""Latency of one query by the number of threads on it, at equal recall, up to all CPUs."""

from bench import datasets, entrants, measure

LONG_MICROSECONDS = 200


def scale(data: datasets.Dataset) -> None:
    index = entrants.annpar_index(data)
    counts = sorted({min(2**power, entrants.CPUS) for power in range(6)})
    field = [entrants.annpar_on(index, n) for n in counts]
    field += [entrants.annpar_on(index, n, "paper") for n in counts[1:]]
    for manner, pause in (("back to back", 0), ("10 ms apart", 0.01)):
        timings = measure.at_equal_recall(data, field, pause)
        serial = next(iter(timings.values()))
        long = [
            timing if timing and timing.median > LONG_MICROSECONDS else None for timing in serial
        ]
        print(f"{data.name}, {manner}: microseconds for a query\n")
        measure.print_table(
            [
                "",
                *measure.POINT_NAMES,
                "p99 over mean",
                "speed-up",
                f"where one thread takes {LONG_MICROSECONDS}+",
            ],
            (
                [
                    name,
                    *measure.latencies(row),
                    "" if pause else measure.tail_ratio(row),  # too few queries for one
                    *(measure.speed_up(row, one) for one in (serial, long)),
                ]
                for name, row in timings.items()
            ),
        )


if __name__ == "__main__":
    measure.for_each_set(scale)
