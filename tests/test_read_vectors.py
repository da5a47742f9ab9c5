import itertools
import os
import struct

import h5py
import numpy as np
import pytest

import annpar

TYPES = {
    "fvecs": "f",
    "ivecs": "i",
    "bvecs": "B",
    "fbin": "f",
    "ibin": "i",
    "u8bin": "B",
    "i8bin": "b",
}
ENDINGS = [*TYPES, "npy", "hdf5"]


def write(path, ending, shape=(50, 12)):
    """Write a file as the format's description has it, and return its vectors."""
    code, (count, dim) = TYPES.get(ending, "f"), shape
    vectors = np.random.default_rng(0).uniform(-100 * (code in "fb"), 100, shape).astype(code)
    rows = [struct.pack(f"<{dim}{code}", *row) for row in vectors.tolist()]
    if ending.endswith("vecs"):
        path.write_bytes(b"".join(struct.pack("<i", dim) + row for row in rows))
    elif ending.endswith("bin"):
        path.write_bytes(struct.pack("<II", count, dim) + b"".join(rows))
    elif ending == "npy":
        with path.open("wb") as file:
            np.save(file, vectors)
    else:
        with h5py.File(path, "w") as file:
            file["train"] = vectors
    return vectors


@pytest.mark.parametrize("shape", [(50, 12), (1, 1), (700, 3)])
@pytest.mark.parametrize("ending", ENDINGS)
def test_each_format_is_mapped_and_can_be_added(tmp_path, ending, shape):
    vectors = write(path := tmp_path / f"bäse 1.{ending.upper()}", ending, shape)
    read = annpar.read_vectors(path)
    read = read["train"] if ending == "hdf5" else read
    np.testing.assert_array_equal(read, vectors, strict=True)
    assert isinstance(read, np.memmap)
    assert not read.flags.writeable
    index = annpar.Index()
    np.testing.assert_array_equal(index.get(index.add(read)), vectors)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_truncated_file_says_so(tmp_path, ending):
    write(path := tmp_path / f"a.{ending}", ending)
    for size in (path.stat().st_size - 1, path.stat().st_size - 4, 130, 7, 2, 0):
        os.truncate(path, size)
        with pytest.raises(ValueError, match=rf"a\.{ending}' is truncated"):
            annpar.read_vectors(path)


def test_a_mislabelled_file_says_so(tmp_path):
    for real, label in itertools.permutations(ENDINGS, 2):
        write(path := tmp_path / f"a.{label}", real)
        if {real, label} != {"u8bin", "i8bin"}:  # any bytes are either
            with pytest.raises(ValueError, match=rf"is no \.{label} file"):
                annpar.read_vectors(path)


@pytest.mark.parametrize("ending", ENDINGS[:-1])
def test_random_damage_gives_an_array_or_a_clear_error(tmp_path, ending):
    write(path := tmp_path / f"a.{ending}", ending, (4, 3))
    whole, random, refused = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=2)] = random.choice(
            [0, 1, 40, 44, 57, 128, 255], 2
        )
        damaged.tofile(path)
        try:
            assert np.array(annpar.read_vectors(path)).nbytes <= len(whole)
        except ValueError as error:
            assert "is truncated, or is no" in str(error)  # noqa: PT017
            refused += 1
    assert refused > 30


def test_ground_truth_with_distances_and_fillers(tmp_path):
    ids = np.arange(-1, 59, dtype="<i4").reshape(6, 10) * 16_000_000
    (path := tmp_path / "truth.ibin").write_bytes(
        struct.pack("<II", 6, 10) + ids.tobytes() + np.ones(60, "<f4").tobytes()
    )
    np.testing.assert_array_equal(annpar.read_vectors(path), ids)


def test_hdf5_gives_every_array_of_its_own(tmp_path):
    with h5py.File(path := tmp_path / "set.h5", "w", userblock_size=512) as file:
        file["train"] = np.eye(3, dtype=">f8")
        file.create_dataset("test", data=np.eye(2), compression="gzip")
        file["empty"], file["other"] = np.empty((0, 3)), h5py.ExternalLink("other.h5", "/train")
        file.create_group("notes")
    read = annpar.read_vectors(path)
    assert {key: array.tolist() for key, array in read.items()} == {
        "train": np.eye(3).tolist(),
        "test": np.eye(2).tolist(),
        "empty": [],
    }


def test_other_files_are_refused(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], object))
    os.mkfifo(tmp_path / "pipe.fvecs")
    for name, error, message in [
        ("pickled.npy", ValueError, "Python objects"),
        ("a.fvecs.gz", ValueError, "unknown ending"),
        ("absent.fbin", FileNotFoundError, "absent"),
        ("pipe.fvecs", OSError, "Not a regular file"),
    ]:
        with pytest.raises(error, match=message):
            annpar.read_vectors(tmp_path / name)
