"""Calls the MPICH that its argument names, with no binding in between."""

import ctypes
import sys

WORLD, INT, NO_STATUS = 0x44000000, 0x4C000405, ctypes.c_void_p(1)
mpi, value = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
receive = mpi.MPI_Recv
mpi.MPI_Init(None, None)
receive(ctypes.byref(value), 1, INT, 0, 7, WORLD, NO_STATUS)
