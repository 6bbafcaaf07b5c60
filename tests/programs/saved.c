/* A deadlock that leaves something in each part of a saved file. tests/saved/ was made from it. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, values[16] = {0}, *exposed, four = 4, periodic = 1;
    MPI_Comm ring;
    MPI_Datatype column;
    MPI_Request request;
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &four, &periodic, 0, &ring);
    MPI_Comm_set_name(ring, "ring");
    MPI_Type_vector(4, 1, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win_allocate(sizeof values, sizeof(int), MPI_INFO_NULL, ring, &exposed, &window);
    if (rank == 0) {
        MPI_Ssend(values, 1, column, 1, 5, ring);
    } else if (rank == 1) {
        MPI_Irecv(values, 4, MPI_INT, 0, 6, ring, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        MPI_Send(values, 2, MPI_INT, 3, 7, MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window);
        MPI_Put(values, 1, MPI_INT, 2, 0, 1, MPI_INT, window);
    }
    MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, ring);
    return MPI_Finalize();
}
