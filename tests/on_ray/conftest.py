import pytest

from bench import ray_cluster


@pytest.fixture(scope="session", autouse=True)
def cluster():
    """Each node claims a GPU, which is the emulated one unless pytest has --gpu."""
    with ray_cluster.two_nodes(200_000_000, num_gpus=1) as cluster:
        yield cluster
