/* Not linked with MPI, it would use one if it were there. The arguments are names to look up. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int MPI_Init(), PMPI_Send();

int main(int argc, char **argv)
{
    printf("weak %d %d\n", !!MPI_Init, !!PMPI_Send);
    for (int at = 1; at < argc; at++)
        if (dlsym(RTLD_DEFAULT, argv[at]) || !dlerror())
            printf("has %s\n", argv[at]);
}
