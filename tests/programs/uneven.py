"""The stencil of uneven.c, with the same arguments."""

import random
import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
slow_rank, factor, milliseconds, seconds, seed = map(float, sys.argv[2:])
load = factor if world.rank == slow_rank else 1
random.seed(int(seed) * 1000 + world.rank)


def work(steps):
    began = time.monotonic()
    time.sleep(steps * milliseconds / 1e3 * random.uniform(0.95, 1.05))
    return time.monotonic() - began


start, worked = time.monotonic(), 0
for _ in range(round(seconds * 1e3 / (factor * milliseconds))):
    world.Barrier()  # stencil: before
    worked += work(0.7 + load - 1)
    world.Sendrecv_replace(bytearray(8), (world.rank + 1) % world.size)  # stencil: after
    worked += work(0.3)
sys.stdout.write(f"rank {world.rank} in MPI {1 - worked / (time.monotonic() - start):.4f}\n")
