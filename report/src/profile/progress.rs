//! What `why` says of a job that is not stuck.

use mpitask_analysis::profile::{JobProfile, LongLoop};
use mpitask_analysis::sources::Sources;

use super::{call_label, explain_cost};
use crate::text::{join, percent, spoken, with_commas};

/// The call rate and share of time in MPI, the main finding, and a loop that has gone on for long.
pub fn progress(profile: &JobProfile, sources: &dyn Sources) -> String {
    let rate = match profile.calls_per_second() {
        rate @ ..9.95 => format!("{rate:.1}"),
        rate => with_commas(rate.round() as u64),
    };
    let pace = format!("{rate} calls a second per rank, {} of the time in MPI.", percent(profile.in_mpi(|_| true)));
    let finding = profile.findings.first().map(|it| explain_cost(it, sources).summary + " `mpitask profile` has more.");
    let repeated = profile.long_loop().map(|LongLoop { calls, seconds }| {
        let counted = calls
            .into_iter()
            .map(|(call, count)| format!("{} {} times", call_label(call, sources), with_commas(count)));
        format!(
            "For {}, each rank has repeated the same calls; on rank {}, {}.",
            spoken(seconds),
            profile.ranks[0].at.rank(),
            join(counted, ", ")
        )
    });
    join([pace].into_iter().chain(finding).chain(repeated), " ")
}
