/* As many sends as the variable REQUESTS says, each with its own tag, are met by posted receives. Then both ranks receive first. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, count = atoi(getenv("REQUESTS")), *items = calloc(count + 1, sizeof *items);
    MPI_Request request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int tag = 1; tag <= count; tag++) {
        if (rank == 0)
            MPI_Isend(&items[tag], 1, MPI_INT, 1, tag, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(&items[tag], 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &request);
    }
    MPI_Recv(items, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
