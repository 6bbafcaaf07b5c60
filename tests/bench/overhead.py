"""What the shim adds to an mpi4py ping-pong, by the method and in the format of overhead.c.

The batches that go straight to the library do so because mpi4py's pointers to the shim are swapped for that time.
"""

import ctypes
import mmap
import subprocess
import time
from pathlib import Path

from mpi4py import MPI

ROUNDS, WARM_UP, BATCH = 400, 30, 400
FUNCTIONS = {"MPI_Send", "MPI_Recv", "MPI_Send_c", "MPI_Recv_c"}
world, ball = MPI.COMM_WORLD, bytearray(8)


def ping_pong():
    other, started = 1 - world.rank, time.perf_counter_ns()
    for step in range(BATCH):
        if step % 2 == other:
            world.Send(ball, other, 1)
        else:
            world.Recv(ball, other, 1)
    return (time.perf_counter_ns() - started) / BATCH


def mappings(name):
    for line in Path("/proc/self/maps").read_text().splitlines():
        if name in line:
            span, rights, *_, path = line.split()
            yield *(int(end, 16) for end in span.split("-")), rights, path


def pointers():
    """Each of mpi4py's pointers to a wrapper, with the addresses of the function and of the wrapper."""
    base, _, _, path = next(found for name in ("/libmpi.so", "/libmpich.so") for found in mappings(name))
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True).splitlines()
    originals = {}
    for offset, _, name in map(str.split, symbols):
        if name in FUNCTIONS:
            originals[ctypes.cast(ctypes.CDLL(path)[name], ctypes.c_void_p).value] = base + int(offset, 16)
    for start, end, rights, _ in list(mappings("/mpi4py/MPI.")):
        words = (ctypes.c_size_t * ((end - start) // 8)).from_address(start) if rights[::2] == "r-" else []
        for position in (position for position, word in enumerate(words) if word in originals):
            writable = mmap.PROT_READ | mmap.PROT_WRITE
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), writable)
            yield ctypes.c_size_t.from_address(start + 8 * position), originals[words[position]], words[position]


ping_pong()
swaps = list(pointers())
assert len(swaps) >= 2 and all(bare != shim for _, bare, shim in swaps), "the shim is not between mpi4py and MPI"
for number in range(-WARM_UP, ROUNDS):
    times = [0, 0, 0]
    for turn in range(number, number + 3):
        for pointer, bare, shim in swaps:
            pointer.value = shim if turn % 3 == 1 else bare
        times[turn % 3] = ping_pong()
    if number >= 0 and world.rank == 0:
        print("mpi4py", *times)
