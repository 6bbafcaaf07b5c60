/* A PMPI tool as profilers are: it counts calls, and does some work after each. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

/* With -DBY_NEXT it goes on to the next function of the same name, as tools do that are meant to be stacked. */
#ifdef BY_NEXT
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#else
#define REAL(name) P##name
#endif

static int sends, receives, waits;

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request)
{
    int code = REAL(MPI_Isend)(data, count, type, to, tag, comm, request);
    sends++;
    return code;
}

int MPI_Irecv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request)
{
    receives++;
    return REAL(MPI_Irecv)(data, count, type, from, tag, comm, request);
}

/* Its frame has another size for each count. */
int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[])
{
    MPI_Request before[8 * count];
    memcpy(before, requests, count * sizeof *requests);
    printf("tool saw %d sends, %d receives, %d waits\n", sends, receives, ++waits);
    fflush(stdout);
    int code = REAL(MPI_Waitall)(count, requests, statuses);
    waits += memcmp(before, requests, count * sizeof *requests) == 0;
    return code;
}
