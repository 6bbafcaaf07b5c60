//! Whether a job is stuck, and who causes it.
//!
//! The wait-for graph is reduced under several rules. What stays stuck under MPI's own rules is a certain
//! deadlock. What stays stuck unless the library buffers a send or ends a collective early is a deadlock
//! after [`GRACE`], and a certain one after the stall time. What stays stuck only because polls fail, a
//! rank is stopped or data does not move is a stall, and so is what rests on books that fail the audit.

mod analyze;
mod audit;
mod backlog;
mod buffering;
mod cause;
mod comparison;
mod components;
mod condition;
mod crash;
mod diagnosis;
mod divergence;
mod environment;
mod finding;
mod graph;
mod knots;
mod narrow;
mod origins;
mod participant;
mod rank_groups;
mod recovered;
mod relations;
mod rules;
mod shared_comms;
mod suspects;
mod transfers;
mod verdict;
mod violations;
mod waits;

pub use self::analyze::{WaitAnalysis, analyze, diagnose, diagnose_signalled};
pub use self::audit::Flaw;
pub use self::backlog::Backlog;
pub use self::cause::{
    Amount, Cause, CollectiveVariant, Crash, CycleOf, Delay, Diversion, FindingKind, Given, HeldSocket, Mismatch,
    NamedPeer, Shift, Stray, Suspect,
};
pub use self::comparison::{CollectiveComparison, Disagreement, MemberSet, Participation};
pub use self::condition::{Condition, Doubt};
pub use self::diagnosis::{Diagnosis, Ending, GRACE, PATIENCE, Uncertainty, Verdict};
pub use self::divergence::Difference;
pub use self::environment::warnings;
pub use self::finding::{CodeRef, CodeRole, Finding, LibraryCall, Recurrence, Tally};
pub use self::rank_groups::RankGroup;
pub use self::relations::Awaited;
pub use self::suspects::{may_need_stacks, with_spinning_threads, worth_tracing};
pub use self::violations::{makers, violations};
