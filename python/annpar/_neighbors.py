"""Pickles name `Neighbors` by this module, so it must stay."""

from annpar._index.neighbors import Neighbors

__all__ = ["Neighbors"]

Neighbors.__module__ = __name__
