//! Keeps one rank's books the way the shim does, and counts each thing at the moment that it does.

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::channel::{Channel, Direction, SendRun, Tags};
use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::fingerprint;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommRank, ObjectId, Peer, Tag, WorldRank};
use mpitask_protocol::snapshot::{Activity, Call, Detail, PastCall, Process, Request, RequestState, Thread, Transfer};

use crate::calls::{SELF, WORLD, call, communicator, members};
use crate::cluster;

const EARLIEST_RUNS: usize = 8;
const LATEST_RUNS: usize = 16;
const HISTORY: usize = 64;

/// What the program calls a request.
pub type Handle = u32;
/// The source and tag of a received message.
pub type Status = (CommRank, i32);

pub struct Recorder {
    pub process: Process,
    /// For each request in the books.
    handles: Vec<Handle>,
}

fn envelope(transfer: &Transfer) -> Option<Status> {
    if let (Some(Peer::Rank(peer)), Some(Tag::Value(tag))) = (transfer.peer_as_recorded(), transfer.tag) {
        Some((peer, tag))
    } else {
        None
    }
}

fn receives(call: &Call) -> bool {
    matches!(call.function.spec().kind, Kind::Recv | Kind::Sendrecv)
}

impl Recorder {
    /// A rank that has returned from `MPI_Init`.
    pub fn new(name: &str, rank: u32, size: u32) -> Self {
        let mut recorder = Self { process: cluster::process(name, rank, size), handles: Vec::new() };
        recorder.make(call("Init", 0));
        let (world, own) = (members(Group::world(size)), members([Some(WorldRank(rank))].into_iter().collect()));
        recorder.add_communicator(WORLD, communicator(CommKind::World, None, CommRank(rank), world));
        recorder.add_communicator(SELF, communicator(CommKind::OwnProcess, None, CommRank(0), own));
        recorder
    }

    pub fn add_communicator(&mut self, id: ObjectId, communicator: Communicator) {
        self.process.books.communicators.insert(id, communicator.into());
    }

    pub fn thread(&mut self) -> &mut Thread {
        &mut self.process.books.threads[0]
    }

    /// A blocking call that returns, and is no wildcard.
    pub fn make(&mut self, call: Call) {
        self.enter(call);
        self.leave(None, None);
    }

    pub fn enter(&mut self, mut call: Call) {
        if let Some(comm) = call.comm.filter(|_| call.function.spec().is_collective()) {
            self.count_collective(comm, &mut call);
        }
        if receives(&call) {
            self.count(Direction::Received, &call, envelope(&call.transfer));
        }
        let thread = self.thread();
        (thread.serial, *thread.activity, thread.seconds) = (thread.serial + 1, Activity::Inside(call), 0.0);
        if thread.history.len() == HISTORY {
            thread.history.remove(0);
        }
        thread.history.iter_mut().for_each(|past| past.position -= 1);
        thread.history.push(PastCall { position: 0, call, failures: 0, inside: true });
    }

    /// Enters a call of the Wait family, which is given these requests that are not null.
    pub fn enter_wait(&mut self, call: Call, handles: &[Handle]) {
        let is_partial = handles.iter().any(|handle| !self.handles.contains(handle));
        let may_return = is_partial && call.function.spec().waits_for_any();
        self.enter(Call { detail: may_return.then_some(Detail::MayReturn), ..call });
        let held = (0..).zip(&self.handles).filter(|(_, handle)| handles.contains(handle));
        self.thread().requests = held.map(|(position, _)| position).collect();
    }

    /// Returns from the current call, and gives it. A request without a `handle` was complete at once.
    pub fn leave(&mut self, status: Option<Status>, handle: Option<Handle>) -> Call {
        let thread = self.thread();
        let Activity::Inside(call) = std::mem::replace(&mut *thread.activity, Activity::Outside) else {
            panic!("left a call that was never entered")
        };
        thread.seconds = 0.0;
        thread.requests.clear();
        thread.history.last_mut().into_iter().for_each(|past| past.inside = false);
        if !call.function.spec().has(Role::Request) {
            self.count_wildcard(&call, status);
        }
        let ordinal = self.count_sent(&call).unwrap_or(0);
        if let Some(handle) = handle {
            self.handles.push(handle);
            self.process.books.requests.push(Request { call, state: RequestState::Active, ordinal });
        }
        call
    }

    /// The Wait that has just returned has completed this request.
    pub fn complete(&mut self, handle: Handle, status: Option<Status>) {
        if let Some(position) = self.handles.iter().position(|known| *known == handle) {
            self.handles.remove(position);
            let request = self.process.books.requests.remove(position);
            self.count_wildcard(&request.call, status);
        }
    }

    /// Skips `turns` of a loop that makes `calls` calls, and uses each channel once.
    pub fn repeat_messages(&mut self, turns: i64, calls: i64) {
        for Channel { tags, runs, .. } in self.process.books.channels.iter_mut() {
            if let Tags::One { messages, .. } = tags {
                *messages += turns;
            }
            runs.last_mut().into_iter().for_each(|run| run.length += turns);
        }
        self.thread().serial += (turns * calls) as u64;
    }

    fn count_wildcard(&mut self, call: &Call, status: Option<Status>) {
        if receives(call) && envelope(&call.transfer).is_none() {
            self.count(Direction::Received, call, status);
        }
    }

    /// Gives the channel's runs, and its new count.
    fn count(
        &mut self,
        direction: Direction,
        call: &Call,
        envelope: Option<Status>,
    ) -> Option<(&mut Vec<SendRun>, i64)> {
        let (comm, (peer, tag), channels) = (call.comm?, envelope?, &mut self.process.books.channels);
        let (peer, tag) = (Peer::Rank(peer).into(), Tag::Value(tag));
        let is_it = |channel: &Channel| {
            (channel.comm, channel.direction, channel.peer) == (comm, direction, peer)
                && matches!(channel.tags, Tags::One { tag: its, .. } if its == tag)
        };
        let position = channels.iter().position(is_it).unwrap_or_else(|| {
            let tags = Tags::One { tag, messages: 0 };
            channels.push(Channel { comm, thread: 0, direction, peer, tags, runs: Vec::new() });
            channels.len() - 1
        });
        let Channel { tags: Tags::One { messages, .. }, runs, .. } = &mut channels[position] else { return None };
        *messages += 1;
        Some((runs, *messages))
    }

    fn count_sent(&mut self, call: &Call) -> Option<u32> {
        let sent = matches!(call.function.spec().kind, Kind::Send | Kind::Sendrecv).then(|| *call.sent_half())?;
        let (call, serial) = (Call { transfer: sent, second: None, ..*call }, self.thread().serial);
        let (runs, messages) = self.count(Direction::Sent, &call, envelope(&sent))?;
        match runs.last_mut().filter(|run| run.call == call) {
            Some(run) => run.length += 1,
            None => {
                runs.reserve_exact(1);
                runs.push(SendRun { call, first: messages - 1, length: 1, serial });
            }
        }
        Some(messages as u32)
    }

    fn count_collective(&mut self, comm: ObjectId, call: &mut Call) {
        let log = self.process.books.collectives.entry(comm).or_default();
        log.count += 1;
        call.detail = Some(Detail::Collective { number: log.count, op: call.op(), kibibytes: 0 });
        let shape = |call: &Call| (call.function, call.site, call.op(), call.transfer);
        if let Some(run) = log.runs.last_mut().filter(|run| shape(&run.call) == shape(call)) {
            run.length += 1;
            return;
        }
        let earlier = log.runs.last().map_or(0, |run| run.digest_before(log.count));
        let signature = fingerprint((call.function.spec().family, call.transfer.peer, call.op(), call.transfer.count));
        log.runs.push(CollectiveRun { call: *call, length: 1, signature, earlier });
        if log.runs.len() > EARLIEST_RUNS + LATEST_RUNS {
            log.runs.remove(EARLIEST_RUNS);
            // With the next run, the shim forgets where this one ended.
            log.runs[EARLIEST_RUNS - 1].length = 1;
        }
    }
}
