"""Saving, loading and pickling, and what can go wrong with files."""

import copy
import errno
import os
import pickle
import signal
import stat
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import METRICS, ROOT, assert_same, built, check, distances, run, sample, script

import annpar

VECTORS, QUERIES = sample(3000), sample(20, seed=1)


@pytest.fixture
def path(tmp_path):
    built(VECTORS[:1500]).save(tmp_path / "index")
    return tmp_path / "index"


def saved_stats(index):
    """Lists are laid out anew on loading."""
    anew = ("bytes", "list_bytes", "pool_used", "rearrangements", "slowest_rearrangement")
    stats = index.stats()
    return {key: value for key, value in stats.items() if "graph" in stats or key not in anew}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("way", ["load", "mmap", "pickle", "deepcopy", "copy"])
@pytest.mark.heavy
def test_everything_is_kept(variant, way, metric, path):
    index = variant.built(
        VECTORS, metric, np.arange(3000) * 7, degree=10, ef_construction=33, seed=2**63
    )
    index.remove(index.ids()[-100:])
    index.save(path)
    twin = {
        "load": lambda: annpar.load(path),
        "mmap": lambda: annpar.load(path, mmap=True),
        "pickle": lambda: pickle.loads(pickle.dumps(index)),
        "deepcopy": lambda: copy.deepcopy(index),
        "copy": lambda: copy.copy(index),
    }[way]()
    check(twin)
    assert saved_stats(twin) == saved_stats(index)
    for arguments in ({}, variant.effort(10), {"exact": True}):
        assert_same(twin.search(QUERIES, **arguments), index.search(QUERIES, **arguments))
    assert twin.add(QUERIES[0]).tolist() == [2999 * 7 + 1]
    assert len(twin) == len(index) + 1


@pytest.mark.parametrize("settings", [{}, {"dim": 24}, {"codes": "none"}])
@pytest.mark.parametrize("mmap", [False, True])
def test_an_empty_index(settings, mmap, path):
    annpar.Index(**settings).save(path)
    index = annpar.load(path, mmap=mmap)
    assert index.stats() == annpar.Index(**settings).stats()
    assert index.add(VECTORS[:3]).tolist() == [0, 1, 2]


def test_the_file_of_format_1_opens_whole():
    """The file is never made again. `format-1.npz` holds what was put in it."""
    index = annpar.load(ROOT / "tests" / "data" / "format-1.annpar")
    with np.load(ROOT / "tests" / "data" / "format-1.npz") as contents:
        ids, vectors = contents["ids"], contents["vectors"]
    check(index)
    assert index.ids().tolist() == ids.tolist()
    assert index.get(ids).tobytes() == vectors.tobytes()
    settings = {"metric": "ip", "dim": 5, "degree": 8, "ef_construction": 40, "seed": 3}
    assert index.stats().items() >= settings.items()
    for query in vectors[:20]:
        truth = ids[np.argsort(distances(vectors, query, "ip"))[:5]]
        assert index.search(query, 5, ef=300).ids.tolist() == truth.tolist()
    assert index.add(vectors[:300])[0] == 10**12 + 1
    index.remove(ids[::3])
    check(index)


@pytest.mark.parametrize(
    "name", ["with spaces", "индекс 索引 🙂", "[*]", "x" * 255, "\udcff"], ids=ascii
)
def test_any_name(name, tmp_path):
    for form in (str, os.fsencode, lambda path: path):
        built(VECTORS[:5]).save(form(tmp_path / name))
        assert len(annpar.load(form(tmp_path / name))) == 5
    assert os.listdir(tmp_path) == [name]


def test_saving_keeps_permissions_and_links(path):
    path.chmod(0o600)
    owner = 12345 if os.geteuid() == 0 else os.geteuid()
    os.chown(path, owner, -1)
    link = path.with_name("link")
    link.symlink_to(path.name)
    built(VECTORS[:5]).save(link)
    assert link.is_symlink()
    assert path.stat().st_uid == owner
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert len(annpar.load(path)) == 5


def test_file_trouble_is_an_oserror_with_the_path(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for call in (annpar.load, built(VECTORS[:5]).save):
        for target, kind in (
            (tmp_path / "no" / "such", FileNotFoundError),
            (tmp_path, IsADirectoryError),
            (tmp_path / "pipe", OSError),
            (f"{tmp_path}/new/", OSError),
        ):
            with pytest.raises(kind) as failure:
                call(target)
            assert failure.value.filename == str(target)
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_full_disk_leaves_the_earlier_file(path):
    before = path.read_bytes()
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            built(sample(3000)).save("index")
        except OSError as error:
            print(error.errno)
        """
    assert run(code, cwd=path.parent).stdout == f"{errno.EFBIG}\n"
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["index"]


@pytest.mark.suite("slow")
def test_100_kills_during_save_leave_the_old_index_or_the_new(tmp_path):
    code = """
        import itertools, os
        indexes = [built(sample(size, 256), degree=4, ef_construction=4) for size in (700, 900)]
        indexes[0].save("index")
        while input():
            if os.fork() == 0:
                len(indexes[0])
                print(os.getpid(), flush=True)
                for index in itertools.cycle(indexes):
                    index.save("index")
            os.wait()
            print(flush=True)
        """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    sizes, drafts = set(), set()
    with subprocess.Popen(script(code), cwd=tmp_path, **pipes) as server:
        for delay in np.random.default_rng(0).permutation(np.geomspace(0.002, 0.2, 100)):
            print("save", file=server.stdin, flush=True)
            saver = int(server.stdout.readline())
            time.sleep(delay)
            os.kill(saver, signal.SIGKILL)
            server.stdout.readline()
            drafts.update(tmp_path.glob(".*"))
            index = annpar.load(tmp_path / "index")
            np.testing.assert_array_equal(index.get(index.ids()), sample(len(index), 256))
            sizes.add(len(index))
        print(file=server.stdin, flush=True)
    assert sizes == {700, 900}
    assert len(drafts) > 10
    for draft in tmp_path.glob(".*"):
        os.utime(draft, (0, 0))
    index.save(tmp_path / "index")  # which clears away what the others left
    assert os.listdir(tmp_path) == ["index"]


def test_threads_save_to_one_path(path):
    indexes = [built(VECTORS[:size]) for size in (10, 20, 30)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda index: index.save(path), indexes * 20))
    assert len(annpar.load(path)) in (10, 20, 30)
    assert os.listdir(path.parent) == ["index"]


def test_a_mapped_index_changes_and_the_file_only_on_save(variant, path):
    variant.built(VECTORS[:1500]).save(path)
    before, index, other = path.read_bytes(), *(annpar.load(path, mmap=True) for _ in range(2))
    index.remove(range(200))
    index.upsert(VECTORS[2000:2010], range(500, 510))
    assert path.read_bytes() == before
    index.save(path)
    path.with_name("moved").write_bytes(path.read_bytes())
    path.unlink()
    for each in (index, annpar.load(path.with_name("moved"))):
        check(each)
        assert (len(each), each.search(VECTORS[2000], 1).ids[0]) == (1300, 500)
    np.testing.assert_array_equal(other.get(range(1500)), VECTORS[:1500])


def test_processes_share_the_pages_of_a_mapped_index(path):
    built(sample(2000, 1024), ef_construction=8).save(path)
    index = annpar.load(path, mmap=True)
    code = f"""
        import re
        index = annpar.load({str(path)!r}, mmap=True)
        index.search(sample(5, 1024), exact=True)
        areas = re.split(r"\\n(?=[0-9a-f]+-)", open("/proc/self/smaps").read())
        mapped = "".join(area for area in areas if {str(path)!r} in area)
        print(sum(map(int, re.findall(r"Shared_\\w+: +(\\d+)", mapped))) * 1024)
        """
    assert int(run(code).stdout) > 0.95 * index.stats()["bytes"]


@pytest.mark.cpu_only
def test_1000_damaged_files_give_a_clean_error(variant, path):
    variant.built(VECTORS[:1500]).save(path)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for trial in range(1000):
        damaged, place = bytearray(whole), int(len(whole) ** random.random())
        if trial % 4 == 0:
            del damaged[place:]
        elif trial % 4 == 1:
            damaged[place] ^= 1 << random.integers(8)
        elif trial % 4 == 2:
            damaged[place : place + 512] = random.bytes(512)
        else:
            damaged.insert(place, 1)
        path.write_bytes(damaged)
        with pytest.raises(annpar.CorruptIndexError, match=r"damaged|truncated|more than"):
            annpar.load(path, mmap=trial % 3 == 0)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def with_header_field(whole, layout, offset, value):
    file = bytearray(whole)
    struct.pack_into(layout, file, offset, value)
    struct.pack_into("<I", file, 60, crc32c(file[:60]))
    return file


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda whole: b"", "is empty"),
        (lambda whole: pickle.dumps(VECTORS), "another kind of file"),
        (lambda whole: whole[:-1], "truncated"),
        (lambda whole: whole[:70_000] + b"?" + whole[70_001:], '"vectors" is damaged'),
        (lambda whole: with_header_field(whole, "<I", 8, 2), "version 2, which needs a newer"),
        (lambda whole: with_header_field(whole, "<I", 12, 2**32 - 1), "4294967295 sections"),
        (lambda whole: with_header_field(whole, "16s", 16, b"tree"), '"tree" index'),
        (lambda whole: with_header_field(whole, "<q", 32, 2**62), "bytes that its header claims"),
    ],
)
def test_the_error_says_what_is_wrong(change, cause, path):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(annpar.CorruptIndexError, match=cause) as failure:
        annpar.load(path)
    assert str(path) in str(failure.value)


@pytest.mark.cpu_only
def test_a_file_gives_the_same_neighbours_without_simd(variant, path):
    variant.built(VECTORS[:1500]).save(path)
    code = f"""
        found = annpar.load({str(path)!r}).search(sample(20, seed=1), **variant.effort(10))
        print(found.ids.tolist(), found.distances.tolist())
        """
    assert (
        variant.run(code).stdout
        == variant.run(code, env={**os.environ, "ANNPAR_SIMD": "portable"}).stdout
    )
