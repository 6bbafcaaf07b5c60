// A Put ends one item beyond its window. Open MPI ends the job for that, and MPICH writes there.
// ranks: 2
// mpis: mpich
#include "../programs/twins.h"

static void body(void) {
    MPI_Win window;
    MPI_Win_create(b, 8 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) MPI_Put(a, 4, MPI_INT, 1, 4 + wrong, 4, MPI_INT, window); // <- buffer-conflict
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}
