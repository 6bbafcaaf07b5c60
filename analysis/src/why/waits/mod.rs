//! Turns each rank's current calls into what they wait for, and builds the graph from that.

mod collectives;
mod groups;
mod joint;
mod messages;
mod recovered;
mod windows;

use mpitask_protocol::calls::{Flow, Kind, Making, Role};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::snapshot::{Activity, Call, Detail, Request, RequestState, Thread};
use strum::VariantArray;

use self::collectives::CollectiveVertices;
use self::groups::GroupVertices;
pub use self::groups::forming;
pub use self::messages::is_buffered;
use self::recovered::Absentees;
pub use self::recovered::collective_on_world;
use self::windows::Locks;
pub use self::windows::locks_in_the_way;
use super::audit::{Audit, Flaw};
use super::condition::{Condition, RankState};
use super::graph::{FewVertices, Graph, Hold, Vertex};
use super::shared_comms::{SharedComms, shared_comms};
use super::transfers::add_loads;
use crate::job::Job;
use crate::lists::Lists;
use crate::matching::MatchStates;
use crate::process::Located;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, VariantArray)]
pub enum Need {
    /// A message, for a receive or a probe.
    Message,
    /// A receive, for a send.
    Receive,
    /// The members that have not entered its collective.
    Members,
    /// Members that have entered another collective.
    Agreement,
    /// The members of a group that are not in the same call, such as `MPI_Comm_create_group`.
    Group,
    Lock,
    /// The other side's post, complete or `MPI_Intercomm_create`.
    Partner,
    /// Nothing that the program has left undone.
    Progress,
}

/// One thing that a rank waits for.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// The call that began it: for a request, not its Wait.
    pub call: &'a Call,
    /// Free if the wait can end.
    pub vertex: Vertex,
    /// In one word, since a large job has millions of waits.
    blame_and_need: u32,
}

impl<'a> Wait<'a> {
    fn new(call: &'a Call, need: Need, vertex: Vertex, blame: Vertex) -> Self {
        Self { call, vertex, blame_and_need: (blame.index() * Need::VARIANTS.len() + need as usize) as u32 }
    }

    pub fn need(&self) -> Need {
        Need::VARIANTS[self.blame_and_need as usize % Need::VARIANTS.len()]
    }

    /// Stands for the ranks that it waits for.
    pub fn blame(&self) -> Vertex {
        Vertex::new(self.blame_and_need as usize / Need::VARIANTS.len())
    }
}

/// A job, as a wait-for graph.
pub struct WaitModel<'a> {
    pub job: &'a Job<'a>,
    pub states: Vec<RankState>,
    pub shared_comms: SharedComms<'a>,
    pub audit: Audit<'a>,
    pub graph: Graph,
    /// Each vertex that is [`Hold::Doubted`], and why.
    pub doubted: Vec<(Vertex, Flaw<'a>)>,
    /// For each process.
    waits: Lists<Wait<'a>>,
    /// For each process, the partners of the waits that are left out of `waits`.
    matched: Lists<Vertex>,
}

impl<'a> WaitModel<'a> {
    pub fn new(job: &'a Job<'a>, mut states: Vec<RankState>) -> Self {
        let shared_comms = shared_comms(job);
        add_loads(job, &shared_comms, &mut states);
        let audit = Audit::of(job, &shared_comms);
        let threads = job.processes.iter().flat_map(|at| &at.books().threads);
        let expected: usize = threads.map(|thread| thread.requests.len().max(1)).sum();
        let mut graph = Graph::new(job.processes.len(), expected);
        let absent = (!job.missing_ranks().is_empty()).then(|| graph.unknown());
        let unfinished = (0..states.len()).filter(|at| states[*at].condition != Condition::Finished);
        let mut builder = Builder {
            job,
            states: &states,
            shared_comms: &shared_comms,
            audit: &audit,
            doubted: Vec::new(),
            everyone: graph.any(Hold::Underway, unfinished.map(Vertex::new).chain(absent)),
            nobody: graph.any(Hold::Firm, []),
            graph,
            waits: Vec::new(),
            underway: vec![None; states.len() + 1],
            collectives: CollectiveVertices::default(),
            absentees: Absentees::default(),
            groups: GroupVertices::default(),
            buffering: None,
            quiet_by_vertex: Vec::with_capacity(expected),
            locks: Locks::new(job),
        };
        let (mut waits, mut matched) =
            (Lists::with_capacity(states.len(), expected), Lists::with_capacity(states.len(), expected));
        for at in &job.processes {
            builder.add_process(*at);
            let is_unmatched = builder.waits.iter().any(|wait| wait.need() != Need::Progress);
            let is_left_out = |wait: &Wait| is_unmatched && wait.need() == Need::Progress;
            let mut partners: FewVertices =
                builder.waits.iter().filter(|it| is_left_out(it)).map(|it| it.blame()).collect();
            partners.sort_unstable();
            partners.dedup();
            matched.push(partners);
            waits.push(builder.waits.drain(..).filter(|wait| !is_left_out(wait)));
        }
        let Builder { graph, doubted, .. } = builder;
        Self { job, states, shared_comms, audit, graph, doubted, waits, matched }
    }

    pub fn condition(&self, position: usize) -> Condition {
        self.states[position].condition
    }

    /// What the process waits for. Calls that have their partner are left out unless all have.
    pub fn waits(&self, position: usize) -> &[Wait<'a>] {
        self.waits.get(position)
    }

    /// The partners of the calls that [`Self::waits`] leaves out. Their data may still have to move.
    pub fn matched_partners(&self, position: usize) -> impl Iterator<Item = Vertex> {
        self.matched.get(position).iter().copied()
    }

    pub fn those(&self, condition: Condition) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(move |position| self.condition(*position) == condition)
    }
}

struct Builder<'a, 'm> {
    job: &'a Job<'a>,
    states: &'m [RankState],
    shared_comms: &'m SharedComms<'a>,
    audit: &'m Audit<'a>,
    graph: Graph,
    doubted: Vec<(Vertex, Flaw<'a>)>,
    /// Those of the process that is being added.
    waits: Vec<Wait<'a>>,
    /// Underway, with the help of any rank that is not finished.
    everyone: Vertex,
    nobody: Vertex,
    /// For each process and for the unknown one: underway with its help.
    underway: Vec<Option<Vertex>>,
    collectives: CollectiveVertices<'a>,
    absentees: Absentees,
    groups: GroupVertices<'a>,
    /// The vertex of the sends that the library may buffer, of the process that is being added.
    buffering: Option<Vertex>,
    /// Filled in as far as it has been needed.
    quiet_by_vertex: Vec<f32>,
    locks: Locks<'a>,
}

impl<'a> Builder<'a, '_> {
    fn add_process(&mut self, at: Located<'a>) {
        let condition = self.states[at.position].condition;
        self.buffering = None;
        if condition.is_active() || condition == Condition::Crashed {
            return;
        }
        for (position, thread) in at.books().threads.iter().enumerate() {
            if thread.is_in_mpi() {
                let vertex = self.add_thread(at, position, thread);
                if condition != Condition::Finished {
                    self.graph.let_free(at.position, vertex);
                }
            }
        }
    }

    fn add_thread(&mut self, at: Located<'a>, position: usize, thread: &'a Thread) -> Vertex {
        let (books, matching) = (at.books(), self.job.matching());
        let (first, mut parts) = (self.waits.len(), FewVertices::new());
        for call in thread.activity.calls().filter(|call| !call.function.spec().takes_requests()) {
            // A call that makes a request returns at once.
            let returns = call.function.spec().has(Role::Request);
            parts.push(if returns {
                self.local(call)
            } else {
                self.add(at, call, None, matching.of_thread(at, position))
            });
        }
        for position in thread.requests.iter().map(|position| *position as usize) {
            match books.requests.get(position) {
                Some(request @ Request { state: RequestState::Active, call, .. }) => {
                    parts.push(self.add(at, call, Some(request), matching.of_request(at, position)));
                }
                Some(Request { state: RequestState::Cancelling, call, .. }) => parts.push(self.local(call)),
                _ => {}
            }
        }
        let Some(call) = thread.activity.calls().next() else { return self.everyone };
        let needs_all = match &*thread.activity {
            Activity::Polling { polls, more: false, .. } => {
                polls.len() == 1 && call.function.spec().needs_all_requests()
            }
            Activity::Polling { .. } => false,
            _ => !call.function.spec().waits_for_any(),
        };
        let has_more = matches!(*thread.activity, Activity::Polling { more: true, .. });
        if parts.is_empty() || has_more || call.detail == Some(Detail::MayReturn) {
            parts.push(self.local(call));
        }
        match parts[..] {
            [only] => only,
            _ if needs_all => self.jointly(first),
            _ => self.graph.any(Hold::Firm, parts),
        }
    }

    fn add(&mut self, at: Located<'a>, call: &'a Call, request: Option<&Request>, match_states: MatchStates) -> Vertex {
        let first = self.waits.len();
        let recovered = at.process.is_unmonitored().then(|| self.add_recovered(at, call, match_states)).flatten();
        let vertex = recovered.unwrap_or_else(|| self.add_as_recorded(at, call, request, match_states));
        let Some(flaw) = at.books().communicator(call).and_then(|comm| self.audit.of_comm(comm)) else { return vertex };
        for position in first..self.waits.len() {
            self.waits[position].vertex = self.doubted(flaw, self.waits[position].vertex);
        }
        self.doubted(flaw, vertex)
    }

    fn add_as_recorded(
        &mut self,
        at: Located<'a>,
        call: &'a Call,
        request: Option<&Request>,
        match_states: MatchStates,
    ) -> Vertex {
        let spec = call.function.spec();
        let Some(comm) = at.books().communicator(call) else {
            return match spec.kind {
                _ if call.comm.is_some() => self.beyond(call),
                Kind::Init | Kind::SessionInit | Kind::Finalize | Kind::SessionFinalize => {
                    self.wait(call, Need::Progress, self.everyone, self.everyone)
                }
                Kind::NewComm(Making::Connect) => self.beyond(call),
                Kind::NewComm(Making::FromGroup) if at.process.identity.knows_other_worlds => self.beyond(call),
                _ if spec.takes_group() => self.add_group(at, call),
                _ if spec.empties_buffer() => self.add_buffered(at, call),
                _ => self.local(call),
            };
        };
        match spec.kind {
            Kind::Send => self.add_send(at, call, comm, match_states.send),
            Kind::Recv => self.add_receive(at, call, comm, match_states.receive),
            Kind::Sendrecv => {
                let first = self.waits.len();
                self.add_send(at, call, comm, match_states.send);
                self.add_receive(at, call, comm, match_states.receive);
                self.jointly(first)
            }
            Kind::Probe => self.add_probe(at, call, comm),
            Kind::Mrecv => self.add_receive(at, call, comm, Some(crate::matching::MatchState::Matched)),
            Kind::PartitionedSend | Kind::PartitionedRecv => match request {
                Some(request) => self.add_partitioned(at, call, comm, request),
                None => self.local(call),
            },
            Kind::NewComm(Making::Bridge) if call.second.is_some() => self.add_leader(at, call, comm),
            Kind::NewComm(Making::FromGroup) if at.process.identity.knows_other_worlds => self.beyond(call),
            _ if spec.takes_group() => self.add_group(at, call),
            Kind::Collective(Flow::Neighbors) if at.process.identity.checking.is_none() => {
                self.add_neighborhood(at, call, comm, request)
            }
            _ if spec.is_collective() => self.add_collective(at, call, comm, request),
            _ if spec.has(Role::Win) => self.add_one_sided(at, call, comm),
            _ => self.local(call),
        }
    }

    fn wait(&mut self, call: &'a Call, need: Need, vertex: Vertex, blame: Vertex) -> Vertex {
        self.waits.push(Wait::new(call, need, vertex, blame));
        vertex
    }

    /// A call that waits for no rank in particular.
    fn local(&mut self, call: &'a Call) -> Vertex {
        self.wait(call, Need::Progress, self.everyone, self.nobody)
    }

    /// A call that waits for what the books do not show.
    fn beyond(&mut self, call: &'a Call) -> Vertex {
        self.wait(call, Need::Partner, self.graph.unknown(), self.graph.unknown())
    }

    fn doubted(&mut self, flaw: Flaw<'a>, input: Vertex) -> Vertex {
        let vertex = self.graph.any(Hold::Doubted, [input]);
        self.doubted.push((vertex, flaw));
        vertex
    }

    /// A wait for `member`, whose books say nothing of `comm`.
    fn stranger(&mut self, member: Option<Located<'a>>, comm: &'a Communicator) -> Vertex {
        member.map_or(self.graph.unknown(), |at| self.doubted(Flaw::Stranger(at, comm), Vertex::new(at.position)))
    }

    fn vertex_of(&self, process: Option<Located>) -> Vertex {
        process.map_or(self.graph.unknown(), |at| Vertex::new(at.position))
    }

    fn underway(&mut self, helper: Vertex) -> Vertex {
        match self.underway.get_mut(helper.index()) {
            Some(known) => *known.get_or_insert_with(|| self.graph.any(Hold::Underway, [helper])),
            None => self.graph.any(Hold::Underway, [helper]),
        }
    }

    /// For how long none of these processes has moved.
    fn quiet(&self, processes: impl IntoIterator<Item = Vertex>) -> f32 {
        let known = processes.into_iter().filter_map(|vertex| self.states.get(vertex.index()));
        known.map(RankState::quiet).fold(f32::INFINITY, f32::min)
    }

    /// A wait of `at`'s that the library may end by itself, or with the help of any of these processes.
    fn soft(&mut self, at: Located, helpers: &[Vertex]) -> Vertex {
        let quiet = self.quiet(helpers.iter().copied().chain([Vertex::new(at.position)]));
        self.graph.any(Hold::Soft(quiet), helpers.iter().copied())
    }
}
