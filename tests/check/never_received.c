// A small message has no receive.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    if (rank == 0) MPI_Send(a, 1, MPI_INT, 1, 0, WORLD); // <- unreceived-message
    else if (!wrong) MPI_Recv(a, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}
