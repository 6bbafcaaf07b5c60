//! The rules that differ for a job without the shim, of which nothing earlier than the current calls is known.

use itertools::Itertools;
use mpitask_protocol::calls::Kind;

use super::case::Case;
use super::collectives::{given, of_variants};
use super::near_miss::{self, Strength};
use crate::call_ref::CallRef;
use crate::why::cause::Cause;
use crate::why::divergence::Difference;
use crate::why::finding::Finding;
use crate::why::waits::{Need, collective_on_world};

/// Every rank is in a collective, and not all in the same.
pub fn collective_mismatch<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let job = case.standstill.model.job;
    let finding = || {
        case.waits_for(Need::Members).next()?;
        let calls: Vec<CallRef> = job.processes.iter().map(|at| collective_on_world(*at)).collect::<Option<_>>()?;
        let is_one_function = calls.iter().map(|it| it.call.function.spec().family).all_equal();
        let difference = if is_one_function { Difference::Root } else { Difference::Function };
        let made =
            calls.iter().filter_map(|it| Some((given(job, it.at, it.communicator()?, it.call, difference)?, *it)));
        of_variants(calls.first()?.communicator()?, None, difference, made.collect(), false)
    };
    Vec::from_iter(finding())
}

/// Without a history, a message from another sender or on another communicator is as likely to be early. So is one of a
/// Sendrecv at another line, whose receive may be complete.
pub fn tag_mismatches<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_telling = |finding: &Finding| match finding.cause {
        Cause::TagMismatch { send, receive } => {
            receive.call.function.spec().kind != Kind::Sendrecv || send.key() == receive.key()
        }
        _ => false,
    };
    near_miss::findings(case, Strength::Strong).into_iter().filter(is_telling).collect()
}
