//! The likely cause of a hang in a job without the shim, of which only the current calls are known.
//!
//! Messages that were sent earlier, and collectives that a rank has passed, are not known. So nothing here is a verdict.

use super::condition::Condition;
use super::diagnosis::{Uncertainty, Verdict};
use super::rules::{self, ranks};
use super::verdict::{Judge, Judgement, Leniency};
use crate::process::Located;

impl<'a> Judge<'_, 'a> {
    pub(super) fn likely_cause(&self) -> Judgement<'a> {
        let (model, standstill) = (self.model, self.stuck_after(0.0, Leniency::Nothing));
        let those =
            |condition| model.those(condition).map(|position| model.job.processes[position]).collect::<Vec<_>>();
        let (stuck, stopped): (Vec<Located>, _) = (standstill.stuck().collect(), those(Condition::Stopped));
        let judgement = if !stuck.is_empty() {
            let findings = rules::findings(&standstill, self.sources);
            Judgement { free: Some(standstill.free), ..Judgement::new(Verdict::Unknown, findings, stuck) }
        } else if !stopped.is_empty() {
            let are_all = stopped.len() == model.job.processes.len() && model.job.missing_ranks().is_empty();
            Judgement::new(Verdict::Unknown, vec![ranks::stopped(&stopped, are_all)], Vec::new())
        } else {
            let late = self.stragglers().or_else(|| self.only_ranks_outside(those(Condition::Outside)));
            let (findings, waiters) = late.map(|(finding, waiters)| (vec![finding], waiters)).unwrap_or_default();
            Judgement::new(Verdict::Unknown, findings, waiters)
        };
        Judgement { uncertainty: Some(Uncertainty::Unmonitored), ..judgement }
    }

    /// Whom a rank waits for may be unknown, as in `MPI_Waitall`. But if all others stand still in MPI, only these can end that.
    fn only_ranks_outside(&self, outside: Vec<Located<'a>>) -> Option<(super::Finding<'a>, Vec<Located<'a>>)> {
        let (job, waiters): (_, Vec<Located>) = (self.model.job, self.waiters().collect());
        let are_all = outside.len() + waiters.len() == job.processes.len() && job.missing_ranks().is_empty();
        (are_all && (1..=waiters.len()).contains(&outside.len()))
            .then(|| (ranks::straggler(waiters.len(), outside, 0.0), waiters))
    }
}
