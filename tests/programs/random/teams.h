// Statements that make and free communicators.

// The seats in `parent` of two or more of its members. Often all but one, so that large groups are nearly equal.
static int choose(const Team *parent, int seats[]) {
    int way = below(3), left_out = parent->size - 1 - below(2), size = 0;
    for (int at = 0; at < parent->size; at++) {
        int is_taken = way == 0 ? below(2) : way == 1 ? at != left_out : 1;
        if (is_taken || parent->size - at <= 2 - size) seats[size++] = at;
    }
    return size;
}

static Team part(const Team *parent, const int seats[], int size) {
    Team team = {MPI_COMM_NULL, size, {0}, 0};
    for (int at = 0; at < size; at++) team.members[at] = parent->members[seats[at]];
    return team;
}

static Team copy(const Team *parent) {
    Team team = *parent;
    MPI_Request request;
    int way = below(3);
    if (seat(parent) < 0) return team;
    if (way == 0) MPI_Comm_dup(parent->comm, &team.comm);
    if (way == 1) MPI_Comm_dup_with_info(parent->comm, MPI_INFO_NULL, &team.comm);
    if (way == 2) MPI_Comm_idup(parent->comm, &team.comm, &request), complete(&request, 1, 0);
    return team;
}

static Team subset(const Team *parent) {
    int seats[MOST_RANKS], size = choose(parent, seats), way = below(5), tag = below(2) ? 0 : fresh_tag();
    Team team = part(parent, seats, size);
    int is_in = seat(&team) >= 0;
    if (seat(parent) < 0) return team;
    MPI_Group all, group;
    MPI_Comm_group(parent->comm, &all);
    MPI_Group_incl(all, size, seats, &group);
    MPI_Group_free(&all);
    if (way == 0) MPI_Comm_split(parent->comm, is_in, 0, &team.comm);
    if (way == 1) MPI_Comm_split_type(parent->comm, is_in ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &team.comm);
    if (way == 2) MPI_Comm_create(parent->comm, group, &team.comm);
#if MPI_VERSION >= 4
    if (way == 4 && is_in) MPI_Comm_create_from_group(group, "team", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &team.comm);
#endif
    if (way >= 3 && is_in && team.comm == MPI_COMM_NULL) MPI_Comm_create_group(parent->comm, group, tag, &team.comm);
    if (!is_in && team.comm != MPI_COMM_NULL) MPI_Comm_free(&team.comm);
    MPI_Group_free(&group);
    return team;
}

static Team ring(const Team *parent) {
    Team team = *parent;
    int way = below(5), own = seat(parent), size = parent->size, yes = 1, one = 1, in[2];
    int next = (own + 1) % size, previous = (own + size - 1) % size, ends[MOST_RANKS], edges[2 * MOST_RANKS];
    MPI_Comm plain, grid;
    if (own < 0) return team;
    // Open MPI 5 mixes up the topology of a parent with that of its child.
    MPI_Comm_split(parent->comm, 0, 0, &plain);
    if (way == 0) {
        MPI_Cart_create(plain, 1, &size, &yes, 0, &team.comm);
    } else if (way == 1) {
        MPI_Cart_create(plain, 2, (int[]){size, 1}, (int[]){0, 0}, 0, &grid);
        MPI_Cart_sub(grid, (int[]){1, 0}, &team.comm);
        MPI_Comm_free(&grid);
    } else if (way == 2) {
        // A line.
        for (int at = 0, end = 0; at < size; ends[at++] = end) {
            if (at > 0) edges[end++] = at - 1;
            if (at < size - 1) edges[end++] = at + 1;
        }
        MPI_Graph_create(plain, size, ends, edges, 0, &team.comm);
    } else if (way == 3) {
        MPI_Dist_graph_create(plain, 1, &own, &one, &next, &one, MPI_INFO_NULL, 0, &team.comm);
    } else {
        MPI_Dist_graph_create_adjacent(plain, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &team.comm);
    }
    MPI_Comm_free(&plain);
    step();
    MPI_Neighbor_allgather(data, 1, MPI_INT, in, 1, MPI_INT, team.comm);
    return team;
}

#ifdef OPEN_MPI
static void connect_by_port(const Team *parent, int is_second, MPI_Comm half, MPI_Comm *made) {
    char port[MPI_MAX_PORT_NAME];
    if (seat(parent) == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, parent->comm);
    step();
    (is_second ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, made);
    if (seat(parent) == 0) MPI_Close_port(port);
}
#elif MPI_VERSION >= 4
static MPI_Group group_of(const Team *team, int first, int end) {
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, end - first, team->members + first, &group);
    MPI_Group_free(&world);
    return group;
}
#endif

static Team bridge(const Team *parent) {
    Team team = *parent;
    int way = below(4), tag = fresh_tag(), is_merged = below(2), own = seat(parent);
    team.border = 1 + below(parent->size - 1);
    int is_second = own >= team.border, is_leader = own == 0 || own == team.border;
    if (own >= 0) {
        MPI_Comm half, inter = MPI_COMM_NULL;
        MPI_Comm_split(parent->comm, is_second, 0, &half);
        step();
#ifdef OPEN_MPI
        if (way == 0) connect_by_port(parent, is_second, half, &inter);
#elif MPI_VERSION >= 4
        MPI_Group sides[] = {group_of(&team, 0, team.border), group_of(&team, team.border, team.size)};
        if (way == 0)
            MPI_Intercomm_create_from_groups(sides[is_second], 0, sides[!is_second], 0, "bridge", MPI_INFO_NULL,
                                             MPI_ERRORS_ARE_FATAL, &inter);
        MPI_Group_free(&sides[0]);
        MPI_Group_free(&sides[1]);
#endif
        // The tag counts only at the leaders.
        if (inter == MPI_COMM_NULL)
            MPI_Intercomm_create(half, 0, parent->comm, is_second ? 0 : team.border, is_leader ? tag : own, &inter);
        MPI_Comm_free(&half);
        team.comm = inter;
        step();
        if (is_merged) MPI_Intercomm_merge(inter, is_second, &team.comm), MPI_Comm_disconnect(&inter);
    }
    if (is_merged) team.border = 0;
    return team;
}

// So many freed objects that a rank forgets the communicators that it has freed.
static void churn(void) {
    for (int length = 1; length < 700; length++) {
        MPI_Datatype type;
        MPI_Type_vector(length, 1, 2, MPI_INT, &type);
        MPI_Type_free(&type);
    }
}

static void free_team(void) {
    if (team_count == 1) return;
    Team *team = &teams[1 + below(team_count - 1)];
    int forgets = below(2), way = below(6);
    if (seat(team) >= 0) {
        // Libraries mishandle a communicator that is freed under a nonblocking collective.
        drain(way);
        MPI_Comm_free(&team->comm);
        if (forgets) churn();
    }
    *team = teams[--team_count];
}

static void make_team(void) {
    if (team_count == MOST_TEAMS) free_team();
    int way = below(6);
    const Team *parent = way == 0 ? any_team() : any_intra_team();
    step();
    teams[team_count] = way == 0 ? copy(parent) : way == 1 ? ring(parent) : way == 2 ? bridge(parent) : subset(parent);
    team_count++;
}
