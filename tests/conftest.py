import ctypes
import fcntl
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")

import suites  # noqa: E402
from helpers import ROOT, VARIANTS  # noqa: E402

from bench import ray_cluster  # noqa: E402

collect_ignore = ["test_ray.py" if ray_cluster.is_isolated() else "on_ray"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("quick")

EMULATOR = ROOT / "cuda" / "emulator"
# To the other modules, one sketch is like the other.
ON_EVERY_CODING = ("test_results", "test_files")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the real driver, not the emulated one")
    parser.addoption("--suite", choices=suites.SUITES, help="run one suite, and not all of them")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.


def pytest_ignore_collect(collection_path, config):
    """Another suite's files may import packages that are not installed."""
    chosen = config.getoption("suite")
    if chosen and suites.WHOLE.get(collection_path.name, chosen) != chosen:
        return True
    return None


def pytest_generate_tests(metafunc):
    """A test that takes `variant` runs on every kind of index; with `ivf`, on all but graphs."""
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    on_cpu = "cpu_only" in marks or ("heavy" in marks and not metafunc.config.getoption("gpu"))
    chosen = [each for each in VARIANTS.values() if not (on_cpu and each.on_gpu)]
    if metafunc.module.__name__ not in ON_EVERY_CODING:
        chosen.remove(VARIANTS["graph-1bit"])
    lists = [each for each in chosen if not each.is_graph]
    for name, variants in (("variant", chosen), ("ivf", lists)):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, variants, ids=lambda each: each.name)


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("suite")
    if chosen:
        others = [item for item in items if suites.suite_of(item) != chosen]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if suites.suite_of(item) == chosen]
    # The longest starts first, so that no worker ends up waiting for it.
    items.sort(key=lambda item: item.name != "test_on_ray")


def pytest_collection_finish(session):
    if session.config.getoption("gpu") or session.config.getoption("collectonly"):
        return
    if any(suites.suite_of(item) in suites.ON_GPU for item in session.items):
        load_emulator()


def load_emulator():
    """Build the emulated driver, and put it where this process and its children will find it."""
    with open(EMULATOR / "Makefile") as makefile:
        fcntl.flock(makefile, fcntl.LOCK_EX)  # Each of pytest's workers gets here.
        subprocess.run(["make", "-sj2", f"PYTHON={sys.executable}"], cwd=EMULATOR, check=True)
    ctypes.CDLL(str(EMULATOR / "build" / "libcuda.so.1"))
    paths = [str(EMULATOR / "build"), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))


class Emulator:
    """The settings and counts of the emulated driver, which driver.cpp lists."""

    def __init__(self):
        self._driver, self.changed = ctypes.CDLL("libcuda.so.1"), {}
        self._driver.emulator_get.restype = ctypes.c_long

    def __getitem__(self, name):
        return self._driver.emulator_get(name.encode())

    def __setitem__(self, name, value):
        self.changed.setdefault(name, self[name])
        self._driver.emulator_set(name.encode(), ctypes.c_long(value))


@pytest.fixture
def emulator_if_any(request):
    if request.config.getoption("gpu"):
        yield None
        return
    yield (emulator := Emulator())
    for name, value in emulator.changed.items():
        emulator[name] = value


@pytest.fixture
def emulator(emulator_if_any):
    return emulator_if_any or pytest.skip("it needs the emulated driver")
