/* Rank 0 overwrites parts of its own region between exchanges, as a wild pointer might, and all then wait. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

/* Changes about one word in `rarity` of the pages that are in use. The first word would mark the whole as foreign. */
static void scribble(int rarity) {
    char line[512];
    unsigned long start = 0, end = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:mpitask-")) sscanf(line, "%lx-%lx", &start, &end);
    fclose(maps);
    unsigned char *resident = malloc((end - start) / PAGE);
    if (!start || mincore((void *)start, end - start, resident)) exit(1);
    for (unsigned long at = start + 8; at < end; at += 8) {
        if (!(resident[(at - start) / PAGE] & 1))
            at = (at | (PAGE - 1)) - 7;
        else if (random() % rarity == 0)
            *(unsigned long *)at = (unsigned long)random() << random() % 40 >> random() % 32;
    }
    free(resident);
}

int main(int argc, char **argv) {
    int rank, in, sum = 0;
    MPI_Comm copy;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    srandom(atoi(argv[1]));
    for (int round = 0; round < 600; round++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, round, copy, &requests[0]);
        MPI_Isend(&round, 1, MPI_INT, 1 - rank, round, copy, &requests[1]);
        if (rank == 0 && round % 200 == 0) scribble(atoi(argv[1]));
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &in, 1, MPI_INT, MPI_SUM, copy);
        MPI_Comm_free(&copy);
        sum += in;
    }
    if (rank == 0) {
        printf("sum %d\n", sum);
        fflush(stdout);
        getchar();
        MPI_Send(&sum, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    } else {
        MPI_Recv(&sum, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
