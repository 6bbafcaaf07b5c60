# A worker that cannot parse its record logs that and waits for the next, without an answer. Rank 2 gets the bad
# record, and rank 0 waits for one answer more than will come.
# ranks: 4
# verdict: deadlock
# kind: missing-send|cycle
# culprits: 2
# innocent: 1 3
# mpis: openmpi
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
workers = range(1, world.size)
if world.rank == 0:
    print("ready", flush=True)
    total = 0
    for batch in (["4", "8", "15"], ["16", "n/a", "42"], ["7", "9", "11"]):
        for worker, record in zip(workers, batch, strict=True):
            world.send(record, dest=worker)
        for _ in workers:
            total += world.recv(source=MPI.ANY_SOURCE)
    for worker in workers:
        world.send(None, dest=worker)
else:
    while (record := world.recv(source=0)) is not None:  # <- site
        try:
            world.send(int(record) ** 2, dest=0)
        except ValueError as error:
            print(error, file=sys.stderr)
