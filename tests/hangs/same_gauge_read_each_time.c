// The collector means to hear from each gauge in turn, but names the first one each time.
// ranks: 4
// verdict: deadlock
// kind: peer-mismatch
// culprits: 0
// innocent: 1 2 3
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, level;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        puts("ready"); fflush(stdout);
        for (int gauge = 1; gauge < size; gauge++)
            MPI_Recv(&level, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    } else {
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
