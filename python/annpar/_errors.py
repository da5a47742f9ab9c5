"""The exceptions that are annpar's own."""


class Error(Exception):
    """The base of every error that has no built-in type."""


class CorruptIndexError(Error):
    """A file is damaged, is no index, or was written by a newer annpar."""


class DeviceError(Error):
    """A GPU cannot be used: its driver is missing, too old, or has failed."""


class BusyError(Error):
    """A timeout has passed, for a GPU's stream or for room in an `Ingestor`."""


class PoolFullError(Error):
    """An IVF index's pool has no room for an add, of which nothing was kept."""
