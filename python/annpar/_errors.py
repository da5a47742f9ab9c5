"""The exceptions that are annpar's own."""


class Error(Exception):
    """The base of every error that has no built-in type."""
