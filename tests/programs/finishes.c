/* A healthy job that pauses once, and reports whatever a daemon's start could have disturbed.
 * Its argument is rank 0's exit status. */
#include "steps.h"
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static volatile sig_atomic_t noticed;

static void on_child(int signal) { noticed += signal == SIGCHLD; }
static void on_fork(void) { noticed++; }

int main(int argc, char **argv)
{
    signal(SIGCHLD, on_child);
    pthread_atfork(on_fork, NULL, NULL);
    MPI_Init(&argc, &argv);
    int rank = world_rank(), sum = 0, children = noticed + (waitpid(-1, NULL, WNOHANG | __WALL) != -1);
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    if (rank == 0) {
        puts("started");
        await_go();
    }
    MPI_Barrier(reversed);
    for (int round = 0; round < 10; round++) {
        int mine = 100 * rank, all;
        MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, reversed);
        sum += all;
    }
    int own_children = children;
    MPI_Allreduce(&own_children, &children, 1, MPI_INT, MPI_SUM, reversed);
    if (rank == 0)
        printf("sum %d, %d children\n", sum, children);
    fflush(stdout);
    MPI_Comm_free(&reversed);
    MPI_Finalize();
    return rank == 0 ? atoi(argv[1]) : 0;
}
