// Each boat reports its catch to the harbour, except the one that has caught nothing.
// ranks: 4
// verdict: deadlock
// kind: missing-send
// culprits: 2
// innocent: 0 1 3
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, fish;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    fish = rank % 2;
    if (rank == 0) {
        puts("ready"); fflush(stdout);
        for (int boat = 1; boat < size; boat++)
            MPI_Recv(&fish, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    } else if (fish > 0) {
        MPI_Send(&fish, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
