// Rank 0 waits for a reply that nobody sends, and so never reaches the barrier.
// ranks: 2
// mpis: mpich
// verdict: deadlock
// kind: collective-missing
// culprits: 0
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, reply;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) puts("ready"), fflush(stdout);
    if (rank == 0) MPI_Irecv(&reply, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request); // <- site
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD); // <- site
    return MPI_Finalize();
}
