# An array of floats is received into one of integers.
# ranks: 2
# mpis: openmpi
import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
assert world.allgather(world.rank) == [0, 1]
if world.rank == 0:
    world.Send(array("f" if len(sys.argv) == 1 else "i", [1, 2]), dest=1)  # <- type-mismatch
    world.send({"steps": 3}, dest=1)
else:
    world.Recv(array("i", [0, 0]), source=0)  # <- type-mismatch
    assert world.recv(source=0) == {"steps": 3}
