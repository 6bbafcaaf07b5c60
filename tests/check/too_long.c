// The receive has no room, which the library takes for fatal.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    if (rank == 0) MPI_Send(a, wrong ? 3 : 2, MPI_INT, 1, 0, WORLD); // <- type-mismatch
    else MPI_Recv(a, 2, MPI_INT, 0, 0, WORLD, IGNORE); // <- type-mismatch rank-exited
}
