# Each rank has a thread that listens until its own main thread tells it to stop. Rank 1's main thread raises, so
# the interpreter waits for that listener, and the rank neither ends nor joins the next sum.
# ranks: 3
# verdict: deadlock
# kind: collective-missing|missing-send|cycle
# culprits: 1
# innocent: 0 2
# says: main thread|exception|ZeroDivisionError
# mpis: openmpi
import threading
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
notices = world.Dup()


def listen():
    while notices.recv(source=MPI.ANY_SOURCE) != "stop":  # <- site
        pass


listener = threading.Thread(target=listen)
listener.start()
if world.rank == 0:
    print("ready", flush=True)
for step in range(6):
    samples = 3 - step if world.rank == 1 else 8
    weight = array("d", [1 / samples])
    world.Allreduce(MPI.IN_PLACE, weight)
notices.send("stop", dest=world.rank)
listener.join()
