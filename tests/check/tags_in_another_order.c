// The second message is received first.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    for (int tag = 0; tag < 2; tag++)
        if (rank == 0) MPI_Send(a, 1, MPI_INT, 1, tag, WORLD); // <- needs-buffering tag-mismatch
        else MPI_Recv(a, 1, MPI_INT, 0, wrong ? 1 - tag : tag, WORLD, IGNORE); // <- needs-buffering tag-mismatch
}
