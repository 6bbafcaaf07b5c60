/* One rank makes seeded random calls to itself, by their `MPI_` names or by their `PMPI_` names, from the same sites.
 * Arguments: `MPI` or `PMPI`, the seed, and the number of rounds. It waits after each round, and hangs after the last.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "steps.h"

#define FUNCTIONS(X) \
    X(Send) X(Bsend) X(Ssend) X(Rsend) X(Isend) X(Ibsend) X(Issend) X(Irsend) X(Recv) X(Irecv) X(Iprobe) \
    X(Wait) X(Waitall) X(Test) X(Testall) X(Testany) X(Testsome)
#define DECLARE(name) static __typeof__(MPI_##name) *volatile name;
#define CHOOSE(name) name = is_profiled ? PMPI_##name : MPI_##name;
FUNCTIONS(DECLARE)

enum { MOST = 10, TAGS = 3, SCENES_PER_ROUND = 6, ROOM = 64 };

static MPI_Comm comms[2], aside;
static MPI_Datatype types[2];
static int data[ROOM], taken[MOST][ROOM];

static int below(int limit)
{
    return random() % limit;
}

struct route {
    MPI_Comm comm;
    MPI_Datatype type;
    int tag;
};

static struct route any_route(void)
{
    struct route route;
    route.comm = comms[below(2)];
    route.type = types[below(2)];
    route.tag = below(TAGS);
    return route;
}

static MPI_Status *any_statuses(void)
{
    static MPI_Status statuses[2 * MOST];
    return below(2) ? statuses : MPI_STATUSES_IGNORE;
}

static void post(struct route route, int *buffer, MPI_Request *request)
{
    int wildcard = below(6);
    Irecv(buffer, 4, route.type, wildcard == 0 ? MPI_ANY_SOURCE : 0, wildcard == 1 ? MPI_ANY_TAG : route.tag, route.comm,
          request);
}

/* The receive must have been posted. */
static void send_somehow(struct route route, int mode, MPI_Request *request)
{
    __typeof__(MPI_Send) *blocking[] = {Send, Bsend, Ssend, Rsend};
    __typeof__(MPI_Isend) *immediate[] = {Isend, Ibsend, Issend, Irsend};
    int count = below(4) ? 1 : 2;
    *request = MPI_REQUEST_NULL;
    if (mode < 4)
        blocking[mode](data, count, route.type, 0, route.tag, route.comm);
    else
        immediate[mode - 4](data, count, route.type, 0, route.tag, route.comm, request);
}

/* Says whether the request is complete. */
static int test_one(int method, MPI_Request *request)
{
    int done, index;
    switch (method) {
    case 0: Test(request, &done, any_statuses()); break;
    case 1: Testall(1, request, &done, any_statuses()); break;
    case 2: Testany(1, request, &index, &done, any_statuses()); break;
    default: Testsome(1, request, &done, &index, any_statuses());
    }
    return done != 0;
}

static void complete(int count, MPI_Request *requests)
{
    int method = below(8), done = 0;
    if (method < 3)
        Waitall(count, requests, any_statuses());
    while (method == 3 && !done)
        Testall(count, requests, &done, any_statuses());
    for (int i = 0; i < count && method > 3; i++) {
        if (method < 6)
            Wait(&requests[i], any_statuses());
        while (method >= 6 && !test_one(method - 6 + i % 3, &requests[i]))
            ;
    }
}

static void burst(void)
{
    struct route route = any_route();
    MPI_Request requests[2 * MOST];
    int count = 1 + below(MOST), mode = below(8);
    for (int i = 0; i < count; i++)
        post(route, taken[i], &requests[i]);
    for (int i = 0; i < count; i++)
        send_somehow(route, mode, &requests[count + i]);
    complete(2 * count, requests);
}

/* Tests from one site: of a request that stays pending, and of one that is complete, cancelled or persistent. */
static void tests(void)
{
    struct route route = any_route();
    MPI_Request pending, other, sent;
    int method = below(4), is_persistent = below(2);
    Irecv(taken[1], 1, MPI_INT, 0, TAGS, aside, &pending);
    if (is_persistent) {
        MPI_Recv_init(taken[0], 4, route.type, below(2) ? MPI_ANY_SOURCE : 0, route.tag, route.comm, &other);
        MPI_Start(&other);
    } else {
        post(route, taken[0], &other);
    }
    if (is_persistent || below(3))
        send_somehow(route, below(4), &sent);
    else
        MPI_Cancel(&other);
    do {
        for (int failures = below(4); failures > 0; failures--)
            test_one(method, &pending);
    } while (!test_one(method, &other));
    test_one(method, &pending);
    test_one(method, &other);
    test_one(method, &pending);
    MPI_Cancel(&pending);
    Wait(&pending, any_statuses());
    /* Some stay in the books, as inactive. */
    if (is_persistent && below(2))
        MPI_Request_free(&other);
}

static void *send_on(void *given)
{
    struct route *route = given;
    Bsend(data, 1, route->type, 0, route->tag, route->comm);
    return NULL;
}

/* Probes from one site, which fail until another thread has sent. */
static void probes(void)
{
    struct route route = any_route();
    int failures = 1 + below(8), found = 0;
    for (int turn = 0; !found; turn++) {
        int change = turn < failures - 1 ? below(6) : -1;
        if (turn == failures) {
            pthread_t sender;
            pthread_create(&sender, NULL, send_on, &route);
            pthread_join(sender, NULL);
        }
        Iprobe(change == 0 ? MPI_ANY_SOURCE : 0, change == 1 ? TAGS : route.tag, change == 2 ? comms[0] : route.comm,
               &found, any_statuses());
    }
    Iprobe(0, route.tag, route.comm, &found, any_statuses());
    Recv(taken[0], 4, route.type, 0, route.tag, route.comm, any_statuses());
}

/* Blocking receives, of which one is refused and one has too little room. */
static void receives(void)
{
    struct route route = any_route();
    const int rooms[] = {4, 4, -1, 1, 4};
    for (int i = 0; i < 5; i++) {
        Bsend(data, rooms[i] < 0 ? -1 : 2, route.type, 0, route.tag, route.comm);
        Recv(taken[0], rooms[i], route.type, 0, route.tag, route.comm, any_statuses());
    }
}

/* The new handles are likely to be the old ones. */
static void renew(void)
{
    MPI_Comm_free(&comms[1]);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Type_free(&types[1]);
    MPI_Type_contiguous(1 + below(8), MPI_INT, &types[1]);
    MPI_Type_commit(&types[1]);
}

/* Nobody receives these. */
static void leave_messages(void)
{
    MPI_Request request;
    int tag = below(TAGS);
    for (int count = 1 + below(3); count > 0; count--)
        Issend(data, 1 + below(2), MPI_INT, 0, tag, aside, &request);
}

int main(int argc, char **argv)
{
    static char buffer[1 << 16];
    void (*scenes[])(void) = {burst, burst, tests, tests, probes, receives, renew, leave_messages};
    int provided, is_profiled = !strcmp(argv[1], "PMPI"), rounds = atoi(argv[3]);
    MPI_Request never[3];
    FUNCTIONS(CHOOSE)
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    srandom(atoi(argv[2]));
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    comms[0] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Comm_dup(MPI_COMM_WORLD, &aside);
    types[0] = MPI_INT;
    MPI_Type_dup(MPI_INT, &types[1]);

    for (int round = 0; round < rounds; round++) {
        for (int scene = 0; scene < SCENES_PER_ROUND; scene++)
            scenes[below(sizeof scenes / sizeof *scenes)]();
        /* Whether a loop of polls still goes on is a matter of time, so end it. */
        MPI_Barrier(MPI_COMM_WORLD);
        printf("round %d.\n", round);
        await_go();
    }
    for (int i = 0; i < 3; i++)
        Irecv(taken[i], 1, MPI_INT, i ? 0 : MPI_ANY_SOURCE, TAGS + i, aside, &never[i]);
    puts("hangs");
    fflush(stdout);
    Waitall(3, never, any_statuses());
}
