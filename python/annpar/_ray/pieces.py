"""A search and its answer travel as pickles, in pieces that Ray sends within the call itself.

That skips Ray's serializer, a third of the time of a short call, and its object store, which
adds some 10 ms between two busy nodes.
"""

import math
import pickle
from collections.abc import Sequence
from typing import Any

_PIECE_BYTES = 90_000  # Ray stores an argument or a result of over 100 KB.
_MOST_PIECES = 32


def count_for(size: int) -> int:
    """What is too large for pieces is left whole, for the object store."""
    count = size // _PIECE_BYTES + 1
    return count if count <= _MOST_PIECES else 1


def packed(value: Any, count: int | None = None) -> list[bytes]:
    whole = pickle.dumps(value)
    count = count or count_for(len(whole))
    step = math.ceil(len(whole) / count)
    return [whole[n * step : (n + 1) * step] for n in range(count)]


def unpacked(pieces: Sequence[bytes]) -> Any:
    return pickle.loads(b"".join(pieces))


def is_stored(piece: bytes) -> bool:
    return len(piece) > _PIECE_BYTES
