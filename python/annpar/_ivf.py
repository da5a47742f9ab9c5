"""Pickles name `IVFIndex` by this module, so it must stay."""

from annpar._index.ivf import IVFIndex

__all__ = ["IVFIndex"]

IVFIndex.__module__ = __name__
