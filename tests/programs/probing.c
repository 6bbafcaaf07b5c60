/* Asks which of the newer functions exist, by weak symbol and by name.
 * It has no mpi.h, whose declarations would differ between libraries. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *, char ***), MPI_Finalize(void);
__attribute__((weak)) int MPI_Allreduce_c(), MPI_Session_init(), MPI_Buffer_flush(), MPI_Type_struct();

/* The arguments are names to look up. */
static void report(int count, char **names)
{
    printf("weak %d %d %d %d\n", !!MPI_Allreduce_c, !!MPI_Session_init, !!MPI_Buffer_flush, !!MPI_Type_struct);
    printf("same %d\n", (void *)MPI_Allreduce_c == dlsym(RTLD_DEFAULT, "MPI_Allreduce_c"));
    for (int at = 1; at < count; at++)
        if (!dlsym(RTLD_DEFAULT, names[at]))
            printf("lacks %s\n", names[at]);
}

int main(int argc, char **argv)
{
    report(argc, argv);
    MPI_Init(&argc, &argv);
    report(argc, argv);
    return MPI_Finalize();
}
