//! Tells, of a hang under `mpitask check`, whether the program may run today because of buffering.

use mpitask_protocol::calls::{EpochStep, Flow, Kind, SendMode};

use super::cause::{Cause, FindingKind};
use super::finding::Finding;
use super::knots::Standstill;
use super::verdict::{Judge, Leniency};
use super::waits::{Need, Wait};
use crate::call_ref::CallRef;

/// Whether only `mpitask check` is sure to hold a rank in this.
fn is_strict(wait: &Wait) -> bool {
    let (spec, count) = (wait.call.function.spec(), wait.call.transfer.count);
    match (wait.need(), spec.kind) {
        (Need::Receive, _) => !matches!(spec.send_mode(), Some(SendMode::Synchronous | SendMode::Buffered)),
        (Need::Members, Kind::Collective(flow)) => flow != Flow::All || count == Some(0),
        (Need::Members, kind) => kind == Kind::Epoch(EpochStep::Fence),
        _ => false,
    }
}

impl<'a> Judge<'_, 'a> {
    /// In a checked job, rewords those `findings` of the hang `strict` that would be none if libraries used their freedom.
    pub(super) fn with_buffering(&self, strict: &Standstill<'_, 'a>, findings: Vec<Finding<'a>>) -> Vec<Finding<'a>> {
        if !self.model.job.is_checked() {
            return findings;
        }
        let lenient = self.stuck_after(f64::MAX, Leniency::Flaws);
        let held = |at| {
            strict
                .waits(at)
                .filter(|wait| is_strict(wait) && lenient.free[wait.vertex.index()])
                .map(move |wait| (at, wait))
        };
        let reword = |mut finding: Finding<'a>| {
            let held: Vec<_> = finding.calls.iter().flat_map(|it| held(it.at)).collect();
            let has_sends = held.iter().any(|(_, wait)| wait.need() == Need::Receive);
            let is_final = finding.calls.iter().any(|it| it.call.function.spec().kind == Kind::Finalize);
            match (finding.kind(), finding.cause) {
                (_, Cause::MissingReceive { sends, receivers }) => {
                    finding.cause = Cause::NeverReceived { sends, receivers }
                }
                (_, cause) if held.is_empty() || is_final => finding.cause = cause,
                (FindingKind::Cycle | FindingKind::CollectiveMissing, cause) => {
                    finding.cause = Cause::NeedsBuffering { cause: Some(Box::new(cause)), has_sends };
                }
                // The arguments may be wrong, or the receives only in another order than the sends.
                (_, cause) => {
                    let calls: Vec<CallRef> = finding.calls.clone();
                    let hidden = Finding::new(
                        Cause::NeedsBuffering { cause: None, has_sends },
                        calls.iter().map(|it| it.at),
                        calls.clone(),
                    );
                    return vec![hidden, Finding { cause, ..finding }];
                }
            }
            vec![finding]
        };
        findings.into_iter().flat_map(reword).collect()
    }
}
