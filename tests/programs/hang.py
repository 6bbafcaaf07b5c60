"""Two ranks that hang, in a world of mpi4py's making or, given an argument, in a session."""

import sys
from array import array

import mpi4py

mpi4py.rc.initialize = len(sys.argv) == 1
from mpi4py import MPI

if mpi4py.rc.initialize:
    comm = MPI.COMM_WORLD.Dup()
else:
    session = MPI.Session.Init()
    comm = MPI.Intracomm.Create_from_group(session.Create_group("mpi://WORLD"))
comm.Set_name("all")
total = array("i", [comm.rank + 1])
comm.Allreduce(MPI.IN_PLACE, total)
if comm.rank == 0:
    print("mpi4py", mpi4py.__version__[0], "sum", total[0], flush=True)
    comm.Send(array("i", [1, 2]), 1, tag=3)
    comm.Recv(array("d", [0] * 5), 1, tag=4)
else:
    comm.recv(source=0, tag=5)
