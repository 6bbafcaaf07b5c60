// What all statements share: the dice, the communicators, the unfinished requests and the place where a rank is held.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 32, MOST_TEAMS = 6, MOST_PENDING = 4096, LARGE = 40000 };

// Every rank knows every team, also those that it is not in.
typedef struct {
    MPI_Comm comm;
    int size;
    int members[MOST_RANKS];
    // Of an intercommunicator, where the second side starts among the members. Otherwise 0.
    int border;
} Team;

static int me, world_size, has_threads;
static Team teams[MOST_TEAMS];
static int team_count;
static const int data[LARGE];

// All ranks throw the same dice equally often, so a throw must never depend on the rank.
static uint64_t dice;

static int below(int limit) {
    dice = dice * 6364136223846793005u + 1442695040888963407u;
    return (dice >> 33) % limit;
}

static int fresh_tag(void) {
    static int next;
    return 100 + next++ % 30000;
}

// This rank's place among the members, or -1.
static int seat(const Team *team) {
    for (int at = 0; at < team->size; at++)
        if (team->members[at] == me) return at;
    return -1;
}

// The number by which the other members address the one at a seat.
static int address(const Team *team, int at) { return at >= team->border ? at - team->border : at; }

static Team *any_team(void) { return &teams[below(team_count)]; }

static Team *any_intra_team(void) {
    Team *team = any_team();
    return team->border ? &teams[0] : team;
}

static int program, held_rank;
static atomic_int steps_until_held;

static void hold(void) {
    char go[32];
    snprintf(go, sizeof go, "go.%d", program);
    printf("program %d holds rank %d\n", program, me);
    fflush(stdout);
    while (access(go, F_OK)) usleep(5000);
}

// A place where this rank may be held back.
static void step(void) {
    if (me == held_rank && atomic_fetch_sub(&steps_until_held, 1) == 1) hold();
}

static MPI_Request pending[MOST_PENDING];
static void *owned[MOST_PENDING];
static int pending_count;

enum { WAITALL = 5 };

// Completes them in one of six ways, and frees those that are persistent.
static void complete(MPI_Request *requests, int count, int way) {
    static _Thread_local int indices[MOST_PENDING];
    int done = 0, index = 0;
    step();
    switch (way) {
    case 0:
        for (int at = count; at--;) MPI_Wait(&requests[at], MPI_STATUS_IGNORE), step();
        break;
    case 1:
        while (index != MPI_UNDEFINED) MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
        break;
    case 2:
        while (done != MPI_UNDEFINED) MPI_Waitsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
        break;
    case 3:
#if defined MPICH_NUMVERSION && MPICH_NUMVERSION < 40100000 // Its MPI_Testall aborts on some mixes of requests.
        while (done != MPI_UNDEFINED) MPI_Testsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
#else
        while (!done) MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
#endif
        break;
    default:
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
    for (int at = 0; at < count; at++)
        if (requests[at] != MPI_REQUEST_NULL) MPI_Request_free(&requests[at]);
}

static void drain(int way) {
    complete(pending, pending_count, way);
    while (pending_count) free(owned[--pending_count]);
}

// Room for a request that is completed by a later statement, which then frees `buffer`.
static MPI_Request *later(void *buffer) {
    if (pending_count == MOST_PENDING) abort();
    owned[pending_count] = buffer;
    return &pending[pending_count++];
}

static int *room(int count) { return calloc(count, sizeof(int)); }
