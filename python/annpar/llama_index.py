"""A LlamaIndex vector store. It needs the extra `annpar[llama-index]`."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from fsspec.implementations.local import LocalFileSystem
from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.core.schema import BaseNode
from llama_index.core.vector_stores.types import (
    DEFAULT_PERSIST_DIR,
    BasePydanticVectorStore,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryMode,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

from annpar._inputs.paths import PathLike
from annpar._rag import checks, folders, llama_filters, passages, where
from annpar._rag.collection import Collection
from annpar._rag.passages import NODE_KEY
from annpar._rag.where import Condition

_DOCUMENT = "_annpar_document"  # This key holds the document's id, beside the node's own metadata.


def _selection(
    node_ids: list[str] | None, filters: MetadataFilters | None, doc_ids: list[str] | None = None
) -> Condition | None:
    of_documents = None if doc_ids is None else {_DOCUMENT: {"$in": doc_ids}}
    chosen = where.selection(node_ids, of_documents)
    if filters is None:
        return chosen
    filtered = llama_filters.parse(filters)
    return filtered if chosen is None else where.all_of([chosen, filtered])


def _metadata(node: BaseNode) -> dict[str, Any]:
    flat = node_to_metadata_dict(node, remove_text=True)
    whole = {"_node_content": flat.pop("_node_content"), "_node_type": flat.pop("_node_type")}
    # LlamaIndex has put the document's id over any `doc_id` of the user's own.
    own = node.model_dump(mode="json", include={"metadata"})["metadata"]
    return {**flat, **own, _DOCUMENT: node.ref_doc_id, NODE_KEY: whole}


def _node(passage: passages.Passage | passages.Hit) -> BaseNode:
    if NODE_KEY not in passage.metadata:
        raise ValueError(f"the passage {passage.id!r} was not added through LlamaIndex")
    return metadata_dict_to_node(passage.metadata[NODE_KEY], passage.text or None)


def _persist_path(folder: PathLike, namespace: str = "default") -> str:
    return os.path.join(os.fsdecode(folder), f"{namespace}__vector_store.json")


def _folder(persist_path: str, fs: Any = None) -> Path:
    if fs is not None and not isinstance(fs, LocalFileSystem):
        raise ValueError(f"fs is a {type(fs).__name__}; expected the local file system")
    # LlamaIndex would take a name that ends in .json for its own store's.
    return Path(os.fsdecode(persist_path).removesuffix(".json") + ".annpar")


class AnnparVectorStore(BasePydanticVectorStore):
    """Nodes and their embeddings, in memory until `persist`, or in the folder at `path`.

    Similarities are cosines, as in LlamaIndex's own store.
    """

    stores_text: bool = True
    _collection: Collection = PrivateAttr()

    def __init__(self, path: PathLike | None = None) -> None:
        super().__init__(stores_text=True)
        subfolder = None
        if path is not None:
            # `persist` would put it here, too, so either way opens what the other wrote.
            subfolder = _folder(_persist_path(path))
            folders.refuse_retriever_folder(subfolder.parent.resolve(), subfolder.resolve())
        self._collection = Collection(subfolder)
        self._collection.prepare()

    @classmethod
    def class_name(cls) -> str:
        return "AnnparVectorStore"

    @property
    def client(self) -> None:
        """There is no server."""

    def add(self, nodes: Sequence[BaseNode], **unused: Any) -> list[str]:
        if not nodes:
            return []
        texts = [node.get_content() for node in nodes]
        ids = [node.node_id for node in nodes]
        vectors = checks.unit_vectors([node.get_embedding() for node in nodes], range(len(nodes)))
        digests = [passages.digest(vector, b"vector") for vector in vectors]
        rows = checks.rows(texts, map(_metadata, nodes), ids)
        rows = [row._replace(digest=digest) for row, digest in zip(rows, digests, strict=True)]
        return self._collection.put(rows, dict(zip(digests, vectors, strict=True)))

    def query(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        if options:
            raise TypeError(f"query takes no {', '.join(options)}; pass conditions as filters")
        if query.mode != VectorStoreQueryMode.DEFAULT:
            raise ValueError(f"the query has mode {query.mode}; expected the default")
        if query.query_embedding is None:
            raise ValueError("the query has no query_embedding")
        # `as_retriever` passes no node ids, and means all, when the store holds the texts.
        condition = _selection(query.node_ids or None, query.filters, query.doc_ids)
        vector = np.asarray(query.query_embedding, np.float32)
        hits = self._collection.search(vector, query.similarity_top_k, condition)
        return VectorStoreQueryResult(
            nodes=[_node(hit) for hit in hits],
            similarities=[passages.cosine(hit) for hit in hits],
            ids=[hit.id for hit in hits],
        )

    async def aquery(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **options)

    async def async_add(self, nodes: Sequence[BaseNode], **unused: Any) -> list[str]:
        return await asyncio.to_thread(self.add, nodes)

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        found = self._collection.select(_selection(node_ids, filters))
        return [_node(passage) for passage in found]

    def delete(self, ref_doc_id: str) -> None:  # type: ignore[override]
        self._collection.remove(_selection(None, None, [ref_doc_id]))

    def delete_nodes(  # type: ignore[override]
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> None:
        if node_ids is None and filters is None:
            raise ValueError("neither node_ids nor filters was given; to delete all, call clear()")
        self._collection.remove(_selection(node_ids, filters))

    def clear(self) -> None:
        self._collection.remove(None)

    def persist(self, persist_path: str, fs: Any = None) -> None:
        """Write a copy, which replaces an earlier one whole or not at all."""
        self._collection.copy_to(_folder(persist_path, fs))

    @classmethod
    def from_persist_path(cls, persist_path: str, fs: Any = None) -> "AnnparVectorStore":
        """Read what `persist` wrote into memory. The files change only on another `persist`."""
        store = cls()
        store._collection = Collection.copy_of(_folder(persist_path, fs))
        return store

    @classmethod
    def from_persist_dir(
        cls, persist_dir: str = DEFAULT_PERSIST_DIR, fs: Any = None, namespace: str = "default"
    ) -> "AnnparVectorStore":
        """The same for what `StorageContext.persist` wrote."""
        return cls.from_persist_path(_persist_path(persist_dir, namespace), fs)

    def close(self) -> None:
        self._collection.close()

    def __getstate__(self) -> NoReturn:
        """LlamaIndex's own would leave the nodes out, with only a line in the log."""
        raise TypeError("an AnnparVectorStore cannot be pickled: persist it, or give it a path")
