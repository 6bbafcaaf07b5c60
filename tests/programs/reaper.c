/* Reaps orphans, pauses once, and waits for all of its children. With an argument it has one before MPI_Init. */
#include "steps.h"
#include <sys/prctl.h>
#include <sys/wait.h>

/* Leaves a child, and an orphan that comes back. */
static void start_two(void)
{
    if (fork() == 0)
        fork(), _exit(0);
}

int main(int argc, char **argv)
{
    int reaped = 0;

    if (getpid() != 1)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (argc > 1)
        start_two();
    MPI_Init(&argc, &argv);
    puts("started");
    await_go();
    start_two();
    while (wait(NULL) > 0)
        reaped++;
    printf("reaped %d\n", reaped);
    MPI_Finalize();
}
