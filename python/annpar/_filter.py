"""Pickles name `Filter` by this module, so it must stay."""

from annpar._index.filters import Filter

__all__ = ["Filter"]

Filter.__module__ = __name__
