// Rank 0's broadcast is refused and made again. Then rank 1 is late for a sum, which is no mismatch.
// ranks: 2
// verdict: waiting
// kind: straggler
// culprits: 1
// innocent: 0
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int rank, value = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (MPI_Bcast(&value, 1, MPI_INT, rank == 0 ? 99 : 0, MPI_COMM_WORLD) != MPI_SUCCESS)
        MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0) puts("ready"), fflush(stdout);
    else sleep(60);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
