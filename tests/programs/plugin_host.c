/* Runs the plugin that its argument names. Without -DSTARTS_MPI, only the plugin knows of MPI. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
#ifdef STARTS_MPI
    MPI_Init(&argc, &argv);
#endif
    void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin)
        return puts(dlerror());
    ((void (*)(void))dlsym(plugin, "plugin"))();
}
