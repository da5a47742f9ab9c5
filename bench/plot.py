"""Draws the race."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_RECALLS = (0.9, 0.95, 0.99, 0.999)


def race(title: str, entrants: dict[str, Any], path: Path) -> None:
    """A panel for each k: latency against recall."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    ks = list(next(iter(entrants.values()))["curves"])
    for panel, k in zip(figure.subplots(1, len(ks)), ks, strict=True):
        for number, (entrant, figures) in enumerate(entrants.items()):
            recalls, latencies = np.transpose(figures["curves"][k] or [[np.nan, np.nan]])
            ours = entrant.startswith("annpar")
            style = ("k.-" if entrant.endswith("=1") else "k.--") if ours else f"C{number}.-"
            panel.plot(np.maximum(1 - recalls, 1e-4), latencies, style, label=entrant, lw=1 + ours)
        panel.set(title=f"k={k}", xscale="log", yscale="log", xlabel="recall", xlim=(0.2, 4e-4))
        panel.set_xticks([1 - recall for recall in _RECALLS], map(str, _RECALLS))
        panel.grid(which="both", axis="y", alpha=0.3)
    figure.axes[0].set_ylabel("microseconds for one query (lower is better)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    figure.savefig(path, dpi=80)
