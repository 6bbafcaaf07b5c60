/* One rank repeats its sends and receives, while what their handles stand for changes. It then hangs. */
#include "steps.h"

static int data[64], taken[64];
static char room[4096];

static void exchange(MPI_Comm comm, MPI_Datatype type, int sends, int receives)
{
    for (int i = 0; i < sends; i++)
        MPI_Bsend(data, 1, type, 0, 1, comm);
    for (int i = 0; i < receives; i++)
        MPI_Recv(taken, 1, type, 0, 1, comm, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Comm comm, first_comm;
    MPI_Datatype type, first_type;
    MPI_Init(&argc, &argv);
    MPI_Buffer_attach(room, sizeof room);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    exchange(first_comm = comm, MPI_INT, 3, 3);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "second");
    exchange(comm, MPI_INT, 3, 2);

    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_commit(&type);
    exchange(MPI_COMM_SELF, first_type = type, 3, 3);
    MPI_Type_free(&type);
    MPI_Type_contiguous(5, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_set_name(type, "five");
    exchange(MPI_COMM_SELF, type, 3, 2);

    /* Of these, the first sends nothing, the third takes nothing, and the fourth takes its message all the same. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    exchange(MPI_COMM_WORLD, MPI_INT, 3, 3);
    int failures = MPI_Bsend(data, -1, MPI_INT, 0, 1, MPI_COMM_WORLD) != MPI_SUCCESS;
    for (int count = 2; count <= 3; count++)
        MPI_Bsend(data, count, MPI_INT, 0, 1, MPI_COMM_WORLD);
    failures += MPI_Recv(taken, -1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    MPI_Recv(taken, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("failures %d, reused %d\n", failures, (comm == first_comm) + (type == first_type));
    fflush(stdout);

    for (int count = 1;; count++) {
        if (count < 4)
            MPI_Bsend(data, count, MPI_INT, 0, 7, MPI_COMM_WORLD);
        MPI_Recv(taken, count, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // hangs
    }
}
