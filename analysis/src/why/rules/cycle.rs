//! Ranks that wait for one another, where nothing more specific can be said.

use mpitask_protocol::calls::{Kind, SendMode};
use mpitask_protocol::ids::RecordedPeer;

use super::case::Case;
use super::messages::skipped_send;
use crate::call_ref::{CallNote, CallRef};
use crate::why::cause::{Cause, CycleOf};
use crate::why::finding::Finding;
use crate::why::waits::{Need, is_buffered};

/// For how many of a cycle's receives the senders are compared. Each comparison looks at all ranks.
const MOST_COMPARED: usize = 4;

/// One rank collects from any source, and some of those that wait for it have sent it less than the rest.
fn missing_answer<'a>(case: &Case<'_, 'a>) -> Option<Finding<'a>> {
    let collecting = case.first_receives().filter(|receive| receive.call.transfer.peer == Some(RecordedPeer::ANY));
    collecting.take(MOST_COMPARED).find_map(|receive| skipped_send(case, &[receive], |sender| case.has(*sender)))
}

pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    if let Some(finding) = missing_answer(case) {
        return vec![finding];
    }
    let members = &case.knot.members;
    let mut sites = Vec::new();
    for (at, wait) in case.waits() {
        // A buffered send has returned, and the rank is in the call that empties the buffer.
        if is_buffered(wait.call) {
            sites.push(CallRef::new(at, wait.call).noting(CallNote::Sent));
            sites.extend(CallRef::latest(at));
        } else {
            sites.push(CallRef::new(at, wait.call));
        }
    }
    let are_all = |need| case.waits().all(|(_, wait)| wait.need() == need);
    let specs = || sites.iter().map(|site| site.call.function.spec());
    let calls = if are_all(Need::Message) {
        CycleOf::Receives
    } else if are_all(Need::Receive) {
        CycleOf::Sends { has_synchronous: specs().any(|spec| spec.send_mode() == Some(SendMode::Synchronous)) }
    } else if are_all(Need::Group) {
        CycleOf::Groups
    } else {
        CycleOf::OtherCalls { has_epoch: specs().any(|spec| matches!(spec.kind, Kind::Epoch(_))) }
    };
    let empties_buffer = sites.iter().any(|site| is_buffered(site.call));
    vec![Finding::new(Cause::Cycle { ranks: members.clone(), calls, empties_buffer }, members.iter().copied(), sites)]
}
