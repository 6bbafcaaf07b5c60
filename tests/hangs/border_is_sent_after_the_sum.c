// Rank 2 needs its neighbour's border before the sum, and rank 1 sends it afterwards. Either of the two may be wrong.
// ranks: 4
// verdict: deadlock
// kind: collective-missing
// culprits: 1 2
// innocent: 0 3
// says: Either rank 1 owes a send before this call, or rank 2 must make the call first
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, border = 0, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) { puts("ready"); fflush(stdout); }
    if (rank == 2) MPI_Recv(&border, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- site
    MPI_Allreduce(&border, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // <- site
    if (rank == 1) MPI_Send(&border, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
