// Each scene is a true deadlock, in which the record has a flaw. Most get one by a call that goes around the shim.
#define _GNU_SOURCE
#include "steps.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// The address of a function by the library's file, whose symbols the shim has not changed.
static void *original(const char *name) {
    Dl_info library;
    unsigned long offset;
    dladdr(dlsym(RTLD_NEXT, "PMPI_Comm_size"), &library);
    setenv("LIBRARY", library.dli_fname, 1);
    setenv("NAME", name, 1);
    FILE *found = popen("nm -D \"$LIBRARY\" | grep \" $NAME$\"", "r");
    if (fscanf(found, "%lx", &offset) != 1) abort();
    pclose(found);
    return (char *)library.dli_fbase + offset;
}

#define UNSEEN(function) ((__typeof__(&function))original(#function))

int main(int argc, char **argv) {
    const char *scene = argv[1];
    int word = 0, size;
    MPI_Comm comm = MPI_COMM_WORLD, first;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(comm, &size);
    int rank = world_rank();
    if (strcmp(scene, "send") == 0) {
        if (rank == 1) UNSEEN(PMPI_Send)(&word, 1, MPI_INT, 0, 0, comm);
        else MPI_Recv(&word, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
    } else if (strcmp(scene, "dup") == 0) {
        // Rank 1 takes the duplicate for the first child of the world, and rank 0 for the second.
        (rank == 1 ? UNSEEN(PMPI_Comm_split) : MPI_Comm_split)(MPI_COMM_WORLD, MPI_UNDEFINED, 0, &first);
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    } else if (strcmp(scene, "split") == 0) {
        // In the second, ranks 1 and 3 have changed places, which a sample of the members does not show.
        (rank == 1 ? UNSEEN(PMPI_Comm_split) : MPI_Comm_split)(MPI_COMM_WORLD, 0, rank, &first);
        MPI_Comm_split(MPI_COMM_WORLD, 0, rank == 1 || rank == 3 ? 4 - rank : rank, &comm);
        if (rank != 1) comm = MPI_COMM_WORLD;
    } else if (strcmp(scene, "cancel") == 0) {
        MPI_Request requests[2];
        if (rank == 1) MPI_Ssend(&word, 1, MPI_INT, 0, 0, comm);
        for (int at = 0; at < 2 && rank == 0; at++) MPI_Irecv(&word, 1, MPI_INT, 1, 0, comm, &requests[at]);
        MPI_Barrier(comm);
        if (rank == 0) MPI_Cancel(&requests[0]);
        if (rank == 0) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Recv(&word, 1, MPI_INT, (rank + 1) % size, 1, comm, MPI_STATUS_IGNORE);
}
