/* Takes its functions from the library's own handle, one of them before MPI_Init. The argument is the library. */
#include <dlfcn.h>
#include <mpi.h>

int main(int argc, char **argv)
{
    void *library = dlopen(argv[1], RTLD_NOW);
    __typeof__(MPI_Isend) *early = dlsym(library, "MPI_Isend"), *profiled;
    MPI_Request request;
    int value = 1;

    ((__typeof__(MPI_Init) *)dlsym(library, "MPI_Init"))(&argc, &argv);
    profiled = dlsym(library, "PMPI_Isend");
    early(&value, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
    profiled(&value, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, &request);
    ((__typeof__(MPI_Probe) *)dlsym(library, "MPI_Probe"))(0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* hangs */
}
