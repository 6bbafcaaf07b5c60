//! For how long a rank's matched calls may still be moving data. A copy between pages that are in memory leaves no
//! trace that another process could read, so each call is allowed time by its size.

use mpitask_protocol::calls::{EpochStep, Kind, Role};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommId, Peer};
use mpitask_protocol::snapshot::{Activity, Call, Detail};
use rustc_hash::FxHashMap;

use super::condition::{Condition, Load, RankState};
use super::shared_comms::SharedComms;
use crate::datatype::measures;
use crate::job::Job;
use crate::matching::{MatchState, MatchStates};
use crate::process::Located;

/// Below what a crowded CPU does with a scattered datatype, or a rank's share of a busy link or file system.
const BYTES_PER_SECOND: f64 = 20e6;

/// What all members of a communicator or window have done, if they agree on its collectives.
struct Progress {
    /// How many collectives all have entered.
    entered: u64,
    /// Since the last of them moved.
    seconds: f64,
    /// The sum of each member's largest epoch of one-sided operations.
    epoch_bytes: u64,
}

struct Loads<'m, 'a> {
    job: &'m Job<'a>,
    shared_comms: &'m SharedComms<'a>,
    states: &'m [RankState],
    progress: &'m FxHashMap<CommId, Progress>,
}

/// To each process that waits in MPI, if it has one.
pub fn add_loads<'a>(job: &Job<'a>, shared_comms: &SharedComms<'a>, states: &mut [RankState]) {
    let agreeing = shared_comms.iter().filter(|(_, shared_comm)| shared_comm.divergence.is_none());
    let progress = agreeing.map(|(id, shared_comm)| {
        let participants = || shared_comm.participants.iter();
        let entered = participants().map(|participant| participant.count()).min().unwrap_or(0);
        let seconds =
            participants().map(|participant| states[participant.at.position].seconds).fold(f64::INFINITY, f64::min);
        let epoch_bytes =
            participants().map(|participant| participant.comm.one_sided.largest_epoch).fold(0, u64::saturating_add);
        (*id, Progress { entered, seconds, epoch_bytes })
    });
    let progress = &progress.collect();
    for at in &job.processes {
        if matches!(states[at.position].condition, Condition::Blocked | Condition::Polling) {
            states[at.position].load = Loads { job, shared_comms, states, progress }.load(*at);
        }
    }
}

fn bytes(at: Located, call: &Call) -> u64 {
    let size = call.transfer.datatype.and_then(|datatype| measures(at.books(), datatype)).map_or(0, |it| it.size);
    let own = call.transfer.count.unwrap_or(0).max(0).saturating_mul(size.max(0)) as u64;
    match call.detail {
        Some(Detail::Collective { kibibytes, .. }) => own.max(u64::from(kibibytes) << 10),
        Some(Detail::Partitions(partitions)) => own.saturating_mul(partitions.into()),
        _ => own,
    }
}

impl Loads<'_, '_> {
    fn load(&self, at: Located) -> Option<Load> {
        let (books, matching) = (at.books(), self.job.matching());
        let requests = books.requests.iter().enumerate().filter(|(_, request)| request.state.is_active());
        let requests =
            requests.filter_map(|(position, it)| self.underway(at, &it.call, matching.of_request(at, position)));
        let blocking = books.threads.iter().enumerate().filter_map(|(position, thread)| match &*thread.activity {
            Activity::Inside(call) => self.underway(at, call, matching.of_thread(at, position)),
            _ => None,
        });
        let one_sided = books.current_calls().filter_map(|call| self.one_sided(call, books.communicator(call)?));
        // A partner that keeps moving has long had its data.
        let (bytes, seconds) = requests
            .chain(blocking)
            .chain(one_sided)
            .fold((0, self.states[at.position].seconds), |sum: (u64, f64), it| {
                (sum.0.saturating_add(it.0), if it.1 > 0.0 { sum.1.min(it.1) } else { sum.1 })
            });
        (bytes > 0).then(|| Load { bytes, rest: seconds - bytes as f64 / BYTES_PER_SECOND })
    }

    /// The bytes of a call whose partners are ready, and for how long they have been.
    fn underway(&self, at: Located, call: &Call, match_states: MatchStates) -> Option<(u64, f64)> {
        let spec = call.function.spec();
        if spec.kind == Kind::Send || spec.kind == Kind::Recv && match_states.receive == Some(MatchState::Unmatched) {
            return None;
        }
        let comm = at.books().communicator(call)?;
        // The receiver answers for both sides: a send may return before its data has moved, or be waited for long after.
        let has_message = matches!(match_states.receive, Some(MatchState::Matched | MatchState::Unsure));
        let seconds = if has_message || matches!(spec.kind, Kind::Mrecv | Kind::PartitionedRecv) {
            match at.books().peer(&call.transfer) {
                Some(Peer::Rank(peer)) => self.states[self.job.peer(comm, peer)?.position].seconds,
                _ => self.progress.get(&comm.id).map_or(f64::INFINITY, |all| all.seconds),
            }
        } else if spec.is_collective() && self.shared_comms.contains_key(&comm.id) {
            self.entered_by_all(call, comm)?.seconds
        } else {
            (spec.is_collective() || spec.has(Role::File) || spec.kind == Kind::Rma).then_some(f64::INFINITY)?
        };
        Some((bytes(at, call), seconds))
    }

    fn entered_by_all(&self, call: &Call, comm: &Communicator) -> Option<&Progress> {
        self.progress.get(&comm.id).filter(|all| call.number() <= Some(all.entered))
    }

    /// Likewise for what a call on `window` may have to finish: the rank's own operations, and at the end of an
    /// epoch those of its origins, which may have gone on.
    fn one_sided(&self, call: &Call, window: &Communicator) -> Option<(u64, f64)> {
        let of_all = |all: &Progress| (all.epoch_bytes, all.seconds);
        let incoming = match (call.function.spec().kind, &window.exposed_to) {
            (Kind::Epoch(EpochStep::Fence), _) => self.entered_by_all(call, window).map(of_all),
            (Kind::Epoch(EpochStep::Wait), None) => self.progress.get(&window.id).map(of_all),
            (Kind::Epoch(EpochStep::Wait), Some(origins)) => origins
                .members()
                .filter_map(|origin| {
                    let origin = self.job.process(origin?)?;
                    let theirs = origin.books().all_communicators().find(|theirs| theirs.id == window.id)?;
                    Some((theirs.one_sided.largest_epoch, self.states[origin.position].seconds))
                })
                .reduce(|a, b| (a.0.saturating_add(b.0), a.1.min(b.1))),
            _ => None,
        };
        let (bytes, seconds) = incoming.filter(|(bytes, _)| *bytes > 0).unwrap_or((0, f64::INFINITY));
        Some((bytes.saturating_add(window.one_sided.unflushed), seconds))
    }
}
