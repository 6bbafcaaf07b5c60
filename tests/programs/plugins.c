/* Runs each plugin that its arguments name, in a scope of its own. It knows nothing of MPI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifndef FLAGS
#define FLAGS RTLD_LOCAL
#endif

int main(int argc, char **argv)
{
    for (int at = 1; at < argc; at++) {
        /* After a minus, it is only tried, and unloaded again. */
        int is_tried = argv[at][0] == '-';
        void *plugin = dlopen(argv[at] + is_tried, RTLD_NOW | FLAGS);
        if (!plugin)
            return puts(dlerror());
        if (is_tried)
            dlclose(plugin);
        else
            ((void (*)(void))dlsym(plugin, "plugin"))();
    }
    puts("done");
    fflush(stdout);
    getchar();
}
