//! One job, which is one `MPI_COMM_WORLD`, put together from the snapshots of its nodes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use mpitask_protocol::communicator::{CommKind, Communicator, Members};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, CommRank, Gps, JobId, NodeId, Site, WorldRank};
use mpitask_protocol::machine::Machine;
use mpitask_protocol::snapshot::{Books, Process};

use crate::labels::Labels;
use crate::matching::Matching;
use crate::text::{file_name, join, printable};

/// No job or machine has more, but a damaged record may claim to.
pub const MOST_RANKS: usize = 1 << 24;
pub const MOST_CPUS: usize = 1 << 13;

/// A process, and where it lives.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub gps: Gps,
    pub host: &'a str,
    pub process: &'a Process,
    /// Its position in [`Job::processes`].
    pub position: usize,
}

/// A site as a module and an offset, which unlike its address are the same in every process.
pub type Place<'a> = (&'a [u8], u64);

impl<'a> Located<'a> {
    pub fn books(&self) -> &'a Books {
        &self.process.books
    }

    /// Its world rank, or if the launcher has not told, its index.
    pub fn rank(&self) -> WorldRank {
        self.process.identity.rank.unwrap_or(WorldRank(self.gps.index))
    }

    pub fn place(&self, site: Site) -> Place<'a> {
        self.books().module_of(site).map_or((&[], site.0), |module| (&module.path, site.0.wrapping_sub(module.bias)))
    }
}

pub struct Job<'a> {
    pub id: JobId,
    /// In order of GPS.
    pub processes: Vec<Located<'a>>,
    /// Empty unless the snapshots have message counts.
    pub matching: Matching<'a>,
    /// If it was spawned, the job that its launcher started.
    pub ancestor: Option<JobId>,
    pub machines: BTreeMap<NodeId, &'a Machine>,
    /// Positions in `processes`, sorted by rank.
    by_rank: Vec<(WorldRank, usize)>,
    /// The members that were heard from, of each group that is too large for a rank to look up.
    rebuilt: BTreeMap<(CommId, u64), BTreeMap<CommRank, WorldRank>>,
    comm_labels: Labels,
    type_labels: Labels,
}

impl<'a> Job<'a> {
    pub(crate) fn new(id: JobId, mut processes: Vec<Located<'a>>) -> Self {
        processes.sort_by_key(|located| located.gps);
        processes.iter_mut().enumerate().for_each(|(position, located)| located.position = position);
        let ranked = || processes.iter().filter_map(|located| Some((located.process.identity.rank?, located)));
        let mut rebuilt: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (rank, located) in ranked() {
            for comm in located.process.books.communicators.values().filter(|comm| comm.needs_rebuilding()) {
                rebuilt.entry((comm.id, comm.local.signature)).or_default().insert(comm.rank, rank);
            }
        }
        let books = || processes.iter().map(|located| &located.process.books);
        let is_numbered = |comm: &&Communicator| !matches!(comm.kind, CommKind::World | CommKind::OwnProcess);
        let comms = books().flat_map(|books| books.communicators.values()).filter(is_numbered);
        let datatypes = books().flat_map(|books| books.datatypes.values());
        let mut by_rank: Vec<_> = ranked().map(|(rank, located)| (rank, located.position)).collect();
        by_rank.sort_unstable();
        Self {
            id,
            by_rank,
            matching: Matching::of(&processes),
            ancestor: None,
            machines: BTreeMap::new(),
            rebuilt,
            comm_labels: Labels::new(comms.map(|comm| comm.id.0)),
            type_labels: Labels::new(datatypes.map(|datatype| datatype.fingerprint)),
            processes,
        }
    }

    /// Its executables, joined by commas.
    pub fn name(&self) -> String {
        join(self.processes.iter().map(|at| &at.process.identity.name).collect::<BTreeSet<_>>(), ",")
    }

    /// The size of its `MPI_COMM_WORLD`, if any process knows it.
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

    /// Two processes that claim one world rank.
    pub fn shared_rank(&self) -> Option<(Located<'a>, Located<'a>)> {
        let pair = self.by_rank.windows(2).find(|pair| pair[0].0 == pair[1].0)?;
        Some((self.processes[pair[0].1], self.processes[pair[1].1]))
    }

    /// Whether it was started without the shim.
    pub fn is_unmonitored(&self) -> bool {
        !self.processes.is_empty() && self.processes.iter().all(|at| at.process.is_unmonitored())
    }

    pub fn on_node(&self, node: NodeId) -> &[Located<'a>] {
        let before = |is_before: &dyn Fn(NodeId) -> bool| self.processes.partition_point(|at| is_before(at.gps.node));
        &self.processes[before(&|other| other < node)..before(&|other| other <= node)]
    }

    pub fn at(&self, node: NodeId, index: u32) -> Option<Located<'a>> {
        let position = self.processes.binary_search_by_key(&Gps { node, index }, |at| at.gps).ok()?;
        Some(self.processes[position])
    }

    pub fn gps(&self, rank: WorldRank) -> Option<Gps> {
        self.process(rank).map(|at| at.gps)
    }

    pub fn process(&self, rank: WorldRank) -> Option<Located<'a>> {
        let usual = self.by_rank.get(rank.0 as usize).filter(|(found, _)| *found == rank);
        let search = || self.by_rank.get(self.by_rank.binary_search_by_key(&rank, |(rank, _)| *rank).ok()?);
        usual.or_else(search).map(|(_, position)| self.processes[*position])
    }

    /// The process that is `rank` among the peers of `comm`, if it was heard from.
    pub fn peer(&self, comm: &Communicator, rank: CommRank) -> Option<Located<'a>> {
        self.process(self.world_rank(comm, comm.peers(), rank)?)
    }

    /// The world rank of member `rank` of `side`, which is one of `comm`'s groups.
    pub fn world_rank(&self, comm: &Communicator, side: &Members, rank: CommRank) -> Option<WorldRank> {
        match &side.group {
            Some(group) => group.world_rank(rank),
            None => self.rebuilt.get(&(comm.id, side.signature))?.get(&rank).copied(),
        }
    }

    pub fn group<'m>(&self, comm: &Communicator, side: &'m Members) -> Cow<'m, Group> {
        if let Some(group) = &side.group {
            return Cow::Borrowed(group);
        }
        let mut group = Group::default();
        let mut next = 0;
        let heard = self.rebuilt.get(&(comm.id, side.signature)).into_iter().flatten();
        for (rank, member) in heard.filter(|(rank, _)| rank.0 < side.size) {
            group.push_unknown(rank.0 - next);
            group.push(Some(*member));
            next = rank.0 + 1;
        }
        group.push_unknown(side.size - next);
        Cow::Owned(group)
    }

    /// `WORLD`, `SELF`, the name that the program gave, or `<n>`; `?` for an unknown one.
    pub fn comm_label(&self, comm: Option<&Communicator>) -> String {
        let Some(comm) = comm else { return "?".to_owned() };
        match (&comm.kind, &comm.name) {
            (CommKind::World, _) => "WORLD".to_owned(),
            (CommKind::OwnProcess, _) => "SELF".to_owned(),
            (_, Some(name)) => printable(name),
            (CommKind::Parent, None) => "PARENT".to_owned(),
            (CommKind::File { path }, None) => printable(file_name(path)),
            (CommKind::Derived | CommKind::Window, None) => self.comm_labels.of(comm.id.0),
        }
    }

    /// As [`Self::comm_label`], for a sentence: `WORLD`, `communicator <7>`, `window halo`, `file out.dat`.
    pub fn comm_phrase(&self, comm: Option<&Communicator>) -> String {
        let noun = match comm.map(|comm| &comm.kind) {
            None => return "an unknown communicator".to_owned(),
            Some(CommKind::World | CommKind::OwnProcess | CommKind::Parent) => "",
            Some(CommKind::Window) => "window ",
            Some(CommKind::File { .. }) => "file ",
            Some(CommKind::Derived) if comm.is_some_and(|comm| comm.remote.is_some()) => "intercommunicator ",
            Some(CommKind::Derived) => "communicator ",
        };
        format!("{noun}{}", self.comm_label(comm))
    }

    /// `MPI_INT`, the name that the program gave, or `<n>`; `?` for an unknown one.
    pub fn type_label(&self, books: &Books, datatype: TypeRef) -> String {
        match datatype {
            TypeRef::Predefined(predefined) => predefined.name().to_owned(),
            TypeRef::Derived(id) => books.datatypes.get(&id).map_or("?".to_owned(), |derived| {
                derived.name.as_deref().map_or_else(|| self.type_labels.of(derived.fingerprint), printable)
            }),
            TypeRef::Unknown => "?".to_owned(),
        }
    }

    /// As [`Self::type_label`], but `INT`.
    pub fn short_type_label(&self, books: &Books, datatype: TypeRef) -> String {
        match datatype {
            TypeRef::Predefined(predefined) => predefined.short_name().to_owned(),
            _ => self.type_label(books, datatype),
        }
    }
}
