// A target is locked while it is locked already. MPICH ends the job for that.
// ranks: 2
// mpis: openmpi
#include "../programs/twins.h"

static void body(void) {
    MPI_Win window;
    MPI_Win_create(b, 8, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window); // <- lock-held
    if (!wrong) MPI_Win_unlock(1, window);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Win_unlock(1, window);
    MPI_Win_free(&window);
}
