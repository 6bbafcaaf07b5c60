// Each sends a small message before it receives.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    if (!wrong && rank == 1) MPI_Recv(b, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Send(a, 1, MPI_INT, 1 - rank, 0, WORLD); // <- needs-buffering
    if (wrong || rank == 0) MPI_Recv(b, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}
