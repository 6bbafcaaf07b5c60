/* Rank 0 sends three messages, of which rank 1 receives two, and both hang. */
#include "steps.h"

int main(int argc, char **argv)
{
    static int data[4];
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Init(&argc, &argv);
    if (world_rank() == 1) {
        for (int message = 0; message < 2; message++)
            MPI_Recv(data, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Isend(data, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Waitall(1, requests, statuses);
    for (int message = 0; message < 2; message++)
        MPI_Isend(data, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[message]);
    MPI_Irecv(data + 1, 2, MPI_INT, 1, 2, MPI_COMM_WORLD, &requests[2]);
    MPI_Waitall(3, requests, statuses); /* hangs */
    MPI_Finalize();
}
