/* The first and the last rank disagree on a tag. Given a file name, the job is healthy until that file exists. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, value = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        for (int is_over = 0, step = 0; !is_over; usleep(20000), step++) {
            is_over = access(argv[1], F_OK) == 0;
            MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
            if (rank == 0 && step == 0 && puts("ready"))
                fflush(stdout);
        }
    } else if (rank == 0) {
        MPI_Ssend(&value, 1, MPI_INT, size - 1, 1, MPI_COMM_WORLD);
    } else if (rank == size - 1) {
        MPI_Recv(&value, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    /* MPICH 4.0.2 may otherwise hang in MPI_Finalize across hosts. */
    usleep(200000);
    MPI_Finalize();
    /* Rank 0 then outlives the others until a second file exists. */
    while (argc > 2 && rank == 0 && access(argv[2], F_OK) != 0)
        usleep(20000);
    return rank == 0 && puts("done") < 0;
}
