/* Things that programs do and a preloaded library can trip over. The argument names a scene. */
#include "steps.h"
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static int data[8];

static void hang(void) { MPI_Recv(data, 1, MPI_INT, 0, 9, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* hangs */ }

/* The library makes collective calls of its own in here, which rank 1 never joins. */
static void open_file(void)
{
    MPI_File file;
    if (world_rank() == 1)
        sleep_for_good();
    MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
}

/* The library goes on with this write inside MPI_Wait, by calls of its own. */
static void write_file(void)
{
    MPI_File file;
    MPI_Request write;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, info, &file);
#ifdef OPEN_MPI /* Its copy of ROMIO crashes on the collective. */
    MPI_File_iwrite_at(file, world_rank() * sizeof data, data, 8, MPI_INT, &write);
#else
    MPI_File_iwrite_at_all(file, world_rank() * sizeof data, data, 8, MPI_INT, &write);
#endif
    MPI_Wait(&write, MPI_STATUS_IGNORE);
    MPI_File_write_shared(file, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    hang();
}

/* The child's calls need no other process. */
static void fork_child(void)
{
    int status;
    if (fork() == 0) {
        MPI_Datatype type;
        MPI_Send(data, 1, MPI_INT, MPI_PROC_NULL, 1, MPI_COMM_WORLD);
        _exit(MPI_Type_contiguous(2, MPI_INT, &type) == MPI_SUCCESS ? 42 : 1);
    }
    wait(&status);
    printf("child %d\n", WEXITSTATUS(status));
    sleep_for_good();
}

static void overflow(void)
{
    volatile int *cells = malloc(sizeof *cells);
    MPI_Barrier(MPI_COMM_WORLD);
    await_go();
    cells[1] = 1;
}

/* The shim needs ever more room for the statuses that this ignores. */
static void wildcards(void)
{
    static MPI_Request requests[1000];
    for (int count = 10; count <= 1000; count *= 10) {
        for (int at = 0; at < count; at++) {
            MPI_Irecv(data, 0, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_SELF, &requests[at]);
            MPI_Send(data, 0, MPI_INT, 0, 1, MPI_COMM_SELF);
        }
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
}

#define SHOW(call)                                                                                                     \
    do {                                                                                                               \
        int class;                                                                                                     \
        MPI_Error_class(call, &class);                                                                                 \
        printf("%s %d %s\n", class == MPI_SUCCESS ? "accepted" : "refused", class, #call);                             \
    } while (0)

static void invalid(void)
{
    MPI_Comm world = MPI_COMM_WORLD, comm = MPI_COMM_NULL, made;
    MPI_Datatype type = MPI_DATATYPE_NULL, predefined = MPI_INT;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win window = MPI_WIN_NULL;
    MPI_File file = MPI_FILE_NULL;
    MPI_Status status;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

    SHOW(MPI_Send(data, 1, MPI_INT, 0, 1, comm));
    SHOW(MPI_Send(data, 1, MPI_INT, 0, 1, (MPI_Comm)0));
    SHOW(MPI_Send(data, 1, type, 0, 1, world));
    SHOW(MPI_Send(data, 1, (MPI_Datatype)0, 0, 1, world));
    SHOW(MPI_Isend(data, 1, MPI_INT, 0, -7, world, &request));
    SHOW(MPI_Irecv(data, 1, MPI_INT, 99, 1, world, &request));
    SHOW(MPI_Recv(data, -1, MPI_INT, 0, 2, world, &status));
    SHOW(MPI_Recv(data, 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE));
    SHOW(MPI_Sendrecv(data, 1, MPI_INT, 0, 1, data + 1, 1, type, 0, 2, world, &status));
    SHOW(MPI_Iprobe(99, 1, world, data, &status));
    SHOW(MPI_Mprobe(99, 1, world, (MPI_Message *)data, &status));
    SHOW(MPI_Wait(NULL, &status));
    SHOW(MPI_Waitall(-1, &request, &status));
    SHOW(MPI_Start(&request));
    SHOW(MPI_Cancel(&request));
    SHOW(MPI_Request_free(&request));
    SHOW(MPI_Barrier(comm));
    SHOW(MPI_Bcast(data, 1, MPI_INT, 99, world));
    SHOW(MPI_Allreduce(data, data + 1, 1, MPI_INT, MPI_OP_NULL, world));
    SHOW(MPI_Gatherv(data, 1, MPI_INT, data, NULL, NULL, MPI_INT, 0, comm));
    SHOW(MPI_Comm_dup(comm, &made));
    SHOW(MPI_Comm_split(comm, 0, 0, &made));
    SHOW(MPI_Comm_create_group(comm, MPI_GROUP_NULL, 0, &made));
    SHOW(MPI_Cart_sub(world, data, &made));
    SHOW(MPI_Comm_set_name(comm, "none"));
    SHOW(MPI_Comm_free(&comm));
    SHOW(MPI_Type_contiguous(2, type, &type));
    SHOW(MPI_Type_create_struct(-1, NULL, NULL, NULL, &type));
    SHOW(MPI_Type_free(&type));
    SHOW(MPI_Type_free(&predefined));
    SHOW(MPI_Win_fence(0, window));
    SHOW(MPI_Win_post(MPI_GROUP_NULL, 0, window));
    SHOW(MPI_Put(data, 1, MPI_INT, 0, 0, 1, MPI_INT, window));
    SHOW(MPI_File_open(world, "no/such/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
#ifndef MPI_ABI /* MPICH's library for the standard ABI crashes on it. */
    SHOW(MPI_File_write(MPI_FILE_NULL, data, 1, MPI_INT, &status));
#endif

    MPI_Isend(data, 1, MPI_INT, 0, 2, world, &request);
    puts("done");
    await_go();
    MPI_Recv(data + 1, 1, MPI_INT, 0, 2, world, &status);
    MPI_Wait(&request, &status);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"open_file", open_file}, {"write_file", write_file}, {"fork", fork_child},
        {"overflow", overflow},   {"invalid", invalid},       {"wildcards", wildcards},
    };
    MPI_Init(&argc, &argv);
    for (size_t at = 0; at < sizeof scenes / sizeof *scenes; at++)
        if (strcmp(argv[1], scenes[at].name) == 0)
            scenes[at].play();
    return MPI_Finalize();
}
