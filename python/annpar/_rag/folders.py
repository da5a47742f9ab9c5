"""Where passages are stored: in a Retriever's folder, or in a subfolder that LlamaIndex names."""

import os
from contextlib import closing
from pathlib import Path

from annpar._inputs.paths import PathLike
from annpar._rag.database import FILE_NAME, Database
from annpar._rag.tables import State


def resolved(path: PathLike) -> Path:
    name = os.fsdecode(path)
    if name in ("", ":memory:"):
        raise ValueError(f"path is {name!r}; expected a folder, or None for memory")
    if os.path.isfile(name):
        raise NotADirectoryError(f"path is the file {name!r}; expected a folder")
    return Path(name).resolve()


def _was_ever_filled(folder: Path) -> bool:
    if not (folder / FILE_NAME).exists():
        return False
    with closing(Database(folder)) as database:
        return database.run(State.of).last > 0


def refuse_llama_index_folder(folder: Path) -> None:
    """A Retriever would otherwise open it as empty."""
    subfolders = list(folder.glob("*__vector_store.annpar"))
    if not subfolders or _was_ever_filled(folder):
        return
    if any(map(_was_ever_filled, subfolders)):
        raise ValueError(
            f"{folder} holds the nodes of a LlamaIndex store; "
            "open it with annpar.llama_index.AnnparVectorStore, or use a new folder"
        )


def refuse_retriever_folder(folder: Path, subfolder: Path) -> None:
    """The LlamaIndex store, whose place is the subfolder, would otherwise open it as empty."""
    if _was_ever_filled(folder) and not _was_ever_filled(subfolder):
        raise ValueError(
            f"{folder} holds the passages of a Retriever or a LangChain store; "
            "open it with one of those, or use a new folder"
        )
