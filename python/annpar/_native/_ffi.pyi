# The build generates _ffi.py from annpar.h.
from typing import Any

ffi: Any
