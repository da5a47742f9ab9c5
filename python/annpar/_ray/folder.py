"""A saved sharded index: a folder of shards' files for each save, and a manifest that names one."""

import errno
import fcntl
import json
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from annpar._errors import CorruptIndexError
from annpar._index import atomic
from annpar._index.files import MANIFEST
from annpar._index.loading import load
from annpar._ray.actors import Actors
from annpar._ray.layout import KINDS, MAX_SHARDS, Layout

_LOCK = "annpar-lock"
_FORMAT = 1
_SAVE = re.compile(r"annpar-save-[0-9a-f]{16}")


@dataclass
class Manifest:
    layout: Layout
    largest_id: int | None
    blob: str
    save: str = field(default_factory=lambda: f"annpar-save-{secrets.token_hex(8)}")

    def files(self, folder: Path) -> list[str]:
        return [str(folder / self.save / f"{shard}.annpar") for shard in range(self.layout.shards)]


def _checksum(contents: Any) -> int:
    return zlib.crc32(json.dumps(contents, sort_keys=True, separators=(",", ":")).encode())


def read(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        whole = json.loads(path.read_bytes())
        if whole["format"] > _FORMAT:
            raise CorruptIndexError(f"{str(path)!r} has format {whole['format']}: upgrade annpar")
        contents = whole["index"]
        manifest = Manifest(**contents | {"layout": Layout(**contents["layout"])})
        is_intact = whole["format"] == _FORMAT and whole["crc32"] == _checksum(contents)
        if is_intact and _is_sound(manifest):
            return manifest
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise CorruptIndexError(f"{str(path)!r} is damaged, or is no manifest of a ShardedIndex")


def _is_sound(manifest: Manifest) -> bool:
    return (
        _SAVE.fullmatch(manifest.save) is not None
        and manifest.layout.shards in range(1, MAX_SHARDS + 1)
        and manifest.layout.kind in KINDS
    )


@contextmanager
def locked(folder: Path, *, writing: bool) -> Iterator[None]:
    """A save deletes the files of every other, so it waits for those and for loads."""
    if not writing and not (folder / _LOCK).exists():
        yield
        return
    with open(folder / _LOCK, "ab" if writing else "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX if writing else fcntl.LOCK_SH)
        yield


def save(folder: Path, manifest: Manifest, actors: Actors, mapped: str | None) -> None:
    """The files of a `mapped` save stay: over NFS, deleting them would crash the actors."""
    files = manifest.files(folder)
    folder.mkdir(exist_ok=True)
    atomic.sync_folder(folder.parent)
    with locked(folder, writing=True):
        try:
            (folder / manifest.save).mkdir()
            atomic.sync_folder(folder)
            try:
                actors.ask("call", {shard: ("save", file) for shard, file in enumerate(files)})
            except FileNotFoundError:
                cause = "A shard cannot see the folder, which all nodes have to share"
                raise OSError(errno.ENOENT, cause, str(folder)) from None
            _write(folder, manifest)  # The new save counts from here on.
            actors.set_origins([partial(load, file) for file in files])
        finally:
            _delete_other_saves(folder, mapped)


def _write(folder: Path, manifest: Manifest) -> None:
    contents = asdict(manifest)
    whole = {"format": _FORMAT, "crc32": _checksum(contents), "index": contents}
    with (
        atomic.replacing(folder / MANIFEST) as descriptor,
        open(descriptor, "w", closefd=False) as file,
    ):
        print(json.dumps(whole, indent=1), file=file, flush=True)
        os.fsync(descriptor)


def delete_earlier_saves(folder: Path) -> None:
    with suppress(OSError), locked(folder, writing=True):
        _delete_other_saves(folder, None)


def _delete_other_saves(folder: Path, mapped: str | None) -> None:
    with suppress(OSError, CorruptIndexError):
        kept = read(folder).save if (folder / MANIFEST).exists() else None
        for path in folder.iterdir():
            if _SAVE.fullmatch(path.name) and path.name not in (kept, mapped):
                shutil.rmtree(path, ignore_errors=True)
