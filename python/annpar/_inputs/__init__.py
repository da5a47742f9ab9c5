"""Checks arguments, and converts the arrays that people have to the ones the library reads."""

from annpar._inputs.ids import id_array, id_collection, id_if_one, ids_for, one_id
from annpar._inputs.rows import Rows, one_vector
from annpar._inputs.scalars import (
    choice,
    dimension,
    fits_int64,
    flag,
    optional_count,
    optional_flag,
    optional_function,
    real_number,
    seconds,
    timeout,
    whole_number,
)

__all__ = [
    "Rows",
    "choice",
    "dimension",
    "fits_int64",
    "flag",
    "id_array",
    "id_collection",
    "id_if_one",
    "ids_for",
    "one_id",
    "one_vector",
    "optional_count",
    "optional_flag",
    "optional_function",
    "real_number",
    "seconds",
    "timeout",
    "whole_number",
]
