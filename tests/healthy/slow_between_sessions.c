// Rank 1 has finalized one session, and is slow to begin the next.
// ranks: 2
// mpis: mpich5
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    for (int turn = 0, rank = 0; turn < 2; turn++) {
        MPI_Session session;
        MPI_Group world;
        MPI_Comm comm;
        if (rank == 1) sleep(3);
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
        MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
        MPI_Group_free(&world);
        MPI_Session_finalize(&session);
    }
    puts("ok");
}
