// Both ranks receive first, after a parallel loop. Its workers sleep in the runtime, and cannot call MPI.
// ranks: 2
// verdict: deadlock
// kind: cycle
// culprits: 0 1
// flags: -fopenmp
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, provided, sum = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#pragma omp parallel for num_threads(3) reduction(+ : sum)
    for (int cell = 0; cell < 300; cell++) sum += cell;
    if (rank == 0) { puts("ready"); fflush(stdout); }
    MPI_Recv(&sum, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    MPI_Send(&sum, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
