// Rank 0 collects a count from every worker, but a worker that found nothing sends none.
// ranks: 4
// verdict: deadlock
// kind: missing-send
// culprits: 2
// innocent: 1 3
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int hits = rank % 2;
    if (rank == 0) {
        puts("ready"); fflush(stdout);
        for (int worker = 1; worker < 4; worker++)
            MPI_Recv(&hits, 1, MPI_INT, worker, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    } else if (hits > 0) {
        MPI_Send(&hits, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
