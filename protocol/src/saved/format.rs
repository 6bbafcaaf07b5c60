//! Formats 1 and 2, as serde writes these types in JSON. They differ only in how they write a [`Path`].
//!
//! Frozen: rename and remove nothing. A new field needs `#[serde(default)]`, because earlier files lack it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use litemap::LiteMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::frozen::{Frozen, Unshared, enums, shared, structs};
use crate::calls::Function;
use crate::ids::{CommId, CommRank, JobId, NodeId, ObjectId, Site, WorldRank};
use crate::op::Op;
use crate::predefined::Predefined;
use crate::shared::MostlyOne;
use crate::{
    abi, books, call, channel, code, collective, communicator, datatype, group, identity, ids, machine, member_counts,
    profile, slurm, snapshot, source, stack, ticks, traffic, violation, vitals,
};

shared!(bool, u8, u16, [u32; 2], u32, u64, i32, i64, f32, f64, String, RangeInclusive<u32>, IpAddr, SocketAddr);
// Each of these is written as a number, or as MPI's own name.
shared!(CommId, CommRank, JobId, NodeId, ObjectId, Site, WorldRank, Function, Op, Predefined);

#[derive(Serialize, Deserialize)]
pub struct Saved<Processes> {
    pub kind: String,
    pub format: u32,
    pub host: String,
    pub nodes: Vec<Node<Processes>>,
    pub unreachable: Vec<Silent>,
    pub sources: Vec<Resolved>,
}

#[derive(Serialize, Deserialize)]
pub struct Kept<Processes> {
    pub format: u32,
    pub snapshot: NodeSnapshot<Processes>,
}

#[derive(Serialize, Deserialize)]
pub struct Node<Processes> {
    pub id: NodeId,
    pub snapshot: NodeSnapshot<Processes>,
}

/// `Processes` is a list of [`Process`].
#[derive(Serialize, Deserialize)]
pub struct NodeSnapshot<Processes> {
    pub job: JobId,
    pub host: String,
    pub taken: f64,
    pub processes: Processes,
    #[serde(default)]
    pub machine: Machine,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    index: u32,
    pid: u32,
    liveness: Liveness,
    identity: Identity,
    vitals: Vitals,
    books: Books,
}

/// The format has a process's trace and motion among its vitals.
impl Frozen for Process {
    type Live = snapshot::Process;

    #[inline]
    fn freeze(live: &Self::Live) -> Self {
        let (trace, motion) = (Frozen::freeze(&live.trace), Frozen::freeze(&live.motion));
        Self {
            index: live.index,
            pid: live.pid,
            liveness: Frozen::freeze(&live.liveness),
            identity: Frozen::freeze(&live.identity),
            vitals: Vitals { trace, motion, ..Frozen::freeze(&live.vitals) },
            books: Books::absolute(&live.books),
        }
    }

    #[inline]
    fn thaw(mut self) -> Self::Live {
        snapshot::Process {
            index: self.index,
            pid: self.pid,
            liveness: self.liveness.thaw(),
            identity: self.identity.thaw(),
            trace: self.vitals.trace.take().thaw(),
            motion: self.vitals.motion.take().thaw(),
            world: None,
            vitals: self.vitals.thaw(),
            books: self.books.relative(),
        }
    }
}

/// The format has numbers where the program has what they follow from.
impl Books {
    #[inline]
    fn absolute(live: &books::Books) -> Self {
        let mut live = live.clone();
        crate::fold::make_absolute(&mut live);
        let mut books = Self::freeze(&live);
        for Thread { serial, history, .. } in &mut books.threads {
            history.iter_mut().for_each(|past| past.serial = serial.wrapping_add_signed(past.position));
        }
        for (Unshared(comm), live) in books.communicators.iter_mut().map(|(_, it)| it).zip(live.all_communicators()) {
            if let (
                Some(Topology::Cartesian { dimensions }),
                Some(communicator::Topology::Cartesian { dimensions: grid }),
            ) = (&mut comm.topology, &live.topology)
            {
                let coordinates = communicator::coordinates(grid, comm.rank.0);
                dimensions.iter_mut().zip(coordinates).for_each(|(dimension, at)| dimension.coordinate = at);
            }
        }
        books
    }

    #[inline]
    fn relative(mut self) -> books::Books {
        for Thread { serial, history, .. } in &mut self.threads {
            history.iter_mut().for_each(|past| past.position = past.serial.wrapping_sub(*serial) as i64);
        }
        self.thaw()
    }
}

/// A rank or peer in books whose base is 0.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Absolute<T>(T);

impl Frozen for Absolute<CommRank> {
    type Live = ids::RelativeRank;

    #[inline]
    fn freeze(live: &Self::Live) -> Self {
        Self(live.resolve(0))
    }

    #[inline]
    fn thaw(self) -> Self::Live {
        ids::RelativeRank::new(self.0, 0)
    }
}

impl Frozen for Absolute<Peer> {
    type Live = ids::RecordedPeer;

    #[inline]
    fn freeze(live: &Self::Live) -> Self {
        Self(Peer::freeze(&live.resolve(0)))
    }

    #[inline]
    fn thaw(self) -> Self::Live {
        self.0.thaw().into()
    }
}

#[derive(Serialize, Deserialize)]
pub struct TagSums([i64; 3]);

impl Frozen for TagSums {
    type Live = channel::TagSums;

    #[inline]
    fn freeze(live: &Self::Live) -> Self {
        Self(live.0)
    }

    #[inline]
    fn thaw(self) -> Self::Live {
        channel::TagSums(self.0)
    }
}

/// Format 1 has only bytes. Format 2 has them only for a path that is not text.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Path {
    Text(String),
    Bytes(Vec<u8>),
}

impl Frozen for Path {
    type Live = Vec<u8>;

    #[inline]
    fn freeze(live: &Self::Live) -> Self {
        String::from_utf8(live.clone()).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Text)
    }

    #[inline]
    fn thaw(self) -> Self::Live {
        match self {
            Self::Text(text) => text.into_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

fn is_zero(number: &u16) -> bool {
    *number == 0
}

structs! {
    Silent = snapshot::SilentNode {
        node: NodeId, job: JobId, host: String, reason: String, #[serde(default)] ranks: Vec<WorldRank>,
    }
    Resolved = source::ResolvedSite { module: Path, build_id: Vec<u8>, offset: u64, source: Source }
    Source = source::Source {
        file: Option<String>, line: Option<u32>, text: Option<String>, function: Option<String>,
        address: Option<String>, #[serde(default, skip_serializing_if = "Vec::is_empty")] scopes: Vec<Scope>,
    }
    Scope = source::InlineScope { function: Option<String>, file: Option<String>, line: Option<u32> }

    #[derive(Default)]
    #[serde(default)]
    Machine = machine::Machine { builds: Vec<Build>, ports: Vec<Port>, sockets: Vec<Socket>, addresses: Vec<IpAddr> }
    Build = machine::Build { part: Part, path: String, id: String, holders: Vec<u32> }
    Port = machine::Port {
        hca_id: String, port: u32, state: String, phys_state: Option<String>, active_width: Option<String>,
        active_speed: Option<String>, link_layer: String,
    }
    Socket = machine::Socket {
        holder: u32, is_connecting: bool, local: SocketAddr, remote: SocketAddr, interface: Option<String>,
        retransmissions: u32,
    }

    Identity = identity::Identity {
        rank: Option<WorldRank>, local_rank: Option<u32>, started: f64, library_threads: Vec<u32>,
    } & identity::CommonIdentity {
        name: String, world_size: Option<u32>, #[serde(default)] launched_size: Option<u32>, abi: Option<Abi>,
        library: String, concurrent: bool, finishing: bool, finalized: bool,
        #[serde(default)] may_resume: bool, #[serde(default)] knows_other_worlds: bool,
        family: Option<u64>, spawned: bool, job: Option<JobId>, slurm: Option<SlurmId>,
        #[serde(default)] checking: Option<Checking>,
    }
    SlurmId = slurm::SlurmId { job: u32, step: Option<u32>, array: Option<(u32, u32)> }

    #[derive(Default)]
    #[serde(default)]
    Vitals = vitals::Vitals {
        threads: MostlyOne<OsThread>, seconds_since_work: Option<f64>, cpus: Vec<RangeInclusive<u32>>,
        queueing: Option<Queueing>, cpu_seconds: Option<f64>, resident_bytes: Option<u64>,
    } & vitals::CommonVitals {
        stopped_seconds: f64, ending: Option<Ending>, forewarning: Option<Forewarning>, handles_alarm: bool,
        #[serde(rename = "is_reducing", alias = "is_in_callback")] is_in_callback: bool,
        cpuset: Vec<RangeInclusive<u32>>, swapped_bytes: u64, system_calls: Vec<SystemCall>, leftovers: Vec<Leftover>,
    } + { trace: Option<Box<Trace>>, motion: Option<Unshared<Motion>> }
    Ending = vitals::Ending { at: f64, status: Option<ExitStatus> }
    Leftover = vitals::Leftover { pid: u32, name: String, launcher: String, seconds: f64 }
    OsThread = vitals::OsThread {
        tid: u32, state: ThreadState, cpu_seconds: f64, #[serde(default)] major_faults: u64,
        #[serde(default)] parked_after: Option<u64>, #[serde(default)] naps: bool, #[serde(default)] is_unwinding: bool,
    }
    Queueing = vitals::Queueing { seconds: f32, span: f32 }
    SystemCall = vitals::SystemCall { tid: u32, name: String, file: Option<String> }
    Stack = stack::Stack { tid: u32, frames: Vec<Frame>, is_cut: bool, #[serde(default)] holds_gil: bool }
    Frame = stack::Frame { site: Site, symbol: Option<String> }
    Motion = snapshot::Motion {
        moved: bool, computing: Vec<u32>, #[serde(default)] major_faults: u64, #[serde(default)] is_trace_later: bool,
        #[serde(default)] parked: Vec<u32>,
    }

    Books = books::Books {
        #[serde(skip)] base: u32, threads: MostlyOne<Thread>, communicators: LiteMap<ObjectId, Unshared<Communicator>>,
        #[serde(default)] profile: Option<Box<Profile>>,
    } & books::CommonBooks {
        requests: Vec<Request>, channels: Vec<Channel>, collectives: LiteMap<ObjectId, Collectives>,
        epochs: Vec<Epoch>, unflushed: Vec<Unflushed>, datatypes: LiteMap<ObjectId, Datatype>, modules: Vec<Module>,
        losses: BTreeMap<Loss, u64>, traffic: Option<Vec<(Destination, Volume)>>,
        #[serde(default)] member_counts: Vec<MemberCounts>, #[serde(default)] forming: Vec<FormingGroup>,
        #[serde(default)] paths: Vec<CallPath>, #[serde(default)] exit_frames: Vec<Site>,
        #[serde(default)] violations: Vec<Violation>,
    }
    Violation = violation::Violation { rule: Rule, foreign: Vec<(WorldRank, Call)>, own: Vec<Call>, count: u64 }
    Data = violation::Data {
        bytes: u64, items: u64, hash: u64, is_packed: bool, repeats: u64, runs: Vec<(Predefined, u64)>, has_more: bool,
    }
    Share = violation::Share { meeting: u64, side: Option<WorldRank>, sends: Vec<Parcel>, receives: Vec<Parcel> }
    Parcel = violation::Parcel { peer: Option<WorldRank>, data: Data }
    Profile = profile::Profile {
        seconds: f64, samples: u64, in_mpi: u64, in_files: u64, lately_in_mpi: f32, calls_made: u64,
        calls: Vec<SampledCall>, instants: Instants, timeline: Timeline, usage: Option<Usage>,
        repetition: Option<Box<Repetition>>, #[serde(default)] links: Vec<Link>,
    }
    Link = profile::Link { comm: ObjectId, peer: CommRank, tallies: Timeline }
    SampledCall = profile::SampledCall { inside: u64, after: u64 } & profile::CommonSampledCall {
        origin: Origin, next: MostlyOne<(Origin, u64)>, partners: Partners,
    }
    Instants = ticks::Series<u16> { level: u8, first: u64, values: Vec<u16> }
    Timeline = ticks::Series<u8> { level: u8, first: u64, values: Vec<u8> }
    Usage = profile::Usage { seconds: f64, user: f64, system: f64, queued: f64, bytes: u64, major_faults: u64 }
    Repetition = profile::Repetition { cycle: Vec<Origin>, rounds: u64, seconds: f64 }
    MemberCounts = member_counts::MemberCounts { comm: ObjectId, number: u64, sent: Amounts, received: Amounts }
    Amounts = member_counts::Amounts { item_size: u64, runs: Vec<AmountRun> }
    AmountRun = member_counts::AmountRun { members: u32, bytes: u64 }
    FormingGroup = books::FormingGroup { tid: u32, tag: String, members: Members }
    CallPath = code::CallPath { number: u16, entry: Site, inner: Site, fingerprint: u64 }
    Thread = books::Thread {
        tid: u32, slot: u8, serial: u64, activity: Activity, seconds: f64, requests: Vec<u32>, history: Vec<PastCall>,
        raising: bool, #[serde(skip)] is_history_cut: bool,
    }
    Call = call::Call {
        function: Function, site: Site, comm: Option<ObjectId>, transfer: Transfer, second: Option<Transfer>,
        detail: Option<Detail>, #[serde(default, skip_serializing_if = "is_zero")] path: u16,
    }
    Transfer = call::Transfer { peer: Option<Absolute<Peer>>, tag: Option<Tag>, count: Option<i64>, datatype: Option<TypeRef> }
    Poll = books::Poll { call: Call, failures: u64 }
    PastCall = books::PastCall { #[serde(skip)] position: i64, call: Call, failures: u64, inside: bool }
        + { serial: u64 }
    Request = books::Request { call: Call, state: RequestState, ordinal: u32 }
    Channel = channel::Channel {
        comm: ObjectId, thread: u8, direction: Direction, peer: Absolute<Peer>, tags: Tags, runs: Vec<SendRun>,
    }
    SendRun = channel::SendRun { call: Call, first: i64, length: i64, serial: u64 }
    Collectives = collective::Collectives {
        count: u64, runs: Vec<CollectiveRun>, #[serde(default)] first_failure: Option<u64>,
    }
    CollectiveRun = collective::CollectiveRun { call: Call, length: u64, signature: u64, earlier: u64 }
    Epoch = books::Epoch { call: Call }
    Unflushed = books::Unflushed { operations: u64, latest: Call }
    Module = code::Module {
        path: Path, build_id: Vec<u8>, start: u64, end: u64, bias: u64, #[serde(default)] function: Option<String>,
    }
    Origin = code::Origin { function: Function, site: Site }
    Volume = traffic::Volume { bytes: u64, messages: u64 }

    Communicator = communicator::Communicator {
        id: CommId, #[serde(default)] is_id_guessed: bool, kind: CommKind, name: Option<String>, origin: Option<Origin>,
        rank: Absolute<CommRank>, local: Members, remote: Option<Members>, topology: Option<Topology>, exposed_to: Option<Group>,
        accessing: Option<Group>, posts: Option<u64>, starts: Option<u64>, #[serde(default)] one_sided: OneSidedBytes,
        #[serde(default)] bridge: Option<Box<Bridge>>,
    }
    Bridge = communicator::Bridge {
        first: CommId, meeting: Meeting, began: f64, ended: f64, sizes: [u32; 2], descent: u64,
    }
    #[derive(Default)]
    OneSidedBytes = communicator::OneSidedBytes { unflushed: u64, largest_epoch: u64 }
    Members = communicator::Members { size: u32, signature: u64, group: Option<Group> }
    Group = group::Group { runs: Vec<Run> }
    Run = group::Run { first: Option<WorldRank>, step: i32, length: u32 }
    Dimension = communicator::Dimension { size: u32, periodic: bool } + { coordinate: u32 }

    Datatype = datatype::Datatype {
        fingerprint: u64, name: Option<String>, origin: Origin, size: i64, lower_bound: i64, extent: i64,
        constructor: Constructor, components: Vec<TypeRef>,
    }
    Blocks = datatype::Blocks { count: u64, kept: Vec<Block> }
    Block = datatype::Block { length: i64, displacement: i64 }
    Slice = datatype::Slice { size: i64, subsize: i64, start: i64 }
    Distributed = datatype::Distributed { size: i64, distribution: Distribution, argument: Option<i64>, processes: i64 }
}

enums! {
    Part = machine::Part { Executable, Mpi, Hwloc, Pmix, Ucx, Libfabric }
    Liveness = identity::Liveness { Alive, Stopped, Exited }
    Checking = violation::Checking { Sends, Joining, Everything }
    Rule = violation::Rule {
        Signature { sent: Data, expected: Data }, Collective(share: Share), Unreceived, Unfinished, OpenEpoch, BufferChanged,
        Overlap, WindowOverlap { target: WorldRank },
        OutsideWindow { target: WorldRank, bytes: u64 }, Leak,
    }
    Abi = abi::Abi { OpenMpi, Mpich, Standard }
    ExitStatus = vitals::ExitStatus { Code(code: u8), Signal(signal: u8) }
    Forewarning = vitals::Forewarning { AnotherErred, AnotherEnded, Terminated }
    ThreadState = vitals::ThreadState { Running, Sleeping, DiskWait }
    Trace = stack::Trace { Stacks(stacks: Vec<Stack>), Refused(refusal: Refusal) }
    Refusal = stack::Refusal {
        Yama(scope: u8), Traced(tracer: String), NotDumpable, Forbidden, Busy, Ended, OutOfTime, Failed(why: String),
    } + { Unsupported => stack::Refusal::Failed("the daemon was of a release that took no stacks".to_owned()) }

    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    Loss = books::Loss {
        Threads, Requests, Objects, UnknownRequests, OptionalCalls, Messages, Epochs, Collectives, Damage, OtherRelease,
        Unmonitored, Unread,
    }
    Activity = books::Activity { Outside, Inside(call: Call), Polling { polls: Vec<Poll>, more: bool, inside: f32 } }
    Detail = call::Detail {
        Collective { number: u64, op: Option<Op>, #[serde(default)] kibibytes: u32 },
        ExclusiveLock,
        MayReturn,
        Partitions(count: u32),
    }
    Peer = ids::Peer { Rank(rank: CommRank), Any, Null, Root, Invalid(number: i32) }
    Tag = ids::Tag { Value(value: i32), Any }
    RequestState = books::RequestState { Active, Unstarted, Inactive, Cancelling, Matched, Freed }
    Direction = channel::Direction { Sent, Received, Doubtful }
    Tags = channel::Tags { One { tag: Tag, messages: i64 }, Bucket { bucket: u8, sums: TagSums } }
    Destination = traffic::Destination { World(rank: WorldRank), Member(comm: ObjectId, rank: CommRank), Unknown }
    Partners = profile::Partners {
        Nobody, Peers(comm: ObjectId, ranks: SmallVec<[Absolute<CommRank>; 4]>), Members(comm: ObjectId),
        AnySender(comm: ObjectId), Anyone,
    }

    CommKind = communicator::CommKind { World, OwnProcess, Parent, Derived, Window, File { path: String } }
    Meeting = communicator::Meeting { Spawning, Spawned, AtPort(port: Option<u64>) }
    Topology = communicator::Topology {
        Cartesian { dimensions: Vec<Dimension> },
        Graph { nodes: u32, edges: u32, neighbors: Vec<CommRank> },
        DistGraph { sources: Vec<CommRank>, destinations: Vec<CommRank> },
    }

    TypeRef = datatype::TypeRef { Predefined(name: Predefined), Derived(id: ObjectId), Unknown }
    Constructor = datatype::Constructor {
        Dup,
        Resized,
        Contiguous { count: i64 },
        Vector { count: i64, length: i64, stride: i64, unit: Unit },
        Indexed { blocks: Blocks, unit: Unit },
        Struct { blocks: Blocks },
        Subarray { order: Order, dimensions: Vec<Slice> },
        Darray { order: Order, processes: i64, rank: i64, dimensions: Vec<Distributed> },
        F90Real { precision: i32, range: i32 },
        F90Complex { precision: i32, range: i32 },
        F90Integer { range: i32 },
        Opaque,
    }
    Unit = datatype::Unit { Elements, Bytes }
    Order = datatype::Order { C, Fortran }
    Distribution = datatype::Distribution { Block, Cyclic, None }
}
