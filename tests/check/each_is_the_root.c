// Both broadcast, and both return.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    MPI_Bcast(a, 1, MPI_INT, wrong ? rank : 0, WORLD); // <- collective-mismatch
}
