"""Checks and converts the paths of files."""

import errno
import os
import stat

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def absolute(path: PathLike) -> str:
    """A path that stays right in another working directory."""
    return os.path.abspath(os.fsdecode(path))


def require_regular(mode: int, name: str) -> None:
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file", name)
