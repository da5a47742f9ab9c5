"""The system's own threads, even where gevent or eventlet has put green ones in their place."""

import _thread
import time
from importlib.machinery import BuiltinImporter, ModuleSpec
from importlib.util import module_from_spec
from types import BuiltinFunctionType
from typing import Any

_GREEN_POLL_SECONDS = 0.001


def _are_green() -> bool:
    return not isinstance(_thread.start_new_thread, BuiltinFunctionType)


def _unpatched_module() -> Any:
    """A built-in module can be made a second time, and no patch has touched that copy."""
    if not _are_green():
        return _thread
    module = module_from_spec(ModuleSpec("_thread", BuiltinImporter))  # type: ignore[arg-type]
    BuiltinImporter.exec_module(module)
    return module


# A later patch changes the module, and not these.
_module = _unpatched_module()
start = _module.start_new_thread
allocate_lock = _module.allocate_lock
RLock = _module.RLock


def acquire(lock: Any, seconds: float) -> bool:
    """Wait up to so long for a lock from `allocate_lock`. Green threads run meanwhile."""
    if not _are_green():
        return bool(lock.acquire(timeout=seconds))
    is_acquired = bool(lock.acquire(timeout=_GREEN_POLL_SECONDS))
    if not is_acquired:
        time.sleep(_GREEN_POLL_SECONDS)
    return is_acquired
