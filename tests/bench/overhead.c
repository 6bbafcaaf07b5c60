/* What the shim adds to a call, on two ranks.
 *
 * A bare ping-pong varies severalfold between launches, so everything is compared within one process.
 * Short batches go in turn through the shim, through the library's own addresses, and through those
 * again as a control. Each line is one round: the workload, and nanoseconds per step bare, with the shim,
 * and for the control.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { ROUNDS = 600, WARM_UP = 30, BATCH = 400 };

struct route {
    __typeof__(MPI_Iprobe) *iprobe;
    __typeof__(MPI_Send) *send;
    __typeof__(MPI_Recv) *recv;
    __typeof__(MPI_Isend) *isend;
    __typeof__(MPI_Irecv) *irecv;
    __typeof__(MPI_Waitall) *waitall;
};

static int rank;
static MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;

static struct route route_through(void *scope)
{
    return (struct route){dlsym(scope, "MPI_Iprobe"), dlsym(scope, "MPI_Send"), dlsym(scope, "MPI_Recv"),
                          dlsym(scope, "MPI_Isend"), dlsym(scope, "MPI_Irecv"), dlsym(scope, "MPI_Waitall")};
}

/* A poll that fails. */
static void iprobe(const struct route *route)
{
    int found;
    for (int i = 0; i < BATCH; i++)
        route->iprobe(1 - rank, 9, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

/* Eight bytes, one way. */
static void ping_pong(const struct route *route)
{
    double ball = 0;
    for (int i = 0; i < BATCH; i++) {
        if (i % 2 == rank)
            route->send(&ball, 1, MPI_DOUBLE, 1 - rank, 1, MPI_COMM_WORLD);
        else
            route->recv(&ball, 1, MPI_DOUBLE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Eight bytes, both ways at once. */
static void exchange(const struct route *route)
{
    double in, out = 0;
    MPI_Request requests[2];
    for (int i = 0; i < BATCH; i++) {
        route->irecv(&in, 1, MPI_DOUBLE, 1 - rank, 2, MPI_COMM_WORLD, &requests[0]);
        route->isend(&out, 1, MPI_DOUBLE, 1 - rank, 2, MPI_COMM_WORLD, &requests[1]);
        route->waitall(2, requests, no_statuses);
    }
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void measure(const char *name, void (*workload)(const struct route *), const struct route routes[3])
{
    static double times[ROUNDS][3];
    for (int round = -WARM_UP; round < ROUNDS; round++) {
        double *time = times[round < 0 ? 0 : round];
        for (int turn = 0; turn < 3; turn++) {
            int which = (round + WARM_UP + turn) % 3;
            MPI_Barrier(MPI_COMM_WORLD);
            double start = nanoseconds();
            workload(&routes[which]);
            time[which] = (nanoseconds() - start) / BATCH;
        }
    }
    for (int round = 0; round < ROUNDS && rank == 0; round++)
        printf("%s %.2f %.2f %.2f\n", name, times[round][0], times[round][1], times[round][2]);
}

int main(int argc, char **argv)
{
    Dl_info library;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library);
    struct route bare = route_through(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD));
    struct route routes[3] = {bare, route_through(RTLD_DEFAULT), bare};
    if (routes[1].send == bare.send) {
        fputs("the shim is not loaded; start this with mpitask run\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    measure("iprobe", iprobe, routes);
    measure("ping-pong", ping_pong, routes);
    measure("exchange", exchange, routes);
    return MPI_Finalize();
}
