import asyncio
import pickle

import pytest
from llama_index.core import Document, StorageContext, VectorStoreIndex, load_index_from_storage
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from texts import Model

from annpar.llama_index import AnnparVectorStore


class Embedding(BaseEmbedding):
    def _get_text_embedding(self, text):
        return Model().vector(text).tolist()

    def _get_query_embedding(self, query):
        return Model().vector(query).tolist()

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)


def document(n, words=3):
    metadata = {"n": n, "colour": ["red", "green", ""][n % 3], "tags": list("abc"[: n % 4])}
    return Document(text=f"word{n} " * words, id_=f"doc {n}", metadata=metadata)


SETTINGS = {
    "embed_model": Embedding(),
    "transformations": [SentenceSplitter(chunk_size=100, chunk_overlap=0, tokenizer=str.split)],
}


def built(store, count=30):
    context = StorageContext.from_defaults(vector_store=store)
    return VectorStoreIndex.from_documents([document(n) for n in range(count)], context, **SETTINGS)


def found(index, k=100, **options):
    hits = index.as_retriever(similarity_top_k=k, **options).retrieve("query")
    return [hit.node.ref_doc_id for hit in hits]


def having(key, operator, value):
    return MetadataFilter(key=key, operator=operator, value=value)


@pytest.fixture(scope="module")
def indexes():
    return built(AnnparVectorStore()), built(None)


@pytest.mark.parametrize(
    ("condition", "filters"),
    [
        *(("and", [having("n", sign, 7)]) for sign in ("==", "!=", "<", "<=", ">", ">=")),
        *(("and", [having("colour", sign, ["red", "blue"])]) for sign in ("in", "nin")),
        *(("and", [having("tags", sign, ["a", "c"])]) for sign in ("any", "all")),
        *(("and", [having(key, "is_empty", None)]) for key in ("tags", "colour", "absent")),
        ("and", [having("tags", "contains", "b")]),
        ("and", [having("ref_doc_id", "==", "doc 3")]),
        *(
            (how, [having("n", ">", 9), having("colour", "==", "red")])
            for how in ("and", "or", "not")
        ),
    ],
)
def test_filters_agree_with_llama_indexs_own_store(indexes, condition, filters):
    filters = MetadataFilters(filters=filters, condition=condition)
    ours, theirs = (found(index, 8, filters=filters) for index in indexes)
    assert ours == theirs != []


def test_nodes_come_back_whole(indexes):
    [ours], [theirs] = (index.as_retriever(similarity_top_k=1).retrieve("q") for index in indexes)
    assert (ours.text, ours.metadata) == (theirs.text, theirs.metadata)
    assert ours.node.source_node == theirs.node.source_node
    assert ours.score == pytest.approx((1 + theirs.score) / 2, abs=1e-6)
    assert asyncio.run(indexes[0].as_retriever(similarity_top_k=1).aretrieve("q")) == [ours]


def test_it_fails_closed(indexes):
    index = indexes[0]
    assert found(index, doc_ids=["doc 4"]) == ["doc 4"]
    assert found(index, doc_ids=[]) == []
    for filters, message in [
        ([], "filters is empty"),
        ([having("n", "!=", None)], "has None"),
        ([having("colour", "text_match", "r")], "no filter operator 'text_match'"),
    ]:
        with pytest.raises(ValueError, match=message):
            found(index, filters=MetadataFilters(filters=filters))
    with pytest.raises(ValueError, match="mode"):
        found(index, vector_store_query_mode="hybrid")
    with pytest.raises(TypeError, match="takes no where"):
        found(index, vector_store_kwargs={"where": {"n": 1}})
    with pytest.raises(ValueError, match="call clear"):
        index.vector_store.delete_nodes()
    with pytest.raises(TypeError, match="unexpected keyword"):
        index.vector_store.delete_nodes(["any"], filter=None)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(index.vector_store)


def test_deleting_by_document_node_and_filter():
    index = built(store := AnnparVectorStore(), 5)
    long = document(9, words=500)
    long.metadata |= {"doc_id": "mine", "ref_doc_id": "doc 0"}
    index.insert(long)
    mine = MetadataFilters(filters=[MetadataFilters(filters=[having("doc_id", "==", "mine")])])
    nodes = store.get_nodes(filters=mine)
    assert len(nodes) > 2
    query = VectorStoreQuery(Model().vector("q").tolist(), 9, node_ids=[nodes[1].node_id])
    assert store.query(query).ids == [nodes[1].node_id]
    index.delete_ref_doc("doc 0")
    index.delete_nodes([nodes[0].node_id])
    store.delete_nodes(filters=MetadataFilters(filters=[having("n", "in", [1, 2])]))
    assert sorted(found(index)) == ["doc 3", "doc 4"] + ["doc 9"] * (len(nodes) - 1)
    index.delete_ref_doc("doc 9")
    assert sorted(found(index)) == ["doc 3", "doc 4"]
    store.clear()
    assert found(index) == []


@pytest.mark.parametrize("count", [0, 30, 1100])
def test_persisting_and_reloading(tmp_path, count):
    def reloaded():
        store = AnnparVectorStore.from_persist_dir(tmp_path)
        context = StorageContext.from_defaults(vector_store=store, persist_dir=tmp_path)
        return load_index_from_storage(context, **SETTINGS)

    with pytest.raises(FileNotFoundError):
        reloaded()
    (first := built(AnnparVectorStore(), count)).storage_context.persist(tmp_path)
    second = reloaded()
    second.delete_ref_doc("doc 3")
    second.insert(document(5000))
    assert found(reloaded(), 2000) == found(first, 2000)
    second.storage_context.persist(tmp_path)
    assert set(found(reloaded(), 2000)) == {f"doc {n}" for n in (*range(count), 5000) if n != 3}


def test_a_folder_needs_no_persist(tmp_path):
    expected = found(built(AnnparVectorStore(tmp_path)))
    for store in (AnnparVectorStore(tmp_path), AnnparVectorStore.from_persist_dir(tmp_path)):
        assert found(VectorStoreIndex.from_vector_store(store, Embedding())) == expected != []


def test_another_model_can_follow_once_the_nodes_are_gone(tmp_path):
    store, reader = AnnparVectorStore(), AnnparVectorStore(tmp_path)
    for dim in (3, 4):
        store.clear()
        store.add([TextNode(text="a", id_="a", embedding=[1] * dim)])
        StorageContext.from_defaults(vector_store=store).persist(tmp_path)
        assert reader.query(VectorStoreQuery([1] * dim)).ids == ["a"]
    with pytest.raises(ValueError, match="has 3 values; expected 4"):
        store.add([TextNode(text="b", embedding=[1] * 3)])
