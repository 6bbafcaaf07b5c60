//! One job, put together from the snapshots of its nodes. That is one `MPI_COMM_WORLD`, unless [`crate::join_worlds`] has joined several.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, OnceLock, PoisonError};

use mpitask_protocol::communicator::{CommKind, Communicator, Members};
use mpitask_protocol::datatype::Datatype;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, CommRank, Gps, JobId, NodeId, WorldRank};
use mpitask_protocol::machine::Machine;
use mpitask_protocol::snapshot::{Liveness, Thread, World};
use rustc_hash::FxHashMap;

use crate::lists::look_up;
use crate::matching::{MatchTable, Matching};
use crate::numbering::Numbering;
use crate::process::{Located, RankRef};
use crate::rebuilt::Rebuilt;

/// No job or machine has more, but a damaged record may claim to.
const MOST_RANKS: usize = 1 << 24;
pub const MOST_CPUS: usize = 1 << 13;

/// The processes of one node, with the least and the greatest of each of their numbers.
pub struct NodeSpan {
    pub positions: Range<usize>,
    pub indices: RangeInclusive<u32>,
    pub pids: RangeInclusive<u32>,
    /// `None` if some process has no rank.
    pub ranks: Option<RangeInclusive<u32>>,
}

pub struct Job<'a> {
    pub id: JobId,
    /// In order of GPS.
    pub processes: Vec<Located<'a>>,
    /// For a spawned world, the job that its launcher started.
    pub ancestor: Option<JobId>,
    pub machines: BTreeMap<NodeId, &'a Machine>,
    /// In order. Empty unless worlds were joined.
    pub worlds: Vec<World>,
    /// When its last node was read, in seconds since 1970.
    pub taken: f64,
    /// Positions in `processes`, sorted by rank.
    by_rank: Vec<(WorldRank, u32)>,
    /// The members that were heard from, of each group that is too large for a rank to look up.
    rebuilt: FxHashMap<(CommId, u64), Rebuilt>,
    match_table: OnceLock<MatchTable>,
    node_spans: OnceLock<Vec<NodeSpan>>,
    /// The processes whose histories were wanted, and are cut short.
    missed_histories: Mutex<BTreeSet<Gps>>,
    comm_numbers: Numbering,
    type_numbers: Numbering,
}

impl<'a> Job<'a> {
    pub(crate) fn new(id: JobId, mut processes: Vec<Located<'a>>) -> Self {
        processes.sort_by_key(|located| located.gps());
        processes.iter_mut().enumerate().for_each(|(position, located)| located.position = position);
        let ranked = || processes.iter().filter_map(|located| Some((located.process.identity.rank?, located)));
        let mut rebuilt: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (rank, located) in ranked() {
            for comm in located.process.books.all_communicators().filter(|comm| comm.needs_rebuilding()) {
                rebuilt.entry((comm.id, comm.local.signature)).or_default().push((located.books().rank_in(comm), rank));
            }
        }
        let rebuilt = rebuilt.into_iter().map(|(id, members)| (id, Rebuilt::of(members))).collect();
        let books = || processes.iter().map(|located| &located.process.books);
        let is_numbered = |comm: &&Communicator| !matches!(comm.kind, CommKind::World | CommKind::OwnProcess);
        let comms = books().flat_map(|books| books.all_communicators()).filter(is_numbered);
        let datatypes = books().flat_map(|books| books.datatypes.values());
        let mut by_rank: Vec<_> = ranked().map(|(rank, located)| (rank, located.position as u32)).collect();
        by_rank.sort_unstable();
        Self {
            id,
            worlds: processes.iter().filter_map(|at| at.process.world).collect::<BTreeSet<_>>().into_iter().collect(),
            by_rank,
            match_table: OnceLock::new(),
            missed_histories: Mutex::default(),
            node_spans: OnceLock::new(),
            ancestor: None,
            taken: 0.0,
            machines: BTreeMap::new(),
            rebuilt,
            comm_numbers: Numbering::new(comms.map(|comm| comm.id.0)),
            type_numbers: Numbering::new(datatypes.map(|datatype| datatype.fingerprint)),
            processes,
        }
    }

    /// Sends matched with receives, which is worked out at the first call. Empty unless the snapshots have message counts.
    pub fn matching(&self) -> Matching<'_> {
        Matching::new(&self.processes, self.match_table.get_or_init(|| MatchTable::of(&self.processes)))
    }

    /// The threads of `at`, for any rule that reads more of a history than [`mpitask_protocol::fold::cut_histories`] leaves.
    pub(crate) fn histories<'t>(&self, at: Located<'t>) -> &'t [Thread] {
        if at.process.is_history_cut() {
            self.missed_histories.lock().unwrap_or_else(PoisonError::into_inner).insert(at.gps());
        }
        &at.books().threads
    }

    /// The processes whose whole histories would have been read so far. A diagnosis holds only once there are none.
    pub fn missed_histories(&self) -> BTreeSet<Gps> {
        self.missed_histories.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The size of the job's `MPI_COMM_WORLD`, if any process knows it.
    pub fn size(&self) -> Option<u32> {
        self.processes.iter().filter_map(|located| located.process.identity.world_size).max()
    }

    /// The ranks that no daemon has heard from.
    pub fn missing_ranks(&self) -> Vec<RangeInclusive<u32>> {
        let size = self.size().unwrap_or(0);
        let mut missing = Vec::new();
        let mut next = 0;
        for present in self.by_rank.iter().map(|(rank, _)| rank.0).filter(|rank| *rank < size).chain([size]) {
            if next < present {
                missing.push(next..=present - 1);
            }
            next = present.saturating_add(1);
        }
        missing
    }

    /// The ranks that no daemon has heard from, one by one.
    pub fn each_missing_rank(&self) -> impl Iterator<Item = WorldRank> {
        self.missing_ranks().into_iter().flatten().take(MOST_RANKS).map(WorldRank)
    }

    /// As the program knows `rank`, which differs where worlds are joined.
    pub fn in_own_world(&self, rank: WorldRank) -> RankRef {
        let world = self.worlds.iter().rfind(|world| world.first <= rank.0);
        world.map_or(RankRef { job: self.id, rank }, |world| RankRef::within(*world, rank))
    }

    /// Whether `job` is this one, or one of its worlds.
    pub fn includes(&self, job: JobId) -> bool {
        self.id == job || self.worlds.iter().any(|world| world.job == job)
    }

    /// Whether all ranks that were heard from have ended.
    pub fn has_ended(&self) -> bool {
        self.processes.iter().all(|at| at.process.liveness == Liveness::Exited)
    }

    /// When the last end was seen, in seconds since 1970.
    pub fn ended_at(&self) -> Option<f64> {
        self.processes.iter().filter_map(|at| Some(at.process.vitals.ending?.at)).reduce(f64::max)
    }

    /// Two processes that claim one world rank.
    pub fn shared_rank(&self) -> Option<(Located<'a>, Located<'a>)> {
        let pair = self.by_rank.windows(2).find(|pair| pair[0].0 == pair[1].0)?;
        Some((self.processes[pair[0].1 as usize], self.processes[pair[1].1 as usize]))
    }

    /// Whether the job was started without the shim.
    pub fn is_unmonitored(&self) -> bool {
        !self.processes.is_empty() && self.processes.iter().all(|at| at.process.is_unmonitored())
    }

    /// Whether it runs under `mpitask check`, where nothing is buffered.
    pub fn is_checked(&self) -> bool {
        self.processes.iter().any(|at| at.process.identity.checking.is_some())
    }

    /// In order. They are worked out at the first call.
    pub fn node_spans(&self) -> &[NodeSpan] {
        let span = |node: &[Located]| {
            let bounds = |number: fn(&Located) -> u32| {
                node.iter().map(number).fold(u32::MAX, u32::min)..=node.iter().map(number).fold(0, u32::max)
            };
            NodeSpan {
                positions: node[0].position..node[0].position + node.len(),
                indices: bounds(|at| at.process.index),
                pids: bounds(|at| at.process.pid),
                ranks: node.iter().all(|at| at.process.identity.rank.is_some()).then(|| bounds(|at| at.rank().0)),
            }
        };
        self.node_spans.get_or_init(|| self.processes.chunk_by(|a, b| a.node.id == b.node.id).map(span).collect())
    }

    pub fn on_node(&self, node: NodeId) -> &[Located<'a>] {
        let before = |is_before: &dyn Fn(NodeId) -> bool| self.processes.partition_point(|at| is_before(at.gps().node));
        &self.processes[before(&|other| other < node)..before(&|other| other <= node)]
    }

    pub fn at(&self, node: NodeId, index: u32) -> Option<Located<'a>> {
        let position = self.processes.binary_search_by_key(&Gps { node, index }, |at| at.gps()).ok()?;
        Some(self.processes[position])
    }

    pub fn gps(&self, rank: WorldRank) -> Option<Gps> {
        self.process(rank).map(|at| at.gps())
    }

    pub fn process(&self, rank: WorldRank) -> Option<Located<'a>> {
        look_up(&self.by_rank, rank, rank.0).map(|position| self.processes[position as usize])
    }

    /// `None` for a rank of another world, or one that was not heard from.
    pub fn resolve(&self, rank: RankRef) -> Option<Located<'a>> {
        self.process(rank.rank).filter(|_| rank.job == self.id)
    }

    /// The process that is `rank` among the peers of `comm`, if it was heard from.
    pub fn peer(&self, comm: &Communicator, rank: CommRank) -> Option<Located<'a>> {
        self.process(self.world_rank(comm, comm.peers(), rank)?)
    }

    /// The world rank of member `rank` of `side`, which is one of `comm`'s groups.
    pub fn world_rank(&self, comm: &Communicator, side: &Members, rank: CommRank) -> Option<WorldRank> {
        match &side.group {
            Some(group) => group.world_rank(rank),
            None => self.rebuilt.get(&(comm.id, side.signature))?.world_rank(rank),
        }
    }

    pub fn group<'m>(&self, comm: &Communicator, side: &'m Members) -> Cow<'m, Group> {
        if let Some(group) = &side.group {
            return Cow::Borrowed(group);
        }
        Cow::Owned(self.rebuilt.get(&(comm.id, side.signature)).unwrap_or(&Rebuilt::default()).group(side.size))
    }

    /// The number that stands for `comm` on every rank. `WORLD` and `SELF` have none.
    pub fn comm_number(&self, comm: &Communicator) -> Option<u64> {
        self.comm_numbers.of(comm.id.0)
    }

    /// The number that stands for `datatype` on every rank.
    pub fn type_number(&self, datatype: &Datatype) -> Option<u64> {
        self.type_numbers.of(datatype.fingerprint)
    }
}
