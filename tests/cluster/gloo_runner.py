"""A `Runner` without Ray, whose result is the reference for a cluster of the same size."""

import multiprocessing
import os
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
import torch.distributed as dist

from aeke.engines.runner import LocalRunner


class GlooRunner(LocalRunner):
    """Runs maps in this process, and launches in `world_size` processes of `pool`."""

    def __init__(self, pool, world_size, rendezvous_directory):
        self._pool, self._world_size, self._directory = pool, world_size, rendezvous_directory

    def launch(self, worker):
        url = f"file://{self._directory}/rendezvous-{uuid.uuid4().hex}"
        run_rank = partial(run_in_process_group, worker, url, self._world_size)
        list(self._pool.map(run_rank, range(self._world_size)))


def run_in_process_group(worker, rendezvous_url, world_size, rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", rendezvous_url, rank=rank, world_size=world_size)
    try:
        worker()
        dist.barrier()
    finally:
        dist.destroy_process_group()


@contextmanager
def open_gloo_runner(world_size, rendezvous_directory):
    pool = ProcessPoolExecutor(world_size, multiprocessing.get_context("spawn"))
    try:
        yield GlooRunner(pool, world_size, rendezvous_directory)
    finally:
        pool.kill_workers()  # a shutdown would wait for a rank whose peer has failed
