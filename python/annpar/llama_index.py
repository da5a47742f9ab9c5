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
    FilterCondition,
    FilterOperator,
    MetadataFilter,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryMode,
    VectorStoreQueryResult,
)
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

from annpar._files import PathLike
from annpar._rag import passages
from annpar._rag.collection import Collection
from annpar._rag.where import Condition, selection

# Keys beside the node's own metadata. The node is in a dict, since those are not indexed.
_DOCUMENT, _NODE = "_annpar_document", "_annpar_node"
_OPERATORS = {
    FilterOperator.EQ: "$eq",
    FilterOperator.NE: "$ne",
    FilterOperator.GT: "$gt",
    FilterOperator.GTE: "$gte",
    FilterOperator.LT: "$lt",
    FilterOperator.LTE: "$lte",
    FilterOperator.IN: "$in",
    FilterOperator.NIN: "$nin",
    FilterOperator.ANY: "$in",
    FilterOperator.CONTAINS: "$eq",
}


def _where(given: MetadataFilter | MetadataFilters) -> dict[str, Any]:
    if isinstance(given, MetadataFilters):
        if not (parts := [_where(part) for part in given.filters]):
            raise ValueError("filters is empty; to allow everything, pass None")
        if given.condition == FilterCondition.NOT:
            return {"$not": {"$or": parts}}
        return {"$or" if given.condition == FilterCondition.OR else "$and": parts}
    if given.operator == FilterOperator.IS_EMPTY:
        return {"$or": [{given.key: {"$exists": False}}, {given.key: ""}]}
    if given.operator == FilterOperator.ALL:
        values = given.value if isinstance(given.value, list) else [given.value]
        if not values:
            raise ValueError(f"the filter 'all' on {given.key!r} has no values")
        return {"$and": [{given.key: value} for value in values]}
    if given.operator not in _OPERATORS:
        raise ValueError(f"annpar has no filter operator {given.operator.value!r}")
    return {given.key: {_OPERATORS[given.operator]: given.value}}


def _selection(
    node_ids: list[str] | None, filters: MetadataFilters | None, doc_ids: list[str] | None = None
) -> Condition | None:
    parts = [] if filters is None else [_where(filters)]
    parts += [] if doc_ids is None else [{_DOCUMENT: {"$in": doc_ids}}]
    return selection(node_ids, {"$and": parts} if parts else None)


def _metadata(node: BaseNode) -> dict[str, Any]:
    flat = node_to_metadata_dict(node, remove_text=True)
    whole = {key: flat.pop(key) for key in ("_node_content", "_node_type")}
    # LlamaIndex has put the document's id over any `doc_id` of the user's own.
    own = node.model_dump(mode="json", include={"metadata"})["metadata"]
    return {**flat, **own, _DOCUMENT: node.ref_doc_id, _NODE: whole}


def _node(passage: passages.Passage | passages.Hit) -> BaseNode:
    if _NODE not in passage.metadata:
        raise ValueError(f"the passage {passage.id!r} was not added through LlamaIndex")
    return metadata_dict_to_node(passage.metadata[_NODE], passage.text or None)


def _persist_path(folder: PathLike, namespace: str = "default") -> str:
    return os.path.join(os.fsdecode(folder), f"{namespace}__vector_store.json")


def _folder(persist_path: str, fs: Any = None) -> Path:
    if fs is not None and not isinstance(fs, LocalFileSystem):
        raise ValueError(f"fs is a {type(fs).__name__}; expected the local file system")
    # LlamaIndex would take a name that ends in .json for its own store's.
    return Path(os.fsdecode(persist_path).removesuffix(".json") + ".annpar")


class AnnparVectorStore(BasePydanticVectorStore):
    """Nodes and their embeddings, in memory until `persist`, or in the folder at `path`.

    Similarities are 1 - cosine distance / 2, from 0 to 1.
    """

    stores_text: bool = True
    _collection: Collection = PrivateAttr()

    def __init__(self, path: PathLike | None = None) -> None:
        super().__init__(stores_text=True)
        # Where `persist` would put it, so that either way opens what the other wrote.
        self._collection = Collection(None if path is None else _folder(_persist_path(path)))

    @classmethod
    def class_name(cls) -> str:
        return "AnnparVectorStore"

    @property
    def client(self) -> None:
        """There is no server."""

    def add(self, nodes: Sequence[BaseNode], **unused: Any) -> list[str]:
        if not nodes:
            return []
        texts, ids = [node.get_content() for node in nodes], [node.node_id for node in nodes]
        vectors = passages.unit_vectors([node.get_embedding() for node in nodes], range(len(nodes)))
        digests = [passages.digest(vector, b"vector") for vector in vectors]
        rows = passages.rows(texts, map(_metadata, nodes), ids)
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
            [_node(hit) for hit in hits], [hit.score for hit in hits], [hit.id for hit in hits]
        )

    async def aquery(self, query: VectorStoreQuery, **options: Any) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **options)

    async def async_add(self, nodes: Sequence[BaseNode], **unused: Any) -> list[str]:
        return await asyncio.to_thread(self.add, nodes)

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return [
            _node(passage) for passage in self._collection.select(_selection(node_ids, filters))
        ]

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
