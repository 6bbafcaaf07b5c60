/* Two launches meet at a port, which the second is given, and then both receive first. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm link;
    int item;

    MPI_Init(&argc, &argv);
    if (argc == 1) {
        MPI_Open_port(MPI_INFO_NULL, port);
        printf("port %s\n", port);
        fflush(stdout);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link);
    } else {
        MPI_Comm_connect(argv[1], MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link);
    }
    MPI_Recv(&item, 1, MPI_INT, 0, 0, link, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
