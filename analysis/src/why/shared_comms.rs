//! The members of each communicator, window and file, with their counts of collectives.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::CommId;
use mpitask_protocol::snapshot::{Call, Loss};
use rustc_hash::FxHashMap;

use super::divergence::Divergence;
use super::participant::Participant;
use crate::job::Job;

pub struct SharedComm<'a> {
    /// In the order of the job's processes, and never empty.
    pub participants: Vec<Participant<'a>>,
    /// No member has had a collective fail, so their counts can be compared.
    pub is_numbered: bool,
    pub divergence: Option<Divergence>,
}

pub type SharedComms<'a> = FxHashMap<CommId, SharedComm<'a>>;

/// `MPI_Comm_free` is collective by the standard, but libraries do not wait in it.
pub fn is_comm_free(call: &Call) -> bool {
    call.function.spec().frees_without_waiting()
}

/// Leaves out the communicators of one process.
pub fn shared_comms<'a>(job: &Job<'a>) -> SharedComms<'a> {
    let mut shared_comms = SharedComms::default();
    for at in &job.processes {
        let shared = at.books().communicators.iter().filter(|(_, comm)| comm.local.size > 1 || comm.remote.is_some());
        for (id, comm) in shared {
            let log = at.books().collectives.get(id);
            // A member that has freed the communicator has skipped what others do on it, not contradicted it.
            let last = log.and_then(|log| log.runs.last()).map(|last| &last.call);
            let count = log.map_or(0, |log| log.count.saturating_sub(last.is_some_and(is_comm_free).into()));
            let has_left = last.is_some_and(|call| call.function.spec().kind == Kind::Free);
            let shared_comm = shared_comms.entry(comm.id).or_insert(SharedComm {
                participants: Vec::new(),
                is_numbered: false,
                divergence: None,
            });
            shared_comm.participants.push(Participant { at: *at, comm, log, count, has_left });
        }
    }
    for shared_comm in shared_comms.values_mut() {
        shared_comm.is_numbered = shared_comm
            .participants
            .iter()
            .all(|participant| !participant.at.books().losses.contains_key(&Loss::Collectives));
        shared_comm.divergence =
            shared_comm.is_numbered.then(|| Divergence::among(&shared_comm.participants)).flatten();
    }
    shared_comms
}
