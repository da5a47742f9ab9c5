"""Divides the tests into suites by what they need. Each has a target in the Makefile.

`pytest --suite=core` runs one. Without the equals sign, pytest takes "core" for that folder.
"""

import pytest
from helpers import VARIANTS, Variant

# `core` and `slow` need only Python and a C compiler.
SUITES = ("core", "slow", "emulated-gpu", "frameworks", "kafka", "notebooks", "peers", "ray")
# These have tests on a GPU, so they need the emulated driver, and g++ to build it.
ON_GPU = ("emulated-gpu", "kafka", "peers", "ray")

# All tests of these files and folders are in one suite, and no other suite imports them.
WHOLE = {
    "on_ray": "ray",
    "test_bench.py": "peers",
    "test_cuda.py": "emulated-gpu",
    "test_device_arrays.py": "emulated-gpu",
    "test_kafka.py": "kafka",
    "test_langchain.py": "frameworks",
    "test_llama_index.py": "frameworks",
    "test_notebooks.py": "notebooks",
    "test_ray.py": "ray",
    "test_sklearn.py": "frameworks",
}


def suite_of(test: pytest.Item) -> str:
    """Every test is in exactly one suite. The first rule that applies says which."""
    for name in (test.path.name, test.path.parent.name):
        if name in WHOLE:
            return WHOLE[name]
    if _takes_a_gpu_variant(test):
        return "emulated-gpu"
    mark = test.get_closest_marker("suite")
    if mark is None:
        return "core"
    [suite] = mark.args
    assert suite in SUITES, f"{test.nodeid} names the unknown suite {suite!r}"
    return suite


def _takes_a_gpu_variant(test: pytest.Item) -> bool:
    parameters = test.callspec.params.values() if hasattr(test, "callspec") else ()
    variants = [VARIANTS.get(each) if isinstance(each, str) else each for each in parameters]
    return any(isinstance(each, Variant) and each.on_gpu for each in variants)
