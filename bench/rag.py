"""A Retriever on 100,000 real passages, against Chroma and LangChain's FAISS store."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import annpar
from bench import datasets, measure, sources

PASSAGES = 100_000
K = 10
ROUNDS = 3
# The peers take up to a tenth of a second for a filtered query.
TIMED_QUERIES = 60

Where = dict[str, Any] | None
# The text and the vector of a query, and a condition, to the ids of the best passages.
Search = Callable[[str, list[float], Where], list[str]]


@dataclass
class Corpus:
    """A passage's id is its row. `embedded` holds the unit vectors of passages and queries."""

    texts: list[str]
    metadatas: list[dict[str, Any]]
    queries: list[str]
    embedded: dict[str, np.ndarray]

    def ids(self) -> list[str]:
        return [str(row) for row in range(len(self.texts))]

    def vectors(self, texts: list[str]) -> np.ndarray:
        return np.array([self.embedded[text] for text in texts])


def wordnet() -> Corpus:
    """Half of the queries are held-out glosses, and half are short questions."""
    from sentence_transformers import SentenceTransformer

    data, entries = datasets.load("text"), sources.text_entries(datasets.CACHE)
    texts = [entry.gloss for entry in entries]
    embedded = dict(zip(texts, np.concatenate([data.vectors, data.queries]), strict=True))
    questions = [f"What is {entry.word}?" for entry in entries[-1000:-500]]
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    embedded |= zip(questions, model.encode(questions), strict=True)
    metadatas = [
        {"part": entry.part, "topic": entry.topic, "row": row}
        for row, entry in enumerate(entries[:PASSAGES])
    ]
    queries = list(itertools.chain(*zip(questions, texts[-500:], strict=True)))
    return Corpus(texts[:PASSAGES], metadatas, queries, embedded)


def _annpar(corpus: Corpus, folder: Path) -> Search:
    retriever = annpar.Retriever(
        lambda texts: [
            corpus.embedded.get(text, corpus.embedded[corpus.texts[0]]) for text in texts
        ],
        folder / "annpar",
    )
    retriever.add(corpus.texts, corpus.metadatas, corpus.ids(), progress=False)
    return lambda text, vector, where: [hit.id for hit in retriever.search(text, K, where)]


def _chroma(corpus: Corpus, folder: Path) -> Search:
    import chromadb

    client = chromadb.PersistentClient(
        folder / "chroma", chromadb.Settings(anonymized_telemetry=False)
    )
    collection = client.create_collection(
        "passages", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
    )
    ids, step = corpus.ids(), client.get_max_batch_size()
    for start in range(0, len(ids), step):
        part = slice(start, start + step)
        texts = corpus.texts[part]
        collection.add(ids[part], corpus.vectors(texts), corpus.metadatas[part], texts)

    def search(text: str, vector: list[float], where: Where) -> list[str]:
        return collection.query([vector], n_results=K, where=where)["ids"][0]

    return search


def _faiss(corpus: Corpus, folder: Path) -> Search:
    from langchain_community.vectorstores import FAISS
    from langchain_core.embeddings import FakeEmbeddings

    pairs = zip(corpus.texts, corpus.vectors(corpus.texts), strict=True)
    never_called = FakeEmbeddings(size=1)
    store = FAISS.from_embeddings(pairs, never_called, corpus.metadatas, corpus.ids())
    return lambda text, vector, where: [
        document.id for document in store.similarity_search_by_vector(vector, K, where)
    ]


STORES = {"annpar": _annpar, "chromadb": _chroma, "langchain-community": _faiss}


def _conditions(corpus: Corpus) -> dict[str, Callable[[int], tuple[Where, np.ndarray]]]:
    """For the nth search, a condition and the rows that it allows."""
    size = len(corpus.texts)
    parts, topics = (
        np.array([each[key] for each in corpus.metadatas]) for key in ("part", "topic")
    )
    rows = np.arange(size)

    def window(share: float) -> Callable[[int], tuple[Where, np.ndarray]]:
        def nth(n: int) -> tuple[Where, np.ndarray]:
            low = n * 37 % (size // 2)
            high = low + int(share * size)
            where = {"$and": [{"row": {"$gte": low}}, {"row": {"$lt": high}}]}
            return where, (low <= rows) & (rows < high)

        return nth

    return {
        "no condition": lambda n: (None, rows >= 0),
        "nouns": lambda n: ({"part": "noun"}, parts == "noun"),
        "verbs": lambda n: ({"part": "verb"}, parts == "verb"),
        "one of the topics": lambda n: (
            {"topic": int(topics[n % size])},
            topics == topics[n % size],
        ),
        "a new narrow range each time": window(0.01),
        "a new wide range each time": window(0.5),
    }


def race(corpus: Corpus) -> None:
    queries = corpus.vectors(corpus.queries)
    similarities = np.matmul(queries, corpus.vectors(corpus.texts).T, dtype=np.float64)
    searches, table = {}, []

    def trial(search: Search, nth: Any, count: int, turn: int) -> tuple[float, float, float]:
        """Mean microseconds, the share of the exact top k, and the share of passages allowed."""
        figures = []
        for line, text in enumerate(corpus.queries[:count]):
            (where, allowed), vector = nth(turn * len(queries) + line), queries[line].tolist()
            start = time.perf_counter()
            found = search(text, vector, where)
            seconds = time.perf_counter() - start
            scores = np.where(allowed, similarities[line], -np.inf)
            hits = scores[list(set(map(int, found)))] >= np.partition(scores, -K)[-K] - 1e-7
            figures.append((seconds * 1e6, hits.sum() / K, allowed.mean()))
        return tuple(np.mean(figures, axis=0))

    with tempfile.TemporaryDirectory() as folder:
        for name, make in STORES.items():
            start = time.perf_counter()
            searches[name] = make(corpus, Path(folder))
            print(f"{name} {version(name)} was filled in {time.perf_counter() - start:.1f} s")
        for name, nth in _conditions(corpus).items():
            rounds = [
                [trial(search, nth, TIMED_QUERIES, turn) for search in searches.values()]
                for turn in range(ROUNDS)
            ]
            ours, *peers = (
                statistics.median(each[0] for each in own) for own in zip(*rounds, strict=True)
            )
            _, agreement, share = trial(searches["annpar"], nth, len(queries), ROUNDS)
            cells = (
                f"{micros:.0f}, {micros / ours:.1f} times, {first[1]:.3f}"
                for micros, first in zip(peers, rounds[0][1:], strict=True)
            )
            table.append([name, f"{share:.0%}", f"{ours:.0f}, {agreement:.4f}", *cells])
    print(f"\n{len(corpus.texts):,} passages: microseconds, and agreement with the exact top {K}\n")
    measure.print_table(["where", "allows", *STORES], table)


if __name__ == "__main__":
    print(measure.machine(), end="\n\n")
    race(wordnet())
