// Each stage of a pipeline passes on a block of its own size, and the last but one believes that it is the end.
// No two ranks have the same history, so the daemon sends the later ranks' only when it is asked for them.
// ranks: 20
// verdict: deadlock
// kind: peer-mismatch
// culprits: 18 19
// innocent: 0 17
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size;
    double block[32] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = rank + 1 < size - 1 ? rank + 1 : MPI_PROC_NULL;
    if (rank > 0) MPI_Recv(block, rank, MPI_DOUBLE, rank - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(block, rank + 1, MPI_DOUBLE, next, 1, MPI_COMM_WORLD); // <- site
    if (rank == size - 2) { puts("ready"); fflush(stdout); }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
