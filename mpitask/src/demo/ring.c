/* Each rank passes a column of its grid to the next. Rank 2 waits for the wrong tag. */
#include <mpi.h>

int main(int argc, char **argv)
{
    static double grid[4][8];
    int rank, size, periodic = 1, previous, next;
    MPI_Comm ring;
    MPI_Datatype column;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring);
    MPI_Comm_set_name(ring, "ring");
    MPI_Cart_shift(ring, 0, 1, &previous, &next);
    MPI_Type_vector(4, 1, 8, MPI_DOUBLE, &column);
    MPI_Type_set_name(column, "column");
    MPI_Type_commit(&column);

    if (rank > 0)
        MPI_Recv(grid, 1, column, previous, rank == 2 ? 456 : 123, ring, MPI_STATUS_IGNORE);
    if (rank < size - 1)
        MPI_Ssend(grid, 1, column, next, 123, ring);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
