"""Opens the library's file, and in a forked child a new copy of it."""

import itertools
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from annpar._errors import Error
from annpar._native._ffi import ffi

_PATH = Path(__file__).parent.parent / "libannpar.so"
_MFD_CLOEXEC = 1

# What the Go runtime reserves as it starts, with the reserve of capi/limits_linux.c.
_ADDRESS_SPACE_BYTES = 1220 << 20
_WRITABLE_BYTES = 200 << 20
_WRITABLE_BYTES_PER_CPU = 6 << 20

# These are the bytes of the loaded file. A child needs the same code, even after an upgrade.
_image = b""
_copies = itertools.count(1)


def load() -> Any:
    """Start a Go runtime, and return the functions of annpar.h."""
    global _image
    _require_room()
    if not _image:
        image = _PATH.read_bytes()
        functions = _open(str(_PATH))
        _image = image
        return functions

    return _open_copy()


def _open_copy() -> Any:
    """The system's loader would hand a child the inherited library for the same file."""
    failures = []
    for new_file in (_file_in_memory, _file_in_temporary_folder):
        try:
            with new_file() as path:
                Path(path).write_bytes(_image)
                return _open(path)
        except OSError as error:
            failures.append(str(error))
    raise Error(f"annpar cannot load its library in a forked child: {'; '.join(failures)}")


def _open(path: str) -> Any:
    # Go cannot be unloaded, so the library must outlive what this returns.
    return ffi.dlopen(path, ffi.RTLD_NOW | ffi.RTLD_NODELETE)


def _require_room() -> None:
    """The Go runtime would end the process if it could not reserve its address space."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    writable = _WRITABLE_BYTES + _WRITABLE_BYTES_PER_CPU * cpus
    try:
        with (
            mmap.mmap(-1, _ADDRESS_SPACE_BYTES, mmap.MAP_PRIVATE, prot=0),
            mmap.mmap(-1, writable, mmap.MAP_PRIVATE),
        ):
            pass
    except OSError:
        raise MemoryError(
            f"annpar needs {(_ADDRESS_SPACE_BYTES + writable) >> 20:,} MB of free address space "
            f"to start, {writable >> 20:,} MB of it writable, and touches little of it; "
            "raise `ulimit -v` or `ulimit -d`"
        ) from None


@contextmanager
def _file_in_memory() -> Iterator[str]:
    import ctypes  # Not every build of Python has os.memfd_create.

    libc = ctypes.CDLL(None, use_errno=True)
    if not hasattr(libc, "memfd_create"):
        raise OSError("the C library has no memfd_create")
    descriptor = libc.memfd_create(os.fsencode(_PATH.name), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    try:
        # The loader also knows a library by its path, so each copy spells that another way.
        yield f"/proc/self/fd/{'./' * next(_copies)}{descriptor}"
    finally:
        os.close(descriptor)


@contextmanager
def _file_in_temporary_folder() -> Iterator[str]:
    with tempfile.NamedTemporaryFile(prefix="libannpar-", suffix=".so") as file:
        yield file.name
