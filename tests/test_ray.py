"""Runs the tests in `on_ray` where they can reach loopback alone."""

import subprocess
import sys

from helpers import ROOT

from bench import ray_cluster


def test_on_ray(pytestconfig):
    command = [sys.executable, "-m", "pytest", "-q", "tests/on_ray"]
    command += ["--gpu"] * pytestconfig.getoption("gpu")
    subprocess.run(ray_cluster.isolated(command), cwd=ROOT, check=True, timeout=900)
