"""Makes the vectors of the benchmark sets from Debian packages and public models."""

import functools
import gzip
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

CORES = len(os.sched_getaffinity(0))
SIFT_ROWS = 1_001_000
WARP_ROWS = 1_010_000
WARPS_AT_ONCE = 64
MPNET_ROWS = 61_000
TEXT_SHARD_ROWS = 4096
ATTENTION_LAYER, ATTENTION_HEAD = 3, 5
ATTENTION_CONTEXTS = 200
TOPICS = 1000
TOPIC_DIM = 96
TOPIC_DECAY = 0.3
TOPIC_SPREAD = 1.05
TOPIC_NOISE = 0.3
TOPIC_PART_ROWS = 16_384


def debian_package(name: str, cache: Path) -> Path:
    """Unpack a Debian package into the cache, which needs no root, and return its folder."""
    folder = cache / "debian" / name
    if not (folder / "root").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", name], cwd=folder, check=True)
        archive = max(folder.glob("*.deb"))
        subprocess.run(["dpkg-deb", "--extract", archive, folder / "partial"], check=True)
        (folder / "partial").rename(folder / "root")
    return folder / "root"


def _wallpapers(cache: Path) -> Iterator[Path]:
    """Yield each picture once, in the largest of the sizes it ships in."""
    for package in ("mate-backgrounds", "plasma-workspace-wallpapers"):
        sizes: dict[str, list[Path]] = {}
        for path in sorted(debian_package(package, cache).rglob("*")):
            if path.suffix in (".jpg", ".png") and not path.is_symlink():
                in_theme = "contents" in path.parts
                picture = path.parts[path.parts.index("contents") - 1] if in_theme else path.stem
                sizes.setdefault(picture.split("_")[0], []).append(path)
        for paths in sizes.values():
            yield max(paths, key=lambda path: path.stat().st_size)


def _distinct(descriptors: np.ndarray) -> np.ndarray:
    return np.unique(descriptors.view("V128")).view(np.uint8).reshape(-1, 128)


def sift(cache: Path) -> np.ndarray:
    """SIFT descriptors of desktop photographs. This is not the public SIFT1M."""
    import cv2

    detector = cv2.SIFT.create(contrastThreshold=0.01)
    found = []
    for path in tqdm(list(_wallpapers(cache)), desc="sift"):
        _, descriptors = detector.detectAndCompute(
            cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), None
        )
        if descriptors is not None:
            found.append(descriptors.astype(np.uint8))
    distinct = _distinct(np.concatenate(found))
    return distinct[np.random.default_rng(0).choice(len(distinct), SIFT_ROWS, replace=False)]


def _describe_warp(photographs: list[np.ndarray], seed: int) -> np.ndarray:
    """The distinct SIFT descriptors of one random warp of one of the photographs."""
    import cv2

    random = np.random.default_rng(seed)
    warp = np.hstack([random.normal(np.eye(2), 0.4), random.uniform(0, 500, (2, 1))])
    photograph = photographs[random.integers(len(photographs))]
    warped = cv2.warpAffine(photograph, warp, (512, 512), borderMode=cv2.BORDER_REFLECT)
    _, descriptors = cv2.SIFT.create(contrastThreshold=0.01).detectAndCompute(warped, None)
    if descriptors is None:
        return np.empty((0, 128), np.uint8)
    return _distinct(descriptors.astype(np.uint8))


def _describe_warps(count: int) -> np.ndarray:
    from skimage import data

    names = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")
    colours = [np.atleast_3d(getattr(data, name)()) for name in names]
    photographs = [each.mean(axis=2).astype(np.uint8) for each in colours]
    found: list[np.ndarray] = []
    # OpenCV releases the GIL. Which warps are made does not depend on the cores.
    with ThreadPoolExecutor(CORES) as pool:
        while sum(map(len, found)) < count:
            seeds = range(len(found), len(found) + min(WARPS_AT_ONCE, count // 2000 + 1))
            found.extend(pool.map(functools.partial(_describe_warp, photographs), seeds))
    return np.random.default_rng(0).permutation(np.concatenate(found))[:count]


def warped_descriptors(cache: Path, count: int) -> np.ndarray:
    """SIFT descriptors of random warps of scikit-image's photographs, which need no network."""
    path = cache / f"warps-{count}.npy"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npy")
        np.save(partial, _describe_warps(count))
        partial.rename(path)
    return np.load(path)


def warps(cache: Path) -> np.ndarray:
    """A million of those and their queries. The GPU's batches take further ones as queries."""
    return warped_descriptors(cache, WARP_ROWS)[:SIFT_ROWS]


def topics(count: int, dim: int) -> np.ndarray:
    """Made-up embeddings: overlapping topics of unequal sizes, with a decaying spectrum."""
    random = np.random.default_rng(0)
    scales = np.arange(1, TOPIC_DIM + 1, dtype=np.float32) ** -TOPIC_DECAY
    centres = random.standard_normal((TOPICS, TOPIC_DIM), np.float32) * scales
    # Each topic spreads most along directions of its own.
    spreads = np.exp(random.standard_normal(centres.shape, np.float32) / 2) * scales * TOPIC_SPREAD
    shares = random.dirichlet(np.full(TOPICS, 2.0))
    projection = random.standard_normal((TOPIC_DIM, dim), np.float32)
    rows = np.empty((count, dim), np.float32)

    def fill(start: int) -> None:
        part = rows[start : start + TOPIC_PART_ROWS]
        random = np.random.default_rng([1, start])
        topic = random.choice(TOPICS, len(part), p=shares)
        offsets = random.standard_normal((len(part), TOPIC_DIM), np.float32) * spreads[topic]
        random.standard_normal(dtype=np.float32, out=part)
        part *= TOPIC_NOISE
        part += (centres[topic] + offsets) @ projection

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(fill, range(0, count, TOPIC_PART_ROWS)))
    return rows


def fashion(cache: Path) -> np.ndarray:
    """Fashion-MNIST (Zalando Research): the training images and 1,000 of the test images."""
    root = debian_package("dataset-fashion-mnist", cache)

    def images(part: str) -> np.ndarray:
        pixels = gzip.decompress(next(root.rglob(f"{part}-images-idx3-ubyte.gz")).read_bytes())
        return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784)

    return np.concatenate([images("train"), images("t10k")[:1000]])


def noise(cache: Path) -> np.ndarray:
    """Gaussian noise, which has no structure for a graph to use."""
    return np.random.default_rng(0).standard_normal((101_000, 128), np.float32)


class Entry(NamedTuple):
    """A meaning in WordNet. `topic` numbers a class such as animals or verbs of motion."""

    gloss: str
    word: str
    part: str
    topic: int


def _entries(cache: Path) -> list[Entry]:
    root, entries = debian_package("wordnet-base", cache), {}
    for part in ("noun", "verb", "adj", "adv"):
        for line in next(root.rglob(f"data.{part}")).read_text("utf-8").splitlines():
            if not line.startswith(" "):
                gloss, (_, topic, _, _, word, *_) = line.partition(" | ")[2].strip(), line.split()
                entries[gloss] = Entry(gloss, word.replace("_", " "), part, int(topic))
    # Texts of like length share a batch, so little time goes to padding.
    return sorted(entries.values(), key=lambda entry: (len(entry.gloss), entry.gloss))


def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _embedded(entries: list[Entry], model_name: str, folder: Path) -> np.ndarray:
    """The glosses' vectors in random order. A stopped run resumes from the folder's shards."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(f"sentence-transformers/{model_name}")
    folder.mkdir(exist_ok=True)
    texts, shards = [entry.gloss for entry in entries], []
    for start in tqdm(range(0, len(texts), TEXT_SHARD_ROWS), desc=model_name):
        shard = folder / f"{start}.npy"
        if not shard.exists():
            np.save(folder / "partial.npy", model.encode(texts[start : start + TEXT_SHARD_ROWS]))
            (folder / "partial.npy").rename(shard)
        shards.append(np.load(shard))
    return np.concatenate(shards)[_shuffled(len(texts))]


def text(cache: Path) -> np.ndarray:
    """WordNet's glosses (Princeton University) embedded by MiniLM."""
    return _embedded(_entries(cache), "all-MiniLM-L6-v2", cache / "text-shards")


def text_entries(cache: Path) -> list[Entry]:
    """What each row of `text` is the vector of."""
    entries = _entries(cache)
    return [entries[row] for row in _shuffled(len(entries))]


def mpnet(cache: Path) -> np.ndarray:
    """The shorter half of those, embedded by MPNet."""
    return _embedded(_entries(cache)[:MPNET_ROWS], "all-mpnet-base-v2", cache / "mpnet-shards")


def attention(cache: Path) -> np.ndarray:
    """The keys of one attention head of GPT-2 on WordNet's glosses, and then 1,000 of its queries.

    The queries come from the last context, whose keys are left out.
    """
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = "openai-community/gpt2"
    model = AutoModel.from_pretrained(name, n_layer=ATTENTION_LAYER + 1)
    length, heads = model.config.n_positions, model.config.n_head
    glosses = [entry.gloss for entry in text_entries(cache)[:30_000]]
    tokens = AutoTokenizer.from_pretrained(name)(". ".join(glosses), verbose=False)["input_ids"]
    contexts = torch.tensor(tokens[: (ATTENTION_CONTEXTS + 1) * length]).reshape(-1, 1, length)

    projections: list[np.ndarray] = []

    def keep(_module: object, _inputs: object, output: torch.Tensor) -> None:
        by_head = output.reshape(length, 3, heads, -1)
        projections.append(by_head[:, :, ATTENTION_HEAD].numpy().copy())

    model.h[ATTENTION_LAYER].attn.c_attn.register_forward_hook(keep)
    with torch.inference_mode():
        for context in tqdm(contexts, desc="attention"):
            model(context)
    keys = [projection[:, 1] for projection in projections[:-1]]
    queries = projections[-1][-1000:, 0]
    return np.concatenate([*keys, queries])
