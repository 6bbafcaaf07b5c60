/* What the shim adds to a call: on two ranks, or with the argument `threads` on four threads of one.
 *
 * A bare ping-pong varies severalfold between launches, so everything is compared within one process.
 * Short batches go in turn through the shim, through the library's own addresses, and through those
 * again as a control. Each line is one round: the workload, and nanoseconds per step bare, with the shim,
 * and for the control.
 *
 * With the argument `count`, each workload passes once through `counted`, for callgrind, and each line is a
 * workload and its number of steps.
 */
#include "paired.h"

#include <pthread.h>

enum { ROUNDS = 600, WARM_UP = 30, BATCH = 400, SHORT_BATCH = 20, WINDOW = 50, THREADS = 4 };

struct route {
    __typeof__(MPI_Iprobe) *iprobe;
    __typeof__(MPI_Testany) *testany;
    __typeof__(MPI_Send) *send;
    __typeof__(MPI_Recv) *recv;
    __typeof__(MPI_Isend) *isend;
    __typeof__(MPI_Irecv) *irecv;
    __typeof__(MPI_Waitall) *waitall;
    __typeof__(MPI_Allreduce) *allreduce;
    __typeof__(MPI_Comm_dup) *dup;
    __typeof__(MPI_Comm_free) *free;
};

static int rank;
static MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;

static struct route route_through(void *find(const char *))
{
    return (struct route){find("MPI_Iprobe"), find("MPI_Testany"), find("MPI_Send"), find("MPI_Recv"), find("MPI_Isend"),
                          find("MPI_Irecv"), find("MPI_Waitall"), find("MPI_Allreduce"), find("MPI_Comm_dup"),
                          find("MPI_Comm_free")};
}

/* A poll that fails. */
static void iprobe(const struct route *route)
{
    int found;
    for (int i = 0; i < BATCH; i++)
        route->iprobe(1 - rank, 9, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static MPI_Request pending;

/* Likewise, of a receive from any source. */
static void testany(const struct route *route)
{
    int index, found;
    for (int i = 0; i < BATCH; i++)
        route->testany(1, &pending, &index, &found, MPI_STATUS_IGNORE);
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

static void allreduce(const struct route *route)
{
    double own = 1, sum;
    for (int i = 0; i < BATCH; i++)
        route->allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Eight bytes, one way, in windows that are acknowledged. A step is one message. */
static void stream(const struct route *route)
{
    static double data[WINDOW];
    MPI_Request requests[WINDOW];
    for (int window = 0; window < BATCH / WINDOW; window++) {
        for (int i = 0; i < WINDOW; i++) {
            if (rank == 0)
                route->isend(&data[i], 1, MPI_DOUBLE, 1, 3, MPI_COMM_WORLD, &requests[i]);
            else
                route->irecv(&data[i], 1, MPI_DOUBLE, 0, 3, MPI_COMM_WORLD, &requests[i]);
        }
        route->waitall(WINDOW, requests, no_statuses);
        if (rank == 0)
            route->recv(data, 0, MPI_DOUBLE, 1, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            route->send(data, 0, MPI_DOUBLE, 0, 4, MPI_COMM_WORLD);
    }
}

static void communicator(const struct route *route)
{
    MPI_Comm copy;
    for (int i = 0; i < SHORT_BATCH; i++) {
        route->dup(MPI_COMM_WORLD, &copy);
        route->free(&copy);
    }
}

static MPI_Comm own_comms[THREADS];
static pthread_barrier_t gate;
static const struct route *shared_route;

/* Each thread has an exchange with itself, on a communicator of its own. */
static void exchange_alone(MPI_Comm comm)
{
    double in, out = 0;
    MPI_Request requests[2];
    pthread_barrier_wait(&gate);
    for (int i = 0; i < BATCH; i++) {
        shared_route->irecv(&in, 1, MPI_DOUBLE, 0, 5, comm, &requests[0]);
        shared_route->isend(&out, 1, MPI_DOUBLE, 0, 5, comm, &requests[1]);
        shared_route->waitall(2, requests, no_statuses);
    }
    pthread_barrier_wait(&gate);
}

static void *helper(void *comm)
{
    for (int batch = 0; batch < 3 * (WARM_UP + ROUNDS); batch++)
        exchange_alone(*(MPI_Comm *)comm);
    return NULL;
}

static void threads(const struct route *route)
{
    shared_route = route;
    exchange_alone(own_comms[0]);
}

static int steps_of(void (*workload)(const struct route *))
{
    return workload == communicator ? SHORT_BATCH : BATCH;
}

__attribute__((noipa)) void counted(void (*workload)(const struct route *), const struct route *route)
{
    workload(route);
    __asm__ volatile(""); /* No tail call. */
}

static void count(const char *name, void (*workload)(const struct route *), const struct route routes[3])
{
    workload(&routes[1]);
    counted(workload, &routes[1]);
    if (rank == 0)
        printf("%s %d\n", name, steps_of(workload));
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
            time[which] = (nanoseconds() - start) / steps_of(workload);
        }
    }
    for (int round = 0; round < ROUNDS && rank == 0; round++)
        printf("%s %.2f %.2f %.2f\n", name, times[round][0], times[round][1], times[round][2]);
}

static void measure_threads(const struct route routes[3])
{
    pthread_t helpers[THREADS];
    pthread_barrier_init(&gate, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &own_comms[i]);
    for (int i = 1; i < THREADS; i++)
        pthread_create(&helpers[i], NULL, helper, &own_comms[i]);
    measure("threads", threads, routes);
    for (int i = 1; i < THREADS; i++)
        pthread_join(helpers[i], NULL);
}

int main(int argc, char **argv)
{
    int provided, has_threads = argc > 1 && !strcmp(argv[1], "threads");
    __typeof__(measure) *run = argc > 1 && !strcmp(argv[1], "count") ? count : measure;

    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct route bare = route_through(as_built);
    struct route routes[3] = {bare, route_through(as_linked), bare};
    if (routes[1].send == bare.send) {
        fputs("the shim is not loaded; start this with mpitask run\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (has_threads) {
        measure_threads(routes);
        return MPI_Finalize();
    }
    run("iprobe", iprobe, routes);
    MPI_Irecv(NULL, 0, MPI_DOUBLE, MPI_ANY_SOURCE, 8, MPI_COMM_WORLD, &pending);
    run("testany", testany, routes);
    MPI_Cancel(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    run("ping-pong", ping_pong, routes);
    run("exchange", exchange, routes);
    run("allreduce", allreduce, routes);
    run("stream", stream, routes);
    run("communicator", communicator, routes);
    return MPI_Finalize();
}
