// Each rank tests its send until it is complete, and only then receives.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    int is_sent = 0;
    MPI_Isend(a, 1, MPI_INT, 1 - rank, 0, WORLD, &request); // <- needs-buffering
    if (!wrong) MPI_Recv(b, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
    while (!is_sent) MPI_Test(&request, &is_sent, IGNORE);
    if (wrong) MPI_Recv(b, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
}
