// Error handlers that never return: the argument is `throw` or `longjmp`. One rank, which waits for a
// "go" after its errors and then hangs. With a second argument, its failing receive is not the first with that tag.
#include "steps.h"
#include <csetjmp>
#include <cstring>

static bool throws;
static std::jmp_buf escape;
static int escapes, data[4];

static void leave(MPI_Comm *, int *code, ...)
{
    if (throws)
        throw *code;
    std::longjmp(escape, 1);
}

template <typename Call> static void attempt(Call call)
{
    try {
        if (setjmp(escape) == 0)
            call();
        else
            escapes++;
    } catch (int) {
        escapes++;
    }
}

// Deeper in the stack than the call that was left, so that it could pass for a nested one.
static void hang(int depth)
{
    volatile char ballast[512] = {0};
    if (depth > 0)
        hang(depth - 1 + ballast[0]);
    else
        MPI_Recv(data, 3, MPI_INT, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // hangs
}

int main(int argc, char **argv)
{
    static MPI_Request sent, truncated;
    MPI_Errhandler handler;
    throws = std::strcmp(argv[1], "throw") == 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(leave, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);

    attempt([] { MPI_Send(data, 1, MPI_INT, 99, 1, MPI_COMM_WORLD); });
    attempt([] { MPI_Iprobe(99, 1, MPI_COMM_WORLD, data, MPI_STATUS_IGNORE); });
    attempt([] { MPI_Type_contiguous(-1, MPI_INT, nullptr); });
    attempt([] { MPI_Waitall(-1, &truncated, MPI_STATUSES_IGNORE); });
    if (argc > 2)
        MPI_Sendrecv(data, 1, MPI_INT, 0, 2, data + 1, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    // This receive takes nothing, so the message stays.
    MPI_Isend(data, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, &sent);
    attempt([] { MPI_Recv(data, -1, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE); });
    printf("escapes %d\n", escapes);
    await_go();
    hang(4);
}
