"""Rank 1 is lost in its own code, and the others wait for it."""

import time

from mpi4py import MPI


def relax():
    time.sleep(1000)


if MPI.COMM_WORLD.rank == 1:
    relax()  # calls relax
MPI.COMM_WORLD.allreduce(1)
