"""The exceptions that are annpar's own."""


class Error(Exception):
    """The base of every error that has no built-in type."""


class CorruptIndexError(Error):
    """A file is damaged, is no index, or was written by a newer annpar."""
