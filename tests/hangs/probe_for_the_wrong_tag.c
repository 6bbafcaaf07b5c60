// Rank 0 probes for the length of a list, under the tag of the request rather than that of the reply.
// ranks: 2
// verdict: deadlock
// kind: tag-mismatch
// culprits: 0 1
#include <mpi.h>
#include <stdio.h>

enum { REQUEST = 1, REPLY = 2 };

int main(int argc, char **argv) {
    int rank, cell = 7, length, list[16] = {0};
    MPI_Status status;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        puts("ready"); fflush(stdout);
        MPI_Send(&cell, 1, MPI_INT, 1, REQUEST, MPI_COMM_WORLD);
        MPI_Probe(1, REQUEST, MPI_COMM_WORLD, &status); // <- site
        MPI_Get_count(&status, MPI_INT, &length);
        MPI_Recv(list, length, MPI_INT, 1, REPLY, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&cell, 1, MPI_INT, 0, REQUEST, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(list, 5, MPI_INT, 0, REPLY, MPI_COMM_WORLD); // <- site
    }
    return MPI_Finalize();
}
