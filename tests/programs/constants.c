/* Prints each constant that differs from what the generated checks.h expects. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define SAME(theirs, ours) same(#theirs, (long)(theirs), (long)(ours))
#define DATATYPE(theirs, ours, size, extent) datatype(#theirs, theirs, (long)(ours), size, extent)

static void same(const char *name, long theirs, long ours)
{
    if (theirs != ours)
        printf("%s: %#lx, not %#lx\n", name, theirs, ours);
}

static void datatype(const char *name, MPI_Datatype theirs, long ours, int our_size, int our_extent)
{
    int size;
    MPI_Aint bound, extent;

    if (theirs == MPI_DATATYPE_NULL)
        return;
    same(name, (long)theirs, ours);
    /* A library built without Fortran has the handles, but no types behind them. */
    if (MPI_Type_size(theirs, &size) != MPI_SUCCESS || size == 0)
        return;
    MPI_Type_get_extent(theirs, &bound, &extent);
    same(name, size, our_size);
    same(name, extent, our_extent);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
#include "checks.h"
    puts("checked");
    return MPI_Finalize();
}
