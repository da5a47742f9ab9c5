"""The classes of index, with their searches, writes, files and filters, and the Ingestor."""

from annpar._index.graph import Index

__all__ = ["Index"]

Index.__module__ = __name__  # Pickles name `Index` by this module.
