"""A LangChain vector store. It needs the extra `annpar[langchain]`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
from langchain_core.vectorstores.utils import maximal_marginal_relevance

from annpar import _inputs
from annpar._inputs.paths import PathLike
from annpar._rag.passages import Hit, Passage, cosine
from annpar._rag.retriever import Retriever, Where
from annpar._rag.where import selection


def _document(passage: Passage | Hit) -> Document:
    return Document(id=passage.id, page_content=passage.text, metadata=passage.metadata)


class AnnparVectorStore(VectorStore):
    """A `Retriever` behind LangChain's interface, in memory or in the folder at `path`.

    `filter` is the retriever's `where`. A score is the cosine, clipped at 0. An unknown
    keyword is an error, so that a misnamed filter cannot be passed over.
    """

    def __init__(
        self, embedding: Embeddings, path: PathLike | None = None, *, batch_size: int = 256
    ) -> None:
        if not hasattr(embedding, "embed_documents"):
            raise TypeError(f"embedding is a {type(embedding).__name__}; expected an Embeddings")
        self._embedding = embedding
        self._retriever = Retriever(embedding.embed_documents, path, batch_size=batch_size)
        self._collection = self._retriever._collection

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **settings: Any,
    ) -> "AnnparVectorStore":
        store = cls(embedding, **settings)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(  # type: ignore[override]
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        progress: bool | None = None,
        batch_size: int | None = None,  # LangChain's `index` passes the size of its own batches.
    ) -> list[str]:
        return self._retriever.add(texts, metadatas, ids, progress=progress)

    def delete(self, ids: list[str] | None = None, *, filter: Where | None = None) -> bool:  # type: ignore[override]
        if ids is None and filter is None:
            raise ValueError("neither ids nor filter was given; expected what to delete")
        self._retriever.remove(ids, where=filter)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return [_document(passage) for passage in self._collection.get(ids)]

    def similarity_search_with_score_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        filter: Where | None = None,
        *,
        score_threshold: float | None = None,
        fetch_k: int | None = None,  # Only stores that filter after the search need it.
    ) -> list[tuple[Document, float]]:
        query = np.asarray(embedding, np.float32)
        hits = self._collection.search(query, k, selection(None, filter))
        scored = [(_document(hit), max(cosine(hit), 0.0)) for hit in hits]
        return [(document, score) for document, score in scored if score >= (score_threshold or 0)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, filter: Where | None = None, **options: Any
    ) -> list[Document]:
        found = self.similarity_search_with_score_by_vector(embedding, k, filter, **options)
        return [document for document, _ in found]

    def similarity_search_with_score(
        self, query: str, k: int = 4, filter: Where | None = None, **options: Any
    ) -> list[tuple[Document, float]]:
        vector = self._embedding.embed_query(query)
        return self.similarity_search_with_score_by_vector(vector, k, filter, **options)

    def similarity_search(
        self, query: str, k: int = 4, filter: Where | None = None, **options: Any
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self.similarity_search_by_vector(vector, k, filter, **options)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda score: score

    def max_marginal_relevance_search_by_vector(  # type: ignore[override]
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        filter: Where | None = None,
    ) -> list[Document]:
        query = np.asarray(embedding, np.float32)
        count = max(_inputs.whole_number("k", k), _inputs.whole_number("fetch_k", fetch_k))
        hits, vectors = self._collection.search_with_vectors(query, count, selection(None, filter))
        chosen = maximal_marginal_relevance(query, list(vectors), lambda_mult, k)
        return [_document(hits[place]) for place in chosen]

    def max_marginal_relevance_search(  # type: ignore[override]
        self,
        query: str,
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        filter: Where | None = None,
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(vector, k, fetch_k, lambda_mult, filter)

    def as_retriever(self, **options: Any) -> VectorStoreRetriever:
        """Keywords that LangChain would drop, such as `filter`, go to the search."""
        fields = VectorStoreRetriever.model_fields
        own = {key: value for key, value in options.items() if key in fields}
        others = {key: value for key, value in options.items() if key not in fields}
        search_options = own.get("search_kwargs") or {}
        own["search_kwargs"] = {**search_options, **others}
        return super().as_retriever(**own)

    def close(self) -> None:
        self._retriever.close()
