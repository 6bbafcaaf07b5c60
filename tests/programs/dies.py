"""Rank 1 reads through a null pointer, with Python's own fault handler on."""

import ctypes
import faulthandler

from mpi4py import MPI


def peek():
    ctypes.string_at(8)  # the segfault


faulthandler.enable()
MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 1:
    peek()
MPI.COMM_WORLD.Barrier()
