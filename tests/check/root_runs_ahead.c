// A receive waits for what the root sends after a broadcast that the receiver has yet to join.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    if (wrong && rank == 1) MPI_Recv(b, 1, MPI_INT, 0, 0, WORLD, IGNORE); // <- needs-buffering
    MPI_Ibcast(a, 1, MPI_INT, 0, WORLD, &request); // <- needs-buffering
    finish();
    if (rank == 0) MPI_Send(a, 1, MPI_INT, 1, 0, WORLD);
    if (!wrong && rank == 1) MPI_Recv(b, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}
