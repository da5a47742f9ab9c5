"""The limits, enums and structs of annpar.h. Reading them does not load the library."""

from typing import Any, Protocol, TypeAlias

from annpar._native._ffi import ffi

FLOATS = ffi.typeof("float[]")
INT64S = ffi.typeof("int64_t[]")

# `from_buffer(FLOATS, array)` points at a contiguous array, and raises ValueError for any other.
from_buffer = ffi.from_buffer


def constant(name: str) -> int:
    return int(ffi.integer_const(name))


def _names_in(enum: str, **renamed: str) -> tuple[str, ...]:
    """Python's name for each member of an enum, at its number: ANNPAR_L2 is "l2"."""
    members = ffi.typeof(f"enum {enum}").elements
    names = [members[number].removeprefix("ANNPAR_").lower() for number in range(len(members))]
    return tuple(renamed.get(name, name) for name in names)


METRICS = _names_in("annpar_metric")
DTYPES = _names_in("annpar_dtype")
GRAPH_CODES = _names_in("annpar_codes", no_codes="none", auto_codes="auto")

MESSAGE_BYTES = constant("ANNPAR_MESSAGE_BYTES")
MAX_DIM = constant("ANNPAR_MAX_DIM")
MIN_DEGREE = constant("ANNPAR_MIN_DEGREE")
MAX_DEGREE = constant("ANNPAR_MAX_DEGREE")
MAX_EF_CONSTRUCTION = constant("ANNPAR_MAX_EF_CONSTRUCTION")
MIN_POOL_BYTES = constant("ANNPAR_MIN_POOL_BYTES")
MAX_TUNING_QUERIES = constant("ANNPAR_MAX_TUNING_QUERIES")

# Python only reads these two structs, and annpar.h lists their fields.
Config: TypeAlias = Any  # annpar_config
Stats: TypeAlias = Any  # annpar_stats


class SearchOptions(Protocol):
    """An `annpar_search_options`, in which 0 is the default of each field but `k`."""

    k: int
    threads: int
    recall: float
    ef: int
    probes: int
    exact: int
    paper_iqan: int
    timeout: float
    first_row: int
    unrounded: int


def new_search_options() -> SearchOptions:
    options: SearchOptions = ffi.new("annpar_search_options *")
    return options


def text_of(characters: Any) -> str:
    """The string in an array of C characters."""
    return str(ffi.string(characters).decode(errors="replace"))
