/* For the programs of tests/check. Each is wrong, unless it is given an argument. */
#include <assert.h>
#include <mpi.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, wrong;
static int a[4096], b[4096];
static MPI_Request request, other;

static void body(void);

static inline void finish(void) { MPI_Wait(&request, IGNORE); }

int main(int argc, char **argv)
{
    wrong = argc == 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    body();
    MPI_Finalize();
    return 0;
}
