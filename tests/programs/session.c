/* Two ranks that never call MPI_Init, and use the other novelties of MPI 4. */
#include "steps.h"

int main(void)
{
    static int data[64];
    MPI_Session session;
    MPI_Group world;
    MPI_Comm comm;
    MPI_Request sum, parts;
    int rank;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, "everyone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_set_name(comm, "all");
    MPI_Comm_rank(comm, &rank);
    MPI_Allreduce_init(MPI_IN_PLACE, data, 2, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &sum);
    if (rank == 1)
        MPI_Ssend(data, 1, MPI_INT, 0, 4, comm);
#ifndef OPEN_MPI /* Without MPI_COMM_WORLD, Open MPI 5.0 crashes on it. */
    MPI_Precv_init(data + 8, 4, 8, MPI_INT, 1, 6, comm, MPI_INFO_NULL, &parts);
#endif
    MPI_Start(&sum);
    MPI_Wait(&sum, MPI_STATUS_IGNORE);
}
