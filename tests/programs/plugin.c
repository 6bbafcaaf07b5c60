/* A library that plugin_host.c loads. Its large-count call is one that only some MPIs have. */
#include <mpi.h>

void plugin(void)
{
    int started, data[2];
    MPI_Initialized(&started);
    if (!started)
        MPI_Init(0, 0);
#if MPI_VERSION >= 4
    MPI_Recv_c(data, 2, MPI_INT, 0, 8, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* large */
#else
    MPI_Recv(data, 2, MPI_INT, 0, 8, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* small */
#endif
    MPI_Finalize();
}
