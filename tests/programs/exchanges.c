/* A healthy job, each moment of which looks like a hang: two ranks pass a token under changing tags, and the others wait. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, token = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && puts("ready"))
        fflush(stdout);
    for (volatile long round = 0; rank < 2 && round >= 0; round++) {
        /* Given an argument, nothing in the callers' frames tells one round from the next. */
        if (argc > 1)
            round = 0;
        if (rank == 0)
            MPI_Ssend(&token, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
        MPI_Recv(&token, 1, MPI_INT, 1 - rank, 2 - rank, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Ssend(&token, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
