/* For comparing, within one process, calls through the shim with calls straight to the library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void *as_linked(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

/* The shim rewrites the library's symbols in memory, so their own addresses are read from its file. */
static void *as_built(const char *name)
{
    Dl_info library;
    dladdr(as_linked("PMPI_Comm_rank"), &library);
    int file = open(library.dli_fname, O_RDONLY);
    char *image = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    Elf64_Shdr *sections = (void *)(image + ((Elf64_Ehdr *)image)->e_shoff), *table = sections;
    while (table->sh_type != SHT_DYNSYM)
        table++;
    Elf64_Sym *symbol = (void *)(image + table->sh_offset);
    while (strcmp(image + sections[table->sh_link].sh_offset + symbol->st_name, name))
        symbol++;
    return (char *)library.dli_fbase + symbol->st_value;
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}
