# Each rank fills its band of a map with one number, collectively. That takes one write a row, and rank 2 has
# four rows where the others have three.
# ranks: 3
# verdict: deadlock|stalled
# kind: collective-mismatch|collective-missing
# culprits: 2
# innocent: 0 1
# never: suspect the file system
# mpis: openmpi
import h5py
from mpi4py import MPI

ROWS = 10
world = MPI.COMM_WORLD
first = ROWS * world.rank // world.size
end = ROWS * (world.rank + 1) // world.size
with h5py.File("owners.h5", "w", driver="mpio", comm=world) as output:
    owners = output.create_dataset("owners", (ROWS, 16), "i4")
    if world.rank == 0:
        print("ready", flush=True)
    with owners.collective:
        owners[first:end, :] = world.rank  # <- site
    world.Barrier()
