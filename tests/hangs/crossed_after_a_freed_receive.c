// Rank 1 has freed a receive that got no message. That casts no doubt on the receives that cross later.
// ranks: 2
// verdict: deadlock
// kind: cycle
// culprits: 0 1
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, spare, value;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) MPI_Irecv(&spare, 1, MPI_INT, 0, 9, MPI_COMM_WORLD, &request), MPI_Request_free(&request);
    if (rank == 0) puts("ready"), fflush(stdout);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    return MPI_Finalize();
}
