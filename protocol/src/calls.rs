//! The table of MPI calls in `calls.txt`, as Rust.

/// What a call does, which decides how the shim records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Init,
    Finalize,
    Abort,
    SessionInit,
    SessionFinalize,
    /// Changes nothing that a rank keeps, apart from the request that it may make.
    Plain,
    Send,
    Recv,
    Sendrecv,
    Probe,
    Mrecv,
    PartitionedSend,
    PartitionedRecv,
    Wait,
    Test,
    /// Asks about requests without completing them.
    Peek,
    Start,
    Cancel,
    RequestFree,
    Collective(Flow),
    NewComm(Making),
    NewWindow,
    NewFile,
    NewType(Combiner),
    /// Only hands the library functions of the program's.
    Callbacks,
    TypeContents,
    FileView,
    Rename,
    Free,
    Rma,
    Epoch(EpochStep),
}

/// Whose data a member needs before it can leave a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    All,
    FromRoot,
    ToRoot,
    /// That of the lower ranks.
    Prefix,
    Neighbors,
    /// It depends on arguments that are not recorded, or on the library.
    Varied,
}

/// How a constructor derives the new communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Making {
    Dup,
    /// Called by all members of the parent.
    Subset,
    Cartesian,
    Graph,
    DistGraph,
    /// Called only by the members of the result.
    FromGroup,
    /// `MPI_Intercomm_create`.
    Bridge,
    Spawn,
    Connect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    Resized,
    F90Real,
    F90Complex,
    F90Integer,
}

/// A synchronization call of one-sided communication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochStep {
    Fence,
    Post,
    Start,
    Complete,
    Wait,
    Lock,
    Unlock,
    Flush,
}

/// What a parameter means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Comm,
    Win,
    File,
    Type,
    /// The `*At` roles point to the handle that the call frees.
    CommAt,
    WinAt,
    FileAt,
    TypeAt,
    SessionAt,
    /// Likewise for a group or an operation.
    Freed,
    /// Where the call stores the handle that it makes.
    New,
    Peer,
    Root,
    Tag,
    Count,
    /// One count per member; the caller's own is shown.
    Counts,
    /// A count that holds for each member, or each neighbor.
    Share,
    /// One count per member or neighbor, and the datatypes that go with them.
    Shares,
    Types,
    /// The `Send*` roles are the sending side of a collective that has `Shares`.
    SendBuffer,
    SendCount,
    SendCounts,
    SendType,
    SendTypes,
    /// The `Root*` roles are the side of a collective that only its root gives.
    RootCount,
    RootCounts,
    RootType,
    /// The `*2` roles are the send half of a Sendrecv, or the target side of a one-sided call.
    Peer2,
    Tag2,
    Count2,
    Type2,
    Op,
    Partitions,
    /// Where the call stores the request that it makes.
    Request,
    /// An array of `Length` requests, or of one.
    Requests,
    /// A request passed by value.
    Polled,
    Length,
    Flag,
    Index,
    Outcount,
    Indices,
    Status,
    Statuses,
    Message,
    Name,
    /// The tag that tells concurrent communicator constructors apart.
    Key,
    Color,
    Leader,
    PeerComm,
    Group,
    Lock,
    /// Functions of the program's that the library will call.
    Callback,
    Callback2,
    Callback3,
    /// This one stays last: [`ROLES`] counts by it.
    Assert,
}

const ROLES: usize = Role::Assert as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    Standard,
    Buffered,
    Synchronous,
    Ready,
}

/// One row of the table.
#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    /// Equal for the collectives that members may mix: a large-count twin, or an explicit file offset.
    pub family: u64,
    pub kind: Kind,
    pub arity: usize,
    /// Each is one more than the position, or 0. The table counts in each rank's memory.
    positions: [u8; ROLES],
    /// Counts are `MPI_Count`, not `int`.
    pub wide: bool,
    /// Some supported MPI lacks the function.
    pub optional: bool,
    pub persistent: bool,
    /// The function is wrapped only under `mpitask check`.
    pub checked: bool,
    mode: SendMode,
    empties_buffer: bool,
    never_waits: bool,
}

const fn positions(mut roles: &[(Role, u8)]) -> [u8; ROLES] {
    let mut positions = [0; ROLES];
    while let [(role, position), rest @ ..] = roles {
        positions[*role as usize] = *position + 1;
        roles = rest;
    }
    positions
}

pub const CALLS: &[Spec] = &TABLE;

/// A constant would be copied into every unit of compilation, and each copy relocated whenever a process starts.
static TABLE: [Spec; include!(concat!(env!("OUT_DIR"), "/calls.rs")).len()] =
    include!(concat!(env!("OUT_DIR"), "/calls.rs"));

// `with_calls!(user)` hands the macro `user` a line for each function: its id, its two names, its path in the shim (`shared`,
// `inline` or `shortcut`), its kind, and a name for each parameter in parentheses.
include!(concat!(env!("OUT_DIR"), "/with_calls.rs"));

impl Spec {
    /// `None` unless the call is a send.
    pub fn send_mode(&self) -> Option<SendMode> {
        (self.kind == Kind::Send).then_some(self.mode)
    }

    /// Whether the call waits for the messages in the buffer of `MPI_Buffer_attach`.
    pub fn empties_buffer(&self) -> bool {
        self.empties_buffer
    }

    /// Whether the call is collective by the standard, though no library waits in it.
    pub fn frees_without_waiting(&self) -> bool {
        self.never_waits
    }

    /// Whether the call takes an array of requests, and succeeds only when all are complete.
    pub fn needs_all_requests(&self) -> bool {
        self.takes_requests() && self.has(Role::Length) && !self.has(Role::Index) && !self.has(Role::Outcount)
    }

    /// Whether the call opens, uses or closes a file.
    pub fn is_file_call(&self) -> bool {
        self.kind == Kind::NewFile || self.has(Role::File) || self.has(Role::FileAt)
    }

    /// Whether the call makes or starts a request.
    pub fn posts_request(&self) -> bool {
        self.has(Role::Request) || self.kind == Kind::Start
    }

    /// Whether the call's request keeps its number in its channel. A plain receive does not, which saves the shim a store.
    #[inline(always)]
    pub const fn numbers_its_request(&self) -> bool {
        self.persistent || !matches!(self.kind, Kind::Recv)
    }

    /// Whether the call works on a file, and needs no other rank for that.
    pub fn uses_file_alone(&self) -> bool {
        self.has(Role::File) && !self.is_collective()
    }

    /// Whether members give arrays of counts that need not be the same, as in the collectives that end in v or w.
    pub fn has_counts_per_member(&self) -> bool {
        self.has(Role::Shares) && !self.has(Role::Op)
    }

    /// Whether the call makes a communicator of a group, and only that group's members make the call.
    pub fn takes_group(&self) -> bool {
        self.kind == Kind::NewComm(Making::FromGroup) && self.has(Role::Group)
    }

    #[inline(always)]
    pub const fn position(&self, role: Role) -> Option<u8> {
        self.positions[role as usize].checked_sub(1)
    }

    #[inline(always)]
    pub const fn has(&self, role: Role) -> bool {
        self.position(role).is_some()
    }

    /// Whether the call returns at once and says if what it asked about has happened.
    #[inline(always)]
    pub const fn polls(&self) -> bool {
        self.has(Role::Flag) || matches!(self.kind, Kind::Test | Kind::Peek)
    }

    /// Whether the call waits or polls for requests.
    #[inline(always)]
    pub const fn takes_requests(&self) -> bool {
        matches!(self.kind, Kind::Wait | Kind::Test | Kind::Peek)
    }

    /// Whether it returns as soon as one of its requests is complete.
    #[inline(always)]
    pub const fn waits_for_any(&self) -> bool {
        matches!(self.kind, Kind::Wait) && (self.has(Role::Index) || self.has(Role::Indices))
    }

    /// Whether it is a collective whose counts are for each member.
    #[inline(always)]
    pub const fn has_shares(&self) -> bool {
        self.has(Role::Share) || self.has(Role::Shares)
    }

    /// Whether count times size must be the same on all members of an intracommunicator.
    #[inline(always)]
    pub const fn has_uniform_size(&self) -> bool {
        matches!(self.kind, Kind::Collective(Flow::All | Flow::FromRoot | Flow::ToRoot | Flow::Prefix))
    }

    /// Whether all members of its communicator, window or file must make the call.
    #[inline(always)]
    pub const fn is_collective(&self) -> bool {
        match self.kind {
            Kind::NewComm(making) => !matches!(making, Making::FromGroup),
            Kind::Free => !self.has(Role::TypeAt),
            Kind::Collective(_) | Kind::NewWindow | Kind::NewFile | Kind::Epoch(EpochStep::Fence) => true,
            _ => false,
        }
    }
}

/// An MPI function: its row number in binary encodings, its name in JSON.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function(u16);

impl Function {
    #[inline(always)]
    pub const fn from_id(id: u16) -> Option<Self> {
        if (id as usize) < CALLS.len() { Some(Self(id)) } else { None }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..CALLS.len() as u16).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|function| function.name() == name)
    }

    /// The function that `symbol` of an MPI library stands for: that of a Fortran binding, or the one that Open MPI's
    /// `MPI_Finalize` jumps to.
    pub fn of_library_symbol(symbol: &str) -> Option<Self> {
        let symbol = if symbol == "ompi_mpi_finalize" { "mpi_finalize" } else { symbol };
        let name = symbol.strip_prefix(['P', 'p']).unwrap_or(symbol).trim_end_matches('_').to_ascii_lowercase();
        let name = name.strip_prefix("mpi_").or_else(|| name.strip_prefix("ompi_")?.strip_suffix("_f"))?;
        let name = ["_f08ts", "_f08", "_f"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
        Self::all().find(|function| function.short_name().eq_ignore_ascii_case(name))
    }

    #[inline(always)]
    pub const fn id(self) -> u16 {
        self.0
    }

    #[inline(always)]
    pub const fn spec(self) -> &'static Spec {
        &CALLS[self.0 as usize]
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The function whose large-count twin this one is, or else this one.
    pub fn without_large_count(self) -> Self {
        self.name().strip_suffix("_c").and_then(Self::named).unwrap_or(self)
    }

    /// The name without `MPI_`.
    pub fn short_name(self) -> &'static str {
        &self.name()["MPI_".len()..]
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

crate::codec::by_name_or_id!(Function, u16, "MPI function");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_unique() {
        for (id, spec) in CALLS.iter().enumerate() {
            assert_eq!(Function::named(spec.name), Function::from_id(id as u16));
        }
    }

    #[test]
    fn a_large_count_twin_is_wide_and_optional() {
        let plain = Function::named("MPI_Send").unwrap().spec();
        let large = Function::named("MPI_Send_c").unwrap().spec();
        assert!(!plain.wide && !plain.optional);
        assert!(large.wide && large.optional);
        assert_eq!(large.position(Role::Tag), Some(4));
    }

    #[test]
    fn the_flags_agree_with_the_standards_names() {
        for spec in CALLS {
            let name = spec.name["MPI_".len()..].trim_end_matches("_c").trim_end_matches("_init").to_lowercase();
            let mode = match name.trim_start_matches('i') {
                "send" => Some(SendMode::Standard),
                "bsend" => Some(SendMode::Buffered),
                "ssend" => Some(SendMode::Synchronous),
                "rsend" => Some(SendMode::Ready),
                _ => None,
            };
            assert_eq!(spec.send_mode(), mode, "{name}");
            assert_eq!(spec.needs_all_requests(), spec.takes_requests() && name.ends_with("all"), "{name}");
            let is_varied = matches!(spec.kind, Kind::Collective(_)) && name.ends_with(['v', 'w']);
            assert_eq!(spec.has_counts_per_member(), is_varied && !name.starts_with("file_"), "{name}");
        }
    }

    #[test]
    fn json_carries_the_name_so_that_rows_may_move() {
        let function = Function::named("MPI_Ssend").unwrap();
        assert_eq!(serde_json::to_string(&function).unwrap(), "\"MPI_Ssend\"");
        assert_eq!(serde_json::from_str::<Function>("\"MPI_Ssend\"").unwrap(), function);
    }
}
