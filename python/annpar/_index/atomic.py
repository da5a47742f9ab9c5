"""Replaces a file so that, whatever happens, it is either the old one or the new one."""

import _thread
import errno
import fcntl
import io
import os
import secrets
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from annpar._inputs.paths import require_regular

# A running save has locked its draft well within this time.
_LOCKING_SECONDS = 60


@contextmanager
def replacing(target: Path, rename: Callable[[Path, Path], object] = os.replace) -> Iterator[int]:
    """Yield the descriptor of a draft, which is renamed to the target if all goes well."""
    old = _status_if_replaceable(target)
    prefix = f".annpar-{zlib.crc32(os.fsencode(target.name)):08x}-"
    _remove_abandoned_drafts(target.parent, prefix)
    draft = target.with_name(f"{prefix}{secrets.token_hex(8)}.tmp")
    mode = 0o666 if old is None else stat.S_IMODE(old.st_mode)

    # A deleted file's space is freed at its last close, which Ctrl-C should not wait for.
    # So the draft and the old file stay open to the end, and other threads close them.
    open_files: list[io.FileIO] = []
    try:
        file = io.FileIO(draft, "x", opener=partial(os.open, mode=mode))
        open_files.append(file)
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        if old is not None:
            _copy_permissions(old, file.fileno())
            with suppress(OSError):
                open_files.append(io.FileIO(target))
        yield file.fileno()
        rename(draft, target)
        sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)
        for each in open_files:
            with suppress(RuntimeError):  # No thread starts while the interpreter exits.
                _thread.start_new_thread(each.close, ())


def sync_folder(path: Path) -> None:
    try:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        # The save stands where a folder cannot be read or synced at all.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def _status_if_replaceable(target: Path) -> os.stat_result | None:
    """The target's status, or None if there is none yet. A read-only file is refused."""
    if not target.exists():
        return None
    status = target.stat()
    require_regular(status.st_mode, str(target))
    if not os.access(target, os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return status


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    # Not every file system has modes or owners, and only root can give a file away.
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)


def _remove_abandoned_drafts(folder: Path, prefix: str) -> None:
    """Delete the drafts of killed saves. That of a running save is locked."""
    for draft in folder.glob(f"{prefix}*.tmp"):
        with suppress(OSError), io.FileIO(draft) as file:
            status = os.fstat(file.fileno())
            is_recent = status.st_mtime >= time.time() - _LOCKING_SECONDS
            if status.st_size == 0 and is_recent:  # Its save may be about to lock it.
                continue
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
