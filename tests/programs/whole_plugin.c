/* A plugin that starts and ends an MPI of its own. */
#include <mpi.h>
#include <stdio.h>

void plugin(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int given = 7, sum = 0, length;

    MPI_Init(NULL, NULL);
    MPI_Allreduce(&given, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(version, &length);
    printf("%.4s sums to %d\n", version, sum);
    MPI_Finalize();
}
