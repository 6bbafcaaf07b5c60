/* A plugin that makes one call and returns. */
#include <mpi.h>

void plugin(void)
{
    MPI_Barrier(MPI_COMM_SELF);
}
