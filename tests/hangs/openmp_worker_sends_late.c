// Both ranks receive first, but a worker of rank 0 only sleeps in the program's own code, and will send.
// ranks: 2
// verdict: deadlock|waiting
// kind: cycle|straggler
// certain: false
// flags: -fopenmp
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, provided, sum = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) { puts("ready"); fflush(stdout); }
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        MPI_Recv(&sum, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(&sum, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else if (rank == 0) {
        sleep(100);
        MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
