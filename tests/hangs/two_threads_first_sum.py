# Each thread sums on a communicator of its own, as it should. The first allreduce of objects duplicates
# that communicator without releasing the interpreter's lock, and the ranks start their threads in another order.
# ranks: 2
# verdict: deadlock|stalled
# kind: thread-conflict
# culprits: 0 1
# certain: false
# mpis: openmpi
# says: GIL|interpreter
import threading
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
channels = [world.Dup(), world.Dup()]


def tally(which):
    time.sleep(0.1 if which == world.rank else 0.3)
    channels[which].allreduce(which)  # <- site


if world.rank == 0:
    print("ready", flush=True)
threads = [threading.Thread(target=tally, args=(which,)) for which in (0, 1)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
