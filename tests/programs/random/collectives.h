// Statements that all members of a team take part in: collectives, windows and files.

static void collective(void) {
    const Team *team = any_team();
    int way = below(team->border ? 3 : 13), root = below(team->size), count = below(4) ? 1 : LARGE / MOST_RANKS * 8;
    if (seat(team) < 0) return;
    int *in = room(2 * count * team->size), *out = in + count * team->size;
    MPI_Comm comm = team->comm;
    step();
    switch (way) {
    case 0: MPI_Barrier(comm); break;
    case 1: MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm); break;
    case 2: MPI_Ibarrier(comm, later(in)); return;
    case 3: MPI_Bcast(in, count, MPI_INT, root, comm); break;
    case 4: MPI_Reduce(out, in, count, MPI_INT, MPI_MAX, root, comm); break;
    case 5: MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, root, comm); break;
    case 6: MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, root, comm); break;
    case 7: MPI_Scan(out, in, count, MPI_INT, MPI_SUM, comm); break;
    case 8: MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm); break;
    case 9: MPI_Bcast(in, 0, MPI_INT, root, comm); break;
    case 10: MPI_Ibcast(in, count, MPI_INT, root, comm, later(in)); return;
    case 11: MPI_Igather(out, count, MPI_INT, in, count, MPI_INT, root, comm, later(in)); return;
    default: MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, comm, later(in)); return;
    }
    free(in);
}

static MPI_Group neighbor(const Team *team, int at) {
    MPI_Group all, one;
    MPI_Comm_group(team->comm, &all);
    MPI_Group_incl(all, 1, &at, &one);
    MPI_Group_free(&all);
    return one;
}

static void epoch(const Team *team, MPI_Win window, int way, int target) {
    int own = seat(team), next = (own + 1) % team->size;
    step();
    if (way == 0) {
        MPI_Win_fence(0, window);
        MPI_Put(data, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        step();
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    } else if (way == 1 || way == 2) {
        MPI_Win_lock(way == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, window);
        MPI_Accumulate(data, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_flush(target, window);
        step();
        MPI_Win_unlock(target, window);
    } else if (way == 3) {
        MPI_Win_lock_all(0, window);
        MPI_Accumulate(data, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, window);
        step();
        MPI_Win_unlock_all(window);
    } else {
        MPI_Group origin = neighbor(team, (own + team->size - 1) % team->size), targets = neighbor(team, next);
        MPI_Win_post(origin, 0, window);
        step();
        MPI_Win_start(targets, 0, window);
        MPI_Put(data, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        step();
        MPI_Win_complete(window);
        step();
        MPI_Win_wait(window);
        MPI_Group_free(&origin);
        MPI_Group_free(&targets);
    }
}

static void window(void) {
    const Team *team = any_intra_team();
    int way = below(5), target = below(team->size), epochs = 1 + below(2), *base;
    MPI_Win window;
    if (seat(team) < 0) return;
    step();
    MPI_Win_allocate(16, sizeof(int), MPI_INFO_NULL, team->comm, &base, &window);
    while (epochs--) epoch(team, window, way, target);
    step();
    MPI_Win_free(&window);
}

static void file(void) {
    const Team *team = any_intra_team();
    int own = seat(team), is_collective = below(2);
    char name[32];
    MPI_File file;
    snprintf(name, sizeof name, "file.%d", fresh_tag());
    if (own < 0) return;
    step();
    if (MPI_File_open(team->comm, name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file)) abort();
    step();
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    step();
    (is_collective ? MPI_File_write_at_all : MPI_File_write_at)(file, own, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    step();
    MPI_File_close(&file);
}
