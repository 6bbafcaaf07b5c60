/* Gives its argument as the name of everything that takes one, and hangs with each in view. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, data[4] = {0};
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, argv[1]);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_set_name(pair, argv[1]);
    MPI_Type_commit(&pair);
    MPI_File_open(MPI_COMM_WORLD, argv[2], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    if (rank == 0) MPI_Ssend(data, 1, pair, 1, 1, comm); /* NAME */
    if (rank == 1) MPI_Recv(data, 1, pair, 0, 2, comm, MPI_STATUS_IGNORE);
    MPI_File_set_size(file, 0);
    return MPI_Finalize();
}
