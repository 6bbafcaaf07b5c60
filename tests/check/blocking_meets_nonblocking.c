// The two forms of a collective do not match.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    if (wrong && rank == 0) MPI_Barrier(WORLD); // <- collective-mismatch
    else MPI_Ibarrier(WORLD, &request), finish(); // <- collective-mismatch
}
