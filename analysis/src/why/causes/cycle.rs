//! Ranks that wait for one another, where nothing more specific can be said.

use mpitask_protocol::calls::Kind as CallKind;
use mpitask_protocol::calls::SendMode;

use super::Case;
use crate::why::finding::{Finding, Kind, Mention, Subject};
use crate::why::waits::{Need, is_buffered};

pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let members = &case.knot.members;
    let mut sites = Vec::new();
    for (at, wait) in case.waits() {
        // A buffered send has returned, and the rank is in the call that empties the buffer.
        if is_buffered(wait.call) {
            sites.push(Mention::new(at, wait.call).noting("sent"));
            sites.extend(Mention::latest(at));
        } else {
            sites.push(Mention::new(at, wait.call));
        }
    }
    let subject = Subject::of(members.iter().copied());
    let are_all = |need| case.waits().all(|(_, wait)| wait.need == need);
    let what = if are_all(Need::Message) {
        subject.does(
            "waits for a message from itself, which it has not sent",
            "wait to receive from one another, and none of them sends",
        )
    } else if are_all(Need::Receive) {
        subject.does("sends to itself, and is not receiving", "send to one another, and none of them receives")
    } else {
        subject.does("waits for itself", "wait for one another")
    };

    let is_synchronous = |site: &Mention| site.call.function.spec().send_mode() == Some(SendMode::Synchronous);
    let advice = if sites.iter().any(|site| is_buffered(site.call)) {
        "receive first; detaching or flushing the buffer waits until its messages have been delivered."
    } else if are_all(Need::Message) {
        subject.pick(
            "check the source rank; if it is meant, send with MPI_Isend before receiving.",
            "let one rank send before it receives, or use MPI_Sendrecv; or look for a send that was skipped.",
        )
    } else if are_all(Need::Receive) && !sites.iter().any(is_synchronous) {
        "use MPI_Sendrecv, or post MPI_Irecv before sending; MPI buffers only small sends."
    } else if are_all(Need::Receive) {
        "use MPI_Sendrecv, or post MPI_Irecv before sending."
    } else if sites.iter().any(|site| matches!(site.call.function.spec().kind, CallKind::Epoch(_))) {
        "pair every MPI_Win_start with an MPI_Win_post, and complete the epoch before waiting for other ranks."
    } else {
        "change the order of these calls on one rank, or make one of them nonblocking."
    };
    vec![Finding::new(Kind::Cycle, format!("Cycle: {what}."), advice, members.iter().copied(), sites)]
}
