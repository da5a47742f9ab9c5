"""A Ray cluster of two nodes on this machine, for the tests and the benchmark."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_MARK = "ANNPAR_ISOLATED"
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1 and looks for no other address
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}
_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def is_isolated() -> bool:
    return _MARK in os.environ


def isolated(command: list[str]) -> list[str]:
    """The command in a network namespace with loopback alone, where the machine allows one."""
    settings = [f"{name}={value}" for name, value in {**_QUIET, _MARK: "1"}.items()]
    namespace = ["unshare", "--map-root-user", "--net", sys.executable, "-c", _LOOPBACK_UP]
    allowed = subprocess.run(["env", *namespace, "true"], capture_output=True).returncode == 0
    return ["env", *settings, *(namespace if allowed else []), *command]


@contextmanager
def two_nodes(store_bytes: int, **each: Any) -> Iterator[Any]:
    """Connect this process to a new cluster. The head is one of the two nodes."""
    import ray
    from ray.cluster_utils import Cluster

    assert is_isolated()
    node = {"num_cpus": 2, "object_store_memory": store_bytes, "include_dashboard": False, **each}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder  # so that no other cluster is found, or finds this one
        head = {**node, "_system_config": quick}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            cluster.add_node(**node)
            ray.init(cluster.address, logging_level="error")
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
