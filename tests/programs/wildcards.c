/* Rank 0 has posted wildcards that it never completes. Which messages do they leave? */
#include "steps.h"

int main(int argc, char **argv)
{
    int out = 0, in[4];
    MPI_Request request;
    MPI_Comm ordered;

    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &ordered);
    MPI_Comm_set_name(ordered, "ordered");
    if (world_rank() > 0) {
        for (int tag = 1; tag <= 3; tag++)
            MPI_Send(&out, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
    } else {
        /* One of the two with tag 1, and both with tag 2. */
        MPI_Irecv(&in[0], 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &request);
        MPI_Irecv(&in[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &request);
        MPI_Irecv(&in[2], 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &request);
        /* The earlier of tags 9 and 8. */
        MPI_Irecv(&in[3], 1, MPI_INT, 1, MPI_ANY_TAG, ordered, &request);
    }
    for (int tag = 9; tag >= 8 && world_rank() == 1; tag--)
        MPI_Send(&out, 1, MPI_INT, 0, tag, ordered);
    for (int copy = 0; copy < 20 && world_rank() == 2; copy++)
        MPI_Send(&out, 1, MPI_INT, 1, 5, MPI_COMM_WORLD);
    sleep_for_good();
}
