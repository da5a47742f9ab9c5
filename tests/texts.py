"""A stand-in for an embedding model, and strings that trip up careless storage."""

import zlib

import numpy as np

AWKWARD = [
    "",
    " ",
    'it\'s "quoted"',
    "100%",
    "a_b",
    "nul\0inside",
    "nul\0other",
    "nul",
    "🦆 é e\u0301 עברית",
    "'; DROP TABLE passages; --",
    '$.a"]',
    "?:1",
    "back\\slash\r\n",
    "\ud83d lone",
    "\ud83d\ude00",
    "\U0001f600",
    "007",
    "7",
    "1e3",
]


class Model:
    """Gives each text a vector of its own, and notes what it was asked for."""

    def __init__(self, dim=16, seed=0):
        self.dim, self.seed, self.batches = dim, seed, []

    def vector(self, text):
        seed = zlib.crc32(text.encode("utf-8", "surrogatepass")), self.seed
        return np.random.default_rng(seed).standard_normal(self.dim)

    def __call__(self, texts):
        self.batches.append(texts)
        return np.array([self.vector(text) for text in texts])

    def take(self):
        """The texts embedded since the last call."""
        batches, self.batches = self.batches, []
        return [text for batch in batches for text in batch]

    def score(self, a, b):
        a, b = self.vector(a), self.vector(b)
        return (1 + a @ b / np.linalg.norm(a) / np.linalg.norm(b)) / 2


def names(count, prefix="text"):
    return [f"{prefix} {number}" for number in range(count)]


def contents(retriever):
    """Everything in a retriever, which a search for all must agree with."""
    stored = {id: (text, metadata) for id, text, metadata in retriever.get(retriever.ids())}
    hits = retriever.search("anything", k=len(stored) + 5)
    assert len(hits) == len(retriever) == len(stored)
    assert {hit.id: (hit.text, hit.metadata) for hit in hits} == stored
    return stored
