//! Faults in how a job was started or ended, and not in its calls.

use mpitask_protocol::ids::RecordedPeer;

use super::case::Case;
use crate::call_ref::CallRef;
use crate::job::Job;
use crate::process::Located;
use crate::why::cause::Cause;
use crate::why::finding::Finding;
use crate::why::waits::Need;

/// The only rank of a job waits for a message from any other.
pub fn world_of_one<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_alone = |at: &Located| at.process.identity.world_size == Some(1) && !at.process.identity.knows_other_worlds;
    let waits = case
        .waits_for(Need::Message)
        .filter(|(at, wait)| is_alone(at) && wait.call.transfer.peer == Some(RecordedPeer::ANY));
    let finding = |receive: CallRef<'a>| Finding::new(Cause::WorldOfOne, [receive.at], [receive]);
    waits.map(|(at, wait)| finding(CallRef::new(at, wait.call))).take(1).collect()
}

/// The launcher has started several ranks, and the library has made each a world of its own.
pub fn wrong_launcher<'a>(job: &Job<'a>) -> Option<Finding<'a>> {
    let launched = job.processes.first()?.process.identity.launched_size?;
    let ranks = job.processes.iter().copied();
    let cause = Cause::WrongLauncher { launched, library: &job.processes[0].process.identity.library };
    Some(Finding::new(cause, ranks.clone(), ranks.filter_map(CallRef::latest)))
}

/// All ranks have ended, and what they have left behind keeps the launcher waiting. Also says for how many seconds.
pub fn leftovers<'a>(job: &Job<'a>) -> Option<(Finding<'a>, f64)> {
    let parents: Vec<Located> =
        job.processes.iter().copied().filter(|at| !at.process.vitals.leftovers.is_empty()).collect();
    let seconds = parents.iter().flat_map(|at| &at.process.vitals.leftovers).map(|it| it.seconds).reduce(f64::min)?;
    job.has_ended().then(|| (Finding::new(Cause::Leftovers { parents: parents.clone() }, parents, []), seconds))
}
