//! The members of each communicator, window and file, with their counts of collectives.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::collective::Collectives;
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::CommId;
use mpitask_protocol::snapshot::{Call, Loss};
use rustc_hash::FxHashMap;

use super::divergence::Divergence;
use crate::job::{Job, Located};

/// A member that has the communicator in its books.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub at: Located<'a>,
    pub comm: &'a Communicator,
    pub log: Option<&'a Collectives>,
    /// How many collectives it has entered.
    pub count: u64,
    /// It has freed the communicator.
    pub has_left: bool,
}

pub struct Team<'a> {
    /// In the order of the job's processes, and never empty.
    pub seats: Vec<Seat<'a>>,
    /// No member has had a collective fail, so their counts can be compared.
    pub is_numbered: bool,
    pub divergence: Option<Divergence>,
}

pub type Teams<'a> = FxHashMap<CommId, Team<'a>>;

/// `MPI_Comm_free` is collective by the standard, but libraries do not wait in it.
pub fn is_comm_free(call: &Call) -> bool {
    call.function.spec().kind == Kind::Free && call.function.name() == "MPI_Comm_free"
}

/// Leaves out the communicators of one process.
pub fn teams<'a>(job: &Job<'a>) -> Teams<'a> {
    let mut teams = Teams::default();
    for at in &job.processes {
        let shared = at.books().communicators.iter().filter(|(_, comm)| comm.local.size > 1 || comm.remote.is_some());
        for (id, comm) in shared {
            let log = at.books().collectives.get(id);
            // A member that has freed the communicator has skipped what others do on it, not contradicted it.
            let last = log.and_then(|log| log.runs.last()).map(|last| &last.call);
            let count = log.map_or(0, |log| log.count.saturating_sub(last.is_some_and(is_comm_free).into()));
            let has_left = last.is_some_and(|call| call.function.spec().kind == Kind::Free);
            let team = teams.entry(comm.id).or_insert(Team { seats: Vec::new(), is_numbered: false, divergence: None });
            team.seats.push(Seat { at: *at, comm, log, count, has_left });
        }
    }
    for team in teams.values_mut() {
        team.is_numbered = team.seats.iter().all(|seat| !seat.at.books().losses.contains_key(&Loss::Collectives));
        team.divergence = team.is_numbered.then(|| Divergence::among(&team.seats)).flatten();
    }
    teams
}
