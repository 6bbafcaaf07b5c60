/* Starts the program at the path in its first argument, in each way that libc has, and prints the ways that fail. It first
 * removes the file in its second argument, if there is one. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* More than fit in registers. */
#define WORDS name, "1", "2", "3", "4", "5", "6", "7", "8", NULL

#define IN_CHILD(call)                     \
    if (fork() == 0)                       \
        _exit(call);                       \
    if (wait(&status) < 0 || status)       \
        puts("failed: " #call), fflush(stdout);

static int finish(int error)
{
    int status;
    return error || wait(&status) < 0 || status;
}

int main(int argc, char **argv)
{
    char *path = argv[1], *name = basename(strdup(path)), *words[] = {WORDS}, line[4096];
    int status;
    pid_t child;

    if (argc > 2 && unlink(argv[2]))
        return 1;
    snprintf(line, sizeof line, "/nowhere:%s", dirname(strdup(path)));
    setenv("PATH", line, 1);
    snprintf(line, sizeof line, "%s 1 2 3 4 5 6 7 8", name);
    IN_CHILD(execve(path, words, environ))
    IN_CHILD(execv(path, words))
    IN_CHILD(execvp(name, words))
    IN_CHILD(execvpe(name, words, environ))
    IN_CHILD(fexecve(open(path, O_RDONLY), words, environ))
    IN_CHILD(execl(path, WORDS))
    IN_CHILD(execlp(name, WORDS))
    IN_CHILD(execle(path, WORDS, environ))
    IN_CHILD(finish(posix_spawn(&child, path, NULL, NULL, words, environ)))
    IN_CHILD(finish(posix_spawnp(&child, name, NULL, NULL, words, environ)))
    IN_CHILD(system(line) != 0)
    IN_CHILD(pclose(popen(line, "w")) != 0)
    IN_CHILD(execl("/nowhere", WORDS) != -1 || errno != ENOENT)
    IN_CHILD(posix_spawn(&child, "/nowhere", NULL, NULL, words, environ) != ENOENT)
}
