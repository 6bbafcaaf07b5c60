/* Each rank says what it finds. The others then wait for rank 0, which waits until the file PROGRAM.go is not empty. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* NFS may remember for a minute that a file is missing, but it looks again at one that is opened. */
static int is_empty(const char *path)
{
    FILE *file = fopen(path, "r");
    int first = file ? getc(file) : 0;
    if (file)
        fclose(file);
    return first == EOF;
}

int main(int argc, char **argv)
{
    char host[256] = "", line[4096];
    const char *directory = getenv("MPITASK_DIR");
    FILE *maps = fopen("/proc/self/maps", "r");
    char obstacle[32] = "none";
    struct rlimit files;
    int size, rank, has_shim = 0;

    alarm(180);
    while (maps && fgets(line, sizeof line, maps)) {
        has_shim |= strstr(line, "/libmpitask-") != NULL;
        if (strstr(line, "/memfd:mpitask."))
            sscanf(strstr(line, "/memfd:"), "/memfd:%31s", obstacle);
    }
    gethostname(host, sizeof host - 1);
    getrlimit(RLIMIT_FSIZE, &files);
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("mpitask-doctor ready %s %d %d %s %llu %s\n", host, size, has_shim, obstacle,
           (unsigned long long)files.rlim_cur, directory ? directory : "");
    fflush(stdout);
    snprintf(line, sizeof line, "%s.go", argv[0]);
    while (rank == 0 && is_empty(line))
        usleep(20000);
    MPI_Barrier(MPI_COMM_WORLD);
    /* MPICH 4.0 may otherwise hang in MPI_Finalize across hosts. */
    usleep(200000);
    return MPI_Finalize();
}
