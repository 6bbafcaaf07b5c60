// Rank 1 receives 200 MiB in the way that the argument names, and the library's copy never ends. That stands for a
// slow copy between pages that are in memory, which shows no work either.
#include "steps.h"
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PIECES = 200, WORDS = 1 << 17, ALL_WORDS = PIECES * WORDS };

static void hold(int signal) {
    (void)!write(1, "copying\n", 8);
    for (;;) pause();
}

int main(int argc, char **argv) {
    const char *way = argv[1];
    setenv("OMPI_MCA_osc", "pt2pt", 1); // With it, an origin completes before its target.
    MPI_Init(&argc, &argv);
    int rank = world_rank(), zeros[2] = {0}, sent[2] = {0, rank == 0 ? ALL_WORDS : 0}, received[2] = {rank * PIECES, 0};
    double *from = calloc(ALL_WORDS, sizeof *from);
    size_t extent = 2 * sizeof *from * ALL_WORDS;
    void *into = mmap(NULL, extent, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // Its gaps keep the kernel from doing the copy.
    MPI_Datatype piece;
    MPI_Type_vector(WORDS, 1, 2, MPI_DOUBLE, &piece);
    MPI_Type_commit(&piece);
    signal(SIGSEGV, hold);
    mprotect(into, extent, PROT_NONE);

    if (strcmp(way, "alltoallv") == 0) {
        MPI_Alltoallv(from, sent, zeros, MPI_DOUBLE, into, received, zeros, piece, MPI_COMM_WORLD);
    } else if (strcmp(way, "epoch") == 0) {
        MPI_Group all, other;
        MPI_Win window;
        MPI_Comm_group(MPI_COMM_WORLD, &all);
        MPI_Group_excl(all, 1, &rank, &other);
        MPI_Win_create(into, extent, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        if (rank == 0) {
            MPI_Win_start(other, 0, window);
            MPI_Accumulate(from, ALL_WORDS, MPI_DOUBLE, 1, 0, PIECES, piece, MPI_SUM, window);
            MPI_Win_complete(window);
        } else {
            MPI_Win_post(other, 0, window);
            MPI_Win_wait(window);
        }
    } else {
#if MPI_VERSION >= 4
        MPI_Request request;
        if (rank == 0) MPI_Psend_init(from, PIECES, WORDS, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        else MPI_Precv_init(into, PIECES, 1, piece, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        if (rank == 0) MPI_Pready_range(0, PIECES - 1, request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
#endif
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
