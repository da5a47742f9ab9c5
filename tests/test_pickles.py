"""Pickles are stored data, so the names in them must keep opening."""

import pickle
import pickletools

import numpy as np
import pytest
from helpers import ROOT, check, run

import annpar

# Version 0.1.0 wrote this file, which is never made again.
FILE = ROOT / "tests" / "data" / "objects-1.pickle"
VECTORS = np.arange(24, dtype=np.float32).reshape(6, 4)


def modules_named_in(pickled):
    strings = (value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str))
    return {each for each in strings if each.startswith("annpar")}


@pytest.fixture
def stored():
    return pickle.loads(FILE.read_bytes())


@pytest.mark.parametrize(("name", "kind"), [("graph", annpar.Index), ("ivf", annpar.IVFIndex)])
def test_an_old_index_opens_whole(name, kind, stored):
    index = stored[name]
    assert type(index) is kind
    check(index)
    np.testing.assert_array_equal(index.get(range(6)), VECTORS)
    assert index.search(VECTORS[2], 2, filter=stored["filter"]).ids.tolist() == [1, 3]


def test_old_values_open(stored):
    assert stored["graph"].label == "kept"
    assert type(stored["neighbors"]) is annpar.Neighbors
    assert stored["neighbors"].ids.tolist() == [2, 1, 3]
    assert stored["passage"] == annpar.Passage("a", "soup", {"n": 1})
    assert stored["hit"] == annpar.Hit("a", "soup", {"n": 1}, 0.5)
    assert type(stored["error"]) is annpar.BusyError


def test_new_pickles_name_no_other_modules(stored):
    assert modules_named_in(pickle.dumps(stored, 4)) == modules_named_in(FILE.read_bytes())


def test_a_new_process_opens_it():
    run(f"import pickle; pickle.loads(open({str(FILE)!r}, 'rb').read())")
