//! Findings about ranks rather than calls: those that are late, stopped or gone.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::{SilentNode, Thread};
use mpitask_protocol::vitals::ExitStatus;

use crate::call_ref::CallRef;
use crate::job::Job;
use crate::process::{Located, RankRef};
use crate::sources::Sources;
use crate::stacks::own_sites;
use crate::why::cause::{Cause, Crash, Delay};
use crate::why::condition::{is_inside, may_have_moved};
use crate::why::crash::{is_aborting, raising_thread};
use crate::why::finding::{CodeRef, CodeRole, Finding};

fn latest_calls<'a>(ranks: &[Located<'a>]) -> Vec<CallRef<'a>> {
    ranks.iter().filter_map(|at| CallRef::latest(*at)).collect()
}

/// `late` starts with the rank that has been away longest, for `seconds`.
pub fn straggler(waiters: usize, late: Vec<Located>, seconds: f64) -> Finding {
    let first = late[0];
    let delay = match CallRef::latest(first) {
        _ if may_have_moved(first.process) => Delay::LocalCalls,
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
pub fn exited<'a>(ranks: &[Located<'a>], sources: &dyn Sources) -> Finding<'a> {
    let first = ranks[0];
    let crash = match CallRef::latest(first).filter(|latest| latest.note.is_none()).map(|latest| latest.call.function) {
        _ if is_aborting(&first) => Crash::Abort,
        function if raising_thread(&first).is_some() => Crash::FatalError(function),
        Some(function) => Crash::Inside(function),
        None => Crash::OutsideMpi,
    };
    let abort = |at: Located<'a>| Some(CallRef::new(at, at.books().threads.iter().find_map(Thread::abort)?));
    let sites = ranks.iter().filter_map(|at| abort(*at).or_else(|| CallRef::latest(*at)));
    let lines = ranks.iter().flat_map(|at| match has_faulted(*at) {
        true => fault_lines(*at, sources),
        false => exit_lines(*at, abort(*at)).collect(),
    });
    let lines = lines.collect();
    Finding { lines, ..Finding::new(Cause::RankExited { ranks: ranks.to_vec(), crash }, ranks.iter().copied(), sites) }
}

fn has_faulted(at: Located) -> bool {
    let is_signal = matches!(at.process.vitals.ending.and_then(|it| it.status), Some(ExitStatus::Signal(_)));
    is_signal && !is_aborting(&at) && raising_thread(&at).is_none()
}

/// The program's frames when the signal came, the innermost first.
fn fault_lines<'a>(at: Located<'a>, sources: &dyn Sources) -> Vec<CodeRef<'a>> {
    const MOST_FRAMES: usize = 4;
    let sites = at.process.stacks().first().map_or(at.books().exit_frames.to_vec(), |it| own_sites(at, it, sources));
    let roles = [CodeRole::Fault].into_iter().chain(std::iter::repeat(CodeRole::CallerOfExit));
    sites.into_iter().zip(roles).take(MOST_FRAMES).map(|(site, role)| CodeRef { at, site, role }).collect()
}

/// Where `at` has called `exit`, or what has led to its `abort`.
fn exit_lines<'a>(at: Located<'a>, abort: Option<CallRef<'a>>) -> impl Iterator<Item = CodeRef<'a>> {
    const MOST_FRAMES: usize = 3;
    // A library that raises a fatal error calls `exit` itself.
    let frames = at
        .books()
        .exit_frames
        .iter()
        .filter(move |_| abort.is_some() || CallRef::latest(at).is_none_or(|it| it.note.is_some()));
    let frames = frames.filter(move |site| abort.is_none_or(|abort| abort.call.site != **site));
    frames.take(MOST_FRAMES).enumerate().map(move |(depth, site)| {
        let of_exit = if depth == 0 { CodeRole::Exit } else { CodeRole::CallerOfExit };
        CodeRef { at, site: *site, role: abort.map_or(of_exit, |abort| CodeRole::CallerOf(abort.call)) }
    })
}
