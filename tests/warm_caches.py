"""Compile what most tests need, so that parallel pytest processes do not each compile it."""

import compileall
import importlib
import tempfile
from pathlib import Path

import aeke
from tests.graphs import generate_world, get_attribute_rows


def compile_kernels():
    """An audit fills numba's cache, and writes the bytecode of the modules that it imports."""
    triples, config = generate_world(people=300), {"fusion": {"networks": 1, "steps": 10}}
    with tempfile.TemporaryDirectory() as directory:
        aeke.audit(triples, directory, attributes=get_attribute_rows(triples), config=config)


def compile_ray_agents():
    """A raylet aborts if an agent takes over 15 s to start, as it can without bytecode."""
    import ray
    from ray.dashboard.utils import DashboardAgentModule, get_all_modules

    for name in ("agent", "http_server_agent"):
        importlib.import_module(f"ray.dashboard.{name}")
    get_all_modules(DashboardAgentModule)
    compileall.compile_dir(Path(ray.__file__).parent / "_private/runtime_env", quiet=1)


if __name__ == "__main__":
    compile_kernels()
    compile_ray_agents()
