"""The boundary between Python and the library."""

from pathlib import Path

import pytest

import annpar
from annpar._native import header
from annpar._native.index import IndexHandle

GRAPH = {"degree": 32, "ef_construction": 200}


def ivf(**settings):
    return {"is_ivf": True, "ivf": {"streams": 1, **settings}}


@pytest.mark.parametrize(
    ("config", "limit", "outward"),
    [
        (lambda value: GRAPH | {"dim": value}, header.MAX_DIM, 1),
        (lambda value: GRAPH | {"degree": value}, header.MIN_DEGREE, -1),
        (lambda value: GRAPH | {"degree": value}, header.MAX_DEGREE, 1),
        (lambda value: GRAPH | {"ef_construction": value}, header.MAX_EF_CONSTRUCTION, 1),
        (lambda value: GRAPH | {"metric": value}, len(header.METRICS) - 1, 1),
        (lambda value: GRAPH | {"dtype": value}, len(header.DTYPES) - 1, 1),
        (lambda value: GRAPH | {"codes": value}, len(header.GRAPH_CODES) - 1, 1),
        (lambda value: ivf(pool_bytes=value), header.MIN_POOL_BYTES, -1),
    ],
)
def test_the_headers_limits_are_the_librarys(config, limit, outward):
    IndexHandle().create(config(limit))
    with pytest.raises(ValueError, match="expected"):
        IndexHandle().create(config(limit + outward))


def test_only_native_imports_ffi():
    package = Path(annpar.__file__).parent
    importers = [file for file in package.rglob("*.py") if "_ffi" in file.read_text("utf-8")]
    assert {file.parent.name for file in importers} == {"_native"}
