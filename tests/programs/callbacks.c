/* Attribute deletion callbacks that call MPI, as PETSc's and HDF5's do. Compile with -O2.
 * Rank 0 hangs in the scene that the argument names, and rank 1 sleeps. */
#include "steps.h"
#include <string.h>

static int data;

static int receive(MPI_Comm comm, int key, void *value, void *state)
{
    MPI_Recv(&data, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* in a callback */
    return MPI_SUCCESS;
}

/* A tail call: its return address is the library's. */
static int barrier(MPI_Comm comm, int key, void *value, void *state) { return MPI_Barrier(MPI_COMM_WORLD); }

/* It goes on in the call that ran it, without MPI's help. */
static int send_and_sleep(MPI_Comm comm, int key, void *value, void *state)
{
    MPI_Send(&data, 1, MPI_INT, 1, 2, MPI_COMM_WORLD);
    sleep_for_good();
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *scene = argv[1];
    int key;
    MPI_Init(&argc, &argv);
    if (world_rank() == 1)
        sleep_for_good();
    MPI_Comm_delete_attr_function *callback = strstr(scene, "tail") ? barrier : receive;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, strcmp(scene, "returns") ? callback : send_and_sleep, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    /* Unlike MPI_Finalize, the shim does not wrap this. */
    if (strstr(scene, "delete"))
        MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Finalize();
}
