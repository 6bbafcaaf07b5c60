// A window is still locked at MPI_Finalize.
// ranks: 2
#include "../programs/twins.h"

static void body(void) {
    int *exposed;
    MPI_Win window;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &exposed, &window); // <- leak
    if (rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window); // <- lock-held
    if (wrong) return;
    if (rank == 0) MPI_Win_unlock(1, window);
    MPI_Win_free(&window);
}
