// Both ranks Bsend a large block, then detach the buffer, which waits for a receive that comes only later.
// ranks: 2
// verdict: deadlock
// kind: cycle
// culprits: 0 1
#include <mpi.h>
#include <stdio.h>

static char out[1 << 20], in[1 << 20], space[sizeof out + MPI_BSEND_OVERHEAD];

int main(int argc, char **argv) {
    int rank, size;
    void *detached;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    MPI_Buffer_attach(space, sizeof space);
    MPI_Bsend(out, sizeof out, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD); // <- site
    MPI_Buffer_detach(&detached, &size); // <- site
    MPI_Recv(in, sizeof in, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
