/* Runs and unloads each plugin that its arguments name, so that the next takes its address. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int at = 1; at < argc; at++) {
        void *plugin = dlopen(argv[at], RTLD_NOW), *start = dlsym(plugin, "plugin");
        printf("plugin %d on page %lx\n", at, (unsigned long)start >> 12);
        fflush(stdout);
        ((void (*)(void))start)();
        dlclose(plugin);
    }
}
