"""Makes calls from many kinds of frame. The tag of each is the line that Python itself gives for it."""

import inspect
import threading
from array import array

from mpi4py import MPI

data = array("i", [0])
comm = MPI.COMM_WORLD.Dup()  # made here


def here():
    return inspect.currentframe().f_back.f_lineno


class Sender:
    def method(self):
        comm.Send(data, MPI.PROC_NULL, here())


def generator():
    yield comm.Send(data, MPI.PROC_NULL, here())


def in_a_thread():
    comm.Send(data, MPI.PROC_NULL, here())


def hot():
    # The interpreter rewrites the bytecode of a loop that has run for a while.
    for _ in range(20_000):
        comm.Send(data, MPI.PROC_NULL, here())
        comm.Recv(data, MPI.PROC_NULL, here())


hot()
thread = threading.Thread(target=in_a_thread)
thread.start()
thread.join()
Sender().method()
list(generator())
[comm.Send(data, MPI.PROC_NULL, here()) for _ in range(1)]
sorted([0], key=lambda _: comm.Send(data, MPI.PROC_NULL, here()))
comm.Recv(data, 0, here())
