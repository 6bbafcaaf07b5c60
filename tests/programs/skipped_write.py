"""Rank 2 has nothing to write, and so skips a write that is collective."""

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("out.h5", "w", driver="mpio", comm=world) as file:
    field = file.create_dataset("field", (world.size,), "f8")
    if world.rank != 2:
        with field.collective:
            field[world.rank] = 1.0
    world.Barrier()
