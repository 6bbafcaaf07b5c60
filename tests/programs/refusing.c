/* A library to preload. Writes to /proc/self/mem fail, as on newer kernels; with -DNO_MPROTECT, so does making the
 * pages of a file writable. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset)
{
    char link[64], path[64] = "";
    sprintf(link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length > 4 && !strcmp(path + length - 4, "/mem"))
        return errno = EIO, -1;
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}

#ifdef NO_MPROTECT
int mprotect(void *start, size_t length, int protection)
{
    Dl_info module;
    if (protection & PROT_WRITE && dladdr(start, &module))
        return errno = EACCES, -1;
    return syscall(SYS_mprotect, start, length, protection);
}
#endif
