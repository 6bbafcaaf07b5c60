/* Not linked with MPI, it finds the shim's wrappers and calls them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int at = 1; at < argc; at++) {
        int (*wrapper)() = dlsym(RTLD_DEFAULT, argv[at]);
        puts(!wrapper ? "absent" : wrapper(0, 0, 0, 0, 0, 0) ? "fails" : "succeeds");
    }
}
