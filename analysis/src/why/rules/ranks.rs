//! Findings about ranks rather than calls: those that are late, stopped or gone.

use mpitask_protocol::calls::{Flow, Kind, Making, Role, Spec};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::{SilentNode, Thread};

use crate::call_ref::{CallNote, CallRef};
use crate::job::Job;
use crate::process::{Located, RankRef};
use crate::why::cause::{Cause, Crash, Delay, Suspect};
use crate::why::condition::is_inside;
use crate::why::crash::{is_aborting, raising_thread};
use crate::why::finding::Finding;

fn latest_calls<'a>(ranks: &[Located<'a>]) -> Vec<CallRef<'a>> {
    ranks.iter().filter_map(|at| CallRef::latest(*at)).collect()
}

/// `late` starts with the rank that has been away longest, for `seconds`.
pub fn straggler(waiters: usize, late: Vec<Located>, seconds: f64) -> Finding {
    let first = late[0];
    let delay = match CallRef::latest(first) {
        _ if raising_thread(&first).is_some() => Delay::ErrorHandler,
        _ if is_inside(first.process, Kind::Finalize) => Delay::FinalizeCallbacks,
        _ if first.process.vitals.is_in_callback => Delay::Callback,
        Some(CallRef { call, note: None, .. }) if call.function.spec().polls() => Delay::BetweenPolls,
        Some(CallRef { note: None, .. }) => Delay::OtherThread,
        _ => Delay::OutsideMpi,
    };
    let calls = latest_calls(&late);
    Finding::new(Cause::Straggler { late: late.clone(), waiters, seconds, delay }, late, calls)
}

pub fn startup<'a>(job: &Job, waiters: &[Located<'a>]) -> Finding<'a> {
    let absent: Vec<WorldRank> = job.each_missing_rank().collect();
    let culprits = absent.iter().map(|rank| RankRef { job: job.id, rank: *rank }).collect();
    Finding {
        culprits,
        ..Finding::new(Cause::Startup { waiters: waiters.to_vec(), absent }, [], latest_calls(waiters))
    }
}

pub fn stopped<'a>(ranks: &[Located<'a>], is_whole_job: bool) -> Finding<'a> {
    let cause = if is_whole_job { Cause::JobSuspended } else { Cause::RankStopped { ranks: ranks.to_vec() } };
    Finding::new(cause, ranks.iter().copied(), latest_calls(ranks))
}

/// A node that does not answer may be the cause of any wait.
pub fn silent(nodes: Vec<&SilentNode>) -> Finding<'_> {
    let ranks = nodes.iter().flat_map(|node| node.ranks.iter().map(|rank| RankRef { job: node.job, rank: *rank }));
    let mut culprits: Vec<RankRef> = ranks.collect();
    culprits.sort_unstable();
    Finding { culprits, ..Finding::new(Cause::NodeSilent { nodes }, [], []) }
}

/// `ranks` starts with the first that ended.
pub fn exited<'a>(ranks: &[Located<'a>]) -> Finding<'a> {
    let first = ranks[0];
    let crash = match CallRef::latest(first).filter(|latest| latest.note.is_none()).map(|latest| latest.call.function) {
        _ if is_aborting(&first) => Crash::Abort,
        function if raising_thread(&first).is_some() => Crash::FatalError(function),
        Some(function) => Crash::Inside(function),
        None => Crash::OutsideMpi,
    };
    let abort = |at: Located<'a>| Some(CallRef::new(at, at.books().threads.iter().find_map(Thread::abort)?));
    let sites = ranks.iter().filter_map(|at| abort(*at).or_else(|| CallRef::latest(*at)));
    Finding::new(Cause::RankExited { ranks: ranks.to_vec(), crash }, ranks.iter().copied(), sites)
}

pub fn no_progress(sites: Vec<CallRef>) -> Finding {
    let any = |test: fn(&Spec) -> bool| sites.iter().any(|site| test(site.call.function.spec()));
    let suspect = if any(|spec| spec.kind == Kind::NewComm(Making::FromGroup)) {
        Suspect::GroupMembers
    } else if sites.iter().any(|site| site.call.function.spec().has(Role::Op) && site.call.op().is_none()) {
        Suspect::ReductionFunction
    } else if any(|spec| spec.has(Role::File) || spec.has(Role::FileAt) || spec.kind == Kind::NewFile) {
        Suspect::FileSystem
    } else if any(|spec| spec.kind == Kind::Collective(Flow::Neighbors) || spec.has_counts_per_member()) {
        Suspect::CountsOrNeighbors
    } else {
        Suspect::LibraryOrNetwork
    };
    let waiters: Vec<Located> = sites.iter().map(|site| site.at).collect();
    Finding::new(Cause::NoProgress { waiters: waiters.clone(), suspect, sockets: Vec::new() }, waiters, sites)
}

/// All ranks are in `MPI_Finalize`, which some libraries do not leave while a message is on its way.
pub fn stuck_in_finalize<'a>(job: &'a Job<'a>, waiters: &[Located<'a>]) -> Vec<Finding<'a>> {
    let unreceived = job.matching().unreceived().filter(|message| message.certain).filter_map(|message| {
        let (send, receiver) =
            (CallRef::new(message.source.at, message.sent_by?).noting(CallNote::Sent), message.destination.at);
        Some(Finding::new(Cause::UnreceivedAtFinalize { send, receiver }, [send.at, receiver], [send]))
    });
    Finding::merge(unreceived.chain([no_progress(latest_calls(waiters))]).collect())
}
