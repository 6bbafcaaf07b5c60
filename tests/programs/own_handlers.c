/* Prints what it finds and gets of its signal handlers, which must be the same with the shim and without. */
#define _GNU_SOURCE
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile char *page;
static struct sigaction before_term;

static void on_fault(int number, siginfo_t *info, void *context)
{
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

/* As a library does that passes signals on. */
static void on_term(int number)
{
    if (before_term.sa_handler != SIG_DFL && before_term.sa_handler != SIG_IGN)
        before_term.sa_handler(number);
}

static void finalize(void) { MPI_Finalize(); }

int main(int argc, char **argv)
{
    struct sigaction found, ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    int status;

    atexit(finalize);
    MPI_Init(&argc, &argv);
    for (int number = 1; number < 32; number++)
        printf("%d", sigaction(number, NULL, &found) == 0 && found.sa_handler == SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    printf("\ndefault again: %d\n", signal(SIGFPE, SIG_DFL) == SIG_DFL);

    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &ours, &found);
    *page = 42;
    sigaction(SIGSEGV, &found, NULL);
    printf("recovered: %d\n", *page);

    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_term}, &before_term);
    raise(SIGTERM);
    puts("survived SIGTERM");
    fflush(stdout);

    if (fork() == 0)
        _exit(raise(SIGFPE));
    wait(&status);
    printf("child: signal %d\n", WTERMSIG(status));
    return 0;
}
