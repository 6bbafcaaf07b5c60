//! The members of each communicator, window and file, with their counts of collectives.

use mpitask_protocol::ids::CommId;
use mpitask_protocol::snapshot::Loss;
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

/// Leaves out the communicators of one process.
pub fn shared_comms<'a>(job: &'a Job<'a>) -> SharedComms<'a> {
    let mut shared_comms = SharedComms::default();
    for at in &job.processes {
        let shared = at.books().communicators.iter().filter(|(_, comm)| comm.local.size > 1 || comm.remote.is_some());
        for (id, comm) in shared {
            let log = at.books().collectives.get(id);
            let shared_comm = shared_comms.entry(comm.id).or_insert(SharedComm {
                participants: Vec::new(),
                is_numbered: false,
                divergence: None,
            });
            shared_comm.participants.push(Participant { at, comm, log });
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
