"""Describes an index from its `stats()`, as a line of text and as a table for notebooks."""

import html
from collections.abc import Callable
from typing import Any

from annpar._errors import CorruptIndexError, DeviceError

_IN_TEXT = ("dim", "metric", "device")
_IN_TABLE = ("size", "dim", "metric", "graph", "lists", "codes", "dtype", "device", "simd", "cpus")


def as_text(class_name: str, read_stats: Callable[[], dict[str, Any]]) -> str:
    name = f"annpar.{class_name}"
    try:
        stats = read_stats()
    except ValueError:
        return f"<{name}, closed>"
    except DeviceError:
        return f"<{name}, on a GPU of another process>"
    except CorruptIndexError:
        return f"<{name}, whose mapped file has changed>"
    settings = ", ".join(f"{key}={stats[key]!r}" for key in _IN_TEXT if key in stats)
    return f"<{name} of {stats['size']:,} vectors, {settings}>"


def as_html(class_name: str, read_stats: Callable[[], dict[str, Any]]) -> str | None:
    """None has a notebook show the text, which says why there are no stats."""
    try:
        stats = read_stats()
    except (ValueError, DeviceError, CorruptIndexError):
        return None
    cells = {key: stats[key] for key in _IN_TABLE if stats.get(key) is not None}
    cells["size"] = f"{stats['size']:,}"
    cells["memory"] = f"{stats['bytes'] / 1e6:,.1f} MB"
    head = "".join(f"<th>{key}</th>" for key in cells)
    body = "".join(f"<td>{html.escape(str(value))}</td>" for value in cells.values())
    return f"<b>annpar.{html.escape(class_name)}</b><table><tr>{head}</tr><tr>{body}</tr></table>"
