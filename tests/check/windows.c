// One-sided operations that meet, at their origin or at their target.
// ranks: 3
#include <sched.h>

#include "../programs/twins.h"

static void body(void) {
    int *exposed;
    MPI_Win window;
    MPI_Win_allocate(64 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);

    MPI_Win_fence(0, window);
    if (rank == 1) MPI_Put(a, 2, MPI_INT, 0, 0, 2, MPI_INT, window); // <- buffer-conflict
    if (rank == 2) MPI_Get(a, 2, MPI_INT, 0, wrong ? 1 : 2, 2, MPI_INT, window); // <- buffer-conflict
    MPI_Accumulate(b, 1, MPI_INT, 0, 8, 1, MPI_INT, MPI_SUM, window);
    MPI_Get(b + 1, 1, MPI_INT, 0, 9, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    if (rank == 2) MPI_Put(a, 2, MPI_INT, 0, 0, 2, MPI_INT, window); // <- buffer-conflict
    a[wrong ? 1 : 2]++;
    if (rank == 0) MPI_Put(b, 1, wrong ? MPI_FLOAT : MPI_INT, 1, 0, 1, MPI_INT, window); // <- type-mismatch
    MPI_Win_fence(0, window);
    if (rank == 0) MPI_Get(exposed + 40, 2, MPI_INT, 1, 0, 2, MPI_INT, window); // <- buffer-conflict
    if (rank == 2) MPI_Put(a, 1, MPI_INT, 0, wrong ? 41 : 42, 1, MPI_INT, window); // <- buffer-conflict
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    // Ranks write one place: first in no order, or under exclusive locks, and then one after the other.
    MPI_Barrier(WORLD);
    MPI_Win_lock(wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
    if (rank > 0) MPI_Put(a, 1, MPI_INT, 0, 50, 1, MPI_INT, window); // <- buffer-conflict
    MPI_Win_unlock(0, window);
    MPI_Barrier(WORLD);
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, IGNORE);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Put(a, 1, MPI_INT, 0, 50, 1, MPI_INT, window);
    MPI_Win_unlock(0, window);
    if (rank < 2) MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);

    // Rank 2 learns from its own window that rank 1 is done.
    exposed[60] = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    if (rank == 1) MPI_Put(a, 1, MPI_INT, 0, 50, 1, MPI_INT, window), MPI_Win_flush(0, window);
    if (rank == 1) MPI_Put(&size, 1, MPI_INT, 2, 60, 1, MPI_INT, window), MPI_Win_flush(2, window);
    while (rank == 2 && !*(volatile int *)&exposed[60]) MPI_Win_flush(2, window), sched_yield();
    if (rank == 2) MPI_Put(a, 1, MPI_INT, 0, 50, 1, MPI_INT, window);
    MPI_Win_unlock_all(window);

    MPI_Win_lock_all(0, window);
    if (rank == 0) {
        MPI_Get(a, 4, MPI_INT, 1, 0, 4, MPI_INT, window); // <- buffer-conflict
        if (!wrong) MPI_Win_flush_local(1, window);
        MPI_Put(a + 3, 1, MPI_INT, 2, 0, 1, MPI_INT, window); // <- buffer-conflict
        MPI_Win_flush_all(window);

        MPI_Put(a, 4, MPI_INT, 1, 16, 4, MPI_INT, window); // <- buffer-conflict
        if (wrong) MPI_Win_flush_local(1, window);
        else MPI_Win_flush(1, window);
        MPI_Rget(b, 1, MPI_INT, 1, 19, 1, MPI_INT, window, &request); // <- buffer-conflict
        finish();
        MPI_Fetch_and_op(NULL, b, MPI_INT, 2, 30, MPI_NO_OP, window);
        MPI_Compare_and_swap(a, a, b + 1, MPI_INT, 2, 30, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}
