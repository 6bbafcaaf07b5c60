/* Heat flows along a ring of strips. In step 70, one rank gives the edge that it sends the wrong tag. */
#include <mpi.h>

enum { ROWS = 12, COLUMNS = 8, TO_RIGHT = 1, TO_LEFT = 2 };
static double strip[ROWS][COLUMNS];

static void exchange(MPI_Comm ring, MPI_Datatype edge, int tag)
{
    int left, right;
    MPI_Request sending;

    MPI_Cart_shift(ring, 0, 1, &left, &right);
    MPI_Isend(&strip[0][COLUMNS - 4], 1, edge, right, tag, ring, &sending);
    MPI_Recv(&strip[0][0], 1, edge, left, TO_RIGHT, ring, MPI_STATUS_IGNORE);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank, size, periodic = 1;
    double change = 1;
    MPI_Comm ring;
    MPI_Datatype edge;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring);
    MPI_Comm_set_name(ring, "ring");
    MPI_Type_vector(ROWS, 2, COLUMNS, MPI_DOUBLE, &edge);
    MPI_Type_set_name(edge, "edge");
    MPI_Type_commit(&edge);
    for (int step = 0; change > 0; step++) {
        exchange(ring, edge, step == 70 && rank == size / 3 ? TO_LEFT : TO_RIGHT);
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, ring);
    }
    return MPI_Finalize();
}
