"""Draws the race."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bench.measure import POINT_NAMES


def race(results: dict[str, Any], path: Path) -> None:
    """A panel for each set: the median latency at each point, and its range over the rounds."""
    sets = results["sets"]
    figure = Figure(figsize=(1 + 4 * len(sets), 4.2), layout="constrained")
    panels = figure.subplots(1, len(sets), squeeze=False)[0]
    colours: dict[str, str] = {}
    for panel, (name, entrants) in zip(panels, sets.items(), strict=True):
        for entrant, figures in entrants.items():
            rounds = [point["rounds"] if point else [np.nan] for point in figures["points"]]
            low, median, high = np.transpose([np.percentile(r, [0, 50, 100]) for r in rounds])
            style = "o-" if entrant.startswith("annpar") else "s:"
            labels = [point.replace(" at ", "\n") for point in POINT_NAMES]
            panel.errorbar(
                labels,
                median,
                [median - low, high - median],
                fmt=style,
                label=entrant,
                c=colours.setdefault(entrant, f"C{len(colours)}"),
            )
        panel.set(title=name, yscale="log", xlabel="recall")
        panel.grid(axis="y", which="both", alpha=0.3)
    panels[0].set_ylabel("microseconds for one query (lower is better)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.suptitle(results["machine"])
    figure.savefig(path, dpi=90)
