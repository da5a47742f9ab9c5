"""Brute force in PyTorch: the GPU benchmark's baseline in float32, and its truth in float64."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from bench import datasets

# A product has at most so many queries, and so many scores, which are 4 GB as float32.
QUERIES_AT_ONCE = 1024
SCORES_AT_ONCE = 2**30


class BruteForce:
    """A matrix product and `topk`, on vectors that stay on the device."""

    def __init__(self, vectors: np.ndarray, metric: str, device: str, dtype: str) -> None:
        import torch

        self._vectors = torch.as_tensor(vectors, device=device).to(getattr(torch, dtype))
        squares = self._vectors.square().sum(dim=1)
        if metric == "cosine":
            self._vectors = self._vectors / squares.sqrt()[:, None]
        self._offsets = -squares / 2 if metric == "l2" else torch.zeros_like(squares)

    def search(self, queries: Any, k: int) -> tuple[Any, Any]:
        """The scores and the rows of the k nearest vectors, on the device."""
        import torch

        queries = torch.as_tensor(queries, device=self._vectors.device).to(self._vectors.dtype)
        step = min(QUERIES_AT_ONCE, SCORES_AT_ONCE // len(self._vectors))
        k = min(k, len(self._vectors))
        scores, rows = [], []
        for part in queries.split(step):
            nearest = torch.addmm(self._offsets, part, self._vectors.T).topk(k)
            scores.append(nearest.values)
            rows.append(nearest.indices)
        return torch.cat(scores), torch.cat(rows)


def torch_device(device: str) -> str | None:
    """The device for PyTorch: annpar's own, or the CPU in a rehearsal. None without PyTorch."""
    if find_spec("torch") is None:
        return None
    import torch

    return device if torch.cuda.is_available() else "cpu"


def wait(device: str | None) -> None:
    """Return once PyTorch's own work on the device has ended."""
    if device not in (None, "cpu"):
        import torch

        torch.cuda.current_stream(device).synchronize()


def release_memory(device: str | None) -> None:
    if device not in (None, "cpu"):
        import torch

        torch.cuda.empty_cache()


def with_truth(
    name: str, metric: str, rows: np.ndarray, query_count: int, device: str | None
) -> datasets.Dataset:
    """Hold the last rows out as queries, and find their true neighbours in float64."""
    vectors, queries = rows[:-query_count], rows[-query_count:]
    if device is None:
        truth = datasets.true_neighbours(vectors, queries, metric)
    else:
        truth = _true_neighbours(vectors, queries, metric, device)
        release_memory(device)
    return datasets.Dataset(name, metric, vectors, queries, truth)


def _true_neighbours(
    vectors: np.ndarray, queries: np.ndarray, metric: str, device: str
) -> np.ndarray:
    """A part of the vectors at a time, since a wide set in float64 would fill the device."""
    import torch

    step = SCORES_AT_ONCE // QUERIES_AT_ONCE // 2
    scores, rows = [], []
    for start in range(0, len(vectors), step):
        part = BruteForce(vectors[start : start + step], metric, device, "float64")
        part_scores, part_rows = part.search(queries, datasets.TRUTH_WIDTH)
        scores.append(part_scores)
        rows.append(start + part_rows)
    nearest = torch.cat(scores, dim=1).argsort(dim=1, descending=True)[:, : datasets.TRUTH_WIDTH]
    return torch.cat(rows, dim=1).gather(1, nearest).cpu().numpy()
