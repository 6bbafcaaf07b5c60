/* Rank 1 receives with one datatype after another, chosen and then random, with the step as the tag.
 * First it prints the library's own account: size, lower bound, extent, and where each packed byte lies. */
#include "steps.h"
#include <stdlib.h>

enum { CHOSEN = 8, RANDOM = 80, SPACE = 1 << 22, MIDDLE = SPACE / 2, LARGEST = 3000 };

static MPI_Datatype chosen(int step)
{
    static MPI_Datatype pair;
    MPI_Datatype made, part;
    int count;
    MPI_Aint none;

    switch (step) {
    case 0:
        MPI_Type_create_indexed_block(3, 2, (int[]){0, 5, 3}, MPI_INT, &made);
        return made;
    case 1:
        MPI_Type_vector(100, 2, 5, MPI_DOUBLE, &part);
        MPI_Type_create_resized(part, -8, 64, &made);
        return made;
    case 2:
        MPI_Type_create_subarray(3, (int[]){10, 10, 6}, (int[]){4, 5, 2}, (int[]){5, 1, 0}, MPI_ORDER_C, MPI_INT, &made);
        return made;
    case 3: {
        int kinds[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, lengths[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
        MPI_Type_create_darray(4, 1, 2, (int[]){4, 7}, kinds, lengths, (int[]){2, 2}, MPI_ORDER_C, MPI_CHAR, &made);
        return made;
    }
    case 4:
        MPI_Type_create_hvector(2, 1, 6, MPI_SHORT, &part);
        MPI_Type_contiguous(2, part, &pair);
        MPI_Type_free(&part);
        for (int other = 1; other < 5000; other++) {
            MPI_Type_vector(other, 1, 2, MPI_INT, &part);
            MPI_Type_free(&part);
        }
        return pair;
    case 5:
        MPI_Type_get_contents(pair, 1, 0, 1, &count, &none, &made);
        MPI_Type_get_contents(pair, 1, 0, 1, &count, &none, &part);
        MPI_Type_free(&part);
        MPI_Type_free(&pair);
        return made;
    case 6: {
        MPI_Datatype members[] = {MPI_LONG_LONG_INT, MPI_UNSIGNED_LONG_LONG, MPI_WCHAR};
        MPI_Type_create_struct(3, (int[]){1, 1, 2}, (MPI_Aint[]){0, 8, 16}, members, &made);
        return made;
    }
    default:
        MPI_Type_create_hindexed_block(0, 1, &none, MPI_INT, &made);
        return made;
    }
}

static int between(int low, int high) { return low + rand() % (high - low + 1); }

static MPI_Datatype random_type(int depth)
{
    MPI_Datatype basic[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE}, made, members[5];
    if (depth == 0)
        return basic[rand() % 4];

    MPI_Datatype old = random_type(between(0, depth - 1));
    int count = between(1, 5), dimensions = between(1, 3), order = rand() % 2 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int lengths[5], offsets[5], sizes[5], parts[5], starts[5], kinds[5], blocks[5], grid[5], processes = 1;
    MPI_Aint bytes[5], bound, extent;
    MPI_Type_get_extent(old, &bound, &extent);
    for (int i = 0; i < 5; i++) {
        lengths[i] = between(1, 3);
        offsets[i] = 4 * i + between(0, 1);
        bytes[i] = (4 * extent + 32) * i + 8 * between(0, 1);
        members[i] = rand() % 2 ? old : basic[rand() % 4];
        sizes[i] = between(3, 7);
        parts[i] = between(1, 3);
        starts[i] = between(0, sizes[i] - parts[i]);
        kinds[i] = (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE}[rand() % 3];
        blocks[i] = kinds[i] == MPI_DISTRIBUTE_CYCLIC && rand() % 2 ? 2 : MPI_DISTRIBUTE_DFLT_DARG;
        grid[i] = kinds[i] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 2);
        processes *= i < dimensions ? grid[i] : 1;
    }
    /* Libraries differ on arrays of a type whose lower bound is not 0. */
    switch (rand() % (bound == 0 ? 13 : 10)) {
    case 0: MPI_Type_dup(old, &made); break;
    case 1: MPI_Type_contiguous(count, old, &made); break;
    case 2: MPI_Type_vector(count, lengths[0], rand() % 2 ? 4 : -3, old, &made); break;
    case 3: MPI_Type_create_hvector(count, lengths[0], 3 * extent + 8, old, &made); break;
    case 4: MPI_Type_indexed(count, lengths, offsets, old, &made); break;
    case 5: MPI_Type_create_hindexed(count, lengths, bytes, old, &made); break;
    case 6: MPI_Type_create_indexed_block(count, lengths[0], offsets, old, &made); break;
    case 7: MPI_Type_create_hindexed_block(count, lengths[0], bytes, old, &made); break;
    case 8: MPI_Type_create_struct(count, lengths, bytes, members, &made); break;
    case 9: MPI_Type_create_resized(old, bound, extent + 8, &made); break;
    case 10: MPI_Type_create_subarray(dimensions, sizes, parts, starts, order, old, &made); break;
    default: MPI_Type_create_darray(processes, rand() % processes, dimensions, sizes, kinds, blocks, grid, order, old, &made);
    }
    return made;
}

static int fits(MPI_Datatype type)
{
    int size;
    MPI_Aint bound, extent;
    MPI_Type_size(type, &size);
    MPI_Type_get_true_extent(type, &bound, &extent);
    return size <= LARGEST && labs(bound) + extent < MIDDLE;
}

/* Plane n holds byte n of each place's own offset, so packing all three spells the offsets out. */
static unsigned char planes[3][SPACE];

static void print_truth(int step, MPI_Datatype type)
{
    static unsigned char packed[3][LARGEST];
    int size;
    MPI_Aint bound, extent;

    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &bound, &extent);
    for (int plane = 0; plane < 3; plane++)
        MPI_Pack(planes[plane] + MIDDLE, 1, type, packed[plane], LARGEST, &(int){0}, MPI_COMM_SELF);
    printf("type %d: %d %ld %ld", step, size, (long)bound, (long)extent);
    for (int i = 0; i < size; i++)
        printf(" %d", (packed[0][i] | packed[1][i] << 8 | packed[2][i] << 16) - MIDDLE);
    puts("");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int place = 0; place < 3 * SPACE; place++)
        planes[place / SPACE][place % SPACE] = place % SPACE >> 8 * (place / SPACE);
    if (world_rank() == 1)
        printf("datatypes %d\n", CHOSEN + RANDOM);
    for (int step = 0; step < CHOSEN + RANDOM; step++) {
        if (world_rank() == 0) {
            await_go();
            MPI_Send(NULL, 0, MPI_BYTE, 1, step, MPI_COMM_WORLD);
            continue;
        }
        MPI_Datatype type;
        do
            type = step < CHOSEN ? chosen(step) : random_type(3);
        while (step >= CHOSEN && !fits(type));
        MPI_Type_commit(&type);
        print_truth(step, type);
        MPI_Recv(planes[0] + MIDDLE, 1, type, 0, step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
