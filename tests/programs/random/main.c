// Runs random correct programs, and last one with a fault that hangs: `random FIRST_SEED PROGRAMS [threads]`.
//
// All ranks go through one sequence of statements, and each does its own part, so no statement waits for a later one.
// In each correct program one rank is held back at a random step, until the file `go.SEED` exists.
// With the variable ONLY_CORRECT, the faulty program is left out.
#include "state.h"

#include "collectives.h"
#include "messages.h"
#include "teams.h"

enum { STATEMENTS = 24 };

#ifndef OPEN_MPI
// MPICH polls UCX without ever yielding, so with more ranks than CPUs each message would take a time slice.
unsigned ucp_worker_progress(void *worker) {
    static unsigned (*_Atomic progress)(void *);
    if (!progress) progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = progress(worker);
    if (!events) sched_yield();
    return events;
}
#endif

static void drain_some(void) {
    int way = below(6), ranks = below(1 << 30);
    if (ranks >> me % 30 & 1) drain(way);
}

static void statement(void) {
    static void (*const kinds[])(void) = {
        message,    message,    message,   message,         message,         message,   cancel_and_post_again,
        collective, collective, burst,     from_any_source, persistent_ring, shift,     in_threads,
        make_team,  make_team,  make_team, free_team,       window,          file,      drain_some,
        collective, drain_some,
    };
    kinds[below(sizeof kinds / sizeof *kinds)]();
}

// One rank makes a call that nobody answers.
static void fault(void) {
    Link link = any_link();
    const Team *team = any_team();
    int way = below(6), culprit = below(team->size), receive = below(RECEIVES);
    MPI_Comm copy;
    link.tag = fresh_tag();
    if (way <= 2 && link.is_receiver) {
        if (way == 0) link.from = MPI_ANY_SOURCE;
        receive_by(link, receive);
    }
    // On a copy, where no wildcard can take it.
    if (way > 2 && seat(team) >= 0) {
        MPI_Comm_dup(team->comm, &copy);
        int is_culprit = seat(team) == culprit, peer = team->border ? 0 : (culprit + 1) % team->size;
        if (way == 3 && is_culprit) MPI_Ssend(data, 1, MPI_INT, peer, 0, copy);
        if (way == 4 && !is_culprit) MPI_Barrier(copy);
        if (way == 5 && is_culprit) MPI_Ibarrier(copy, later(NULL));
    }
}

// A rank is late just where a wrong record shows: the others have got as far as they can, some of them in one wait for
// all that they have begun, or in a collective that others have left and forgotten.
static void finale(void) {
    if (below(2)) make_team();
    Team *team = &teams[team_count - 1];
    int late = team->members[below(team->size)], way = below(3), tag = fresh_tag();
    if (way == 0) {
        for (int left = 3; left--;) below(2) ? cancel_and_post_again() : message();
        if (me == late) hold();
        for (int rank = 0; rank < world_size; rank++) {
            if (!below(2) || rank == late) continue;
            int *buffer = me == rank ? room(1) : NULL;
            if (buffer) MPI_Irecv(buffer, 1, MPI_INT, late, tag, MPI_COMM_WORLD, later(buffer));
            if (me == late) MPI_Send(data, 1, MPI_INT, rank, tag, MPI_COMM_WORLD);
        }
        drain(WAITALL);
        return;
    }
    int root = below(team->size), gathered[MOST_RANKS];
    drain(WAITALL);
    if (me == late) hold();
    if (seat(team) >= 0 && (way == 1 || team->border)) MPI_Barrier(team->comm);
    else if (seat(team) >= 0) MPI_Gather(data, 1, MPI_INT, gathered, 1, MPI_INT, root, team->comm);
    if (team_count == 1) return;
    if (seat(team) >= 0) MPI_Comm_free(&team->comm), churn();
    team_count--;
}

static void run(int seed, int is_faulty) {
    program = seed;
    dice = seed * 0x9e3779b97f4a7c15u;
    int has_finale = !is_faulty && below(2), faulty = is_faulty ? below(STATEMENTS) : -1;
    held_rank = is_faulty || has_finale ? -1 : below(world_size);
    steps_until_held = 1 + below(STATEMENTS);
    for (int at = 0; at < STATEMENTS; at++) at == faulty ? fault() : statement();
    if (has_finale) finale();
    drain(below(6));
    if (me == held_rank && steps_until_held > 0) hold();
    held_rank = -1;
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int first = atoi(argv[1]), last = first + atoi(argv[2]), provided, buffered = 64 << 20;
    MPI_Init_thread(&argc, &argv, argc > 3 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    has_threads = argc > 3 && provided == MPI_THREAD_MULTIPLE;
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    MPI_Buffer_attach(malloc(buffered), buffered);
    teams[team_count++] = (Team){MPI_COMM_WORLD, world_size, {0}, 0};
    for (int rank = 0; rank < world_size; rank++) teams[0].members[rank] = rank;
    for (int seed = first; seed < last; seed++) run(seed, 0);
    if (getenv("ONLY_CORRECT")) return MPI_Finalize();
    if (me == 0) printf("program %d is faulty\n", last), fflush(stdout);
    run(last, 1);
    puts("the fault did not hang");
    MPI_Abort(MPI_COMM_WORLD, 1);
}
