//! Threads of one rank that are in each other's way.

use mpitask_protocol::snapshot::Activity;

use super::case::Case;
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::stacks::kept_from_gil;
use crate::why::cause::Cause;
use crate::why::finding::{CodeRef, CodeRole, Finding};

pub fn collectives_at_once<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let conflict = |at: &Located<'a>| {
        let inside = at.books().threads.iter().filter_map(|thread| match &*thread.activity {
            Activity::Inside(call) if call.number().is_some() => Some(call),
            _ => None,
        });
        let comm = inside.clone().find(|a| inside.clone().filter(|b| a.comm == b.comm).count() > 1)?.comm;
        let sites: Vec<CallRef> = inside.filter(|call| call.comm == comm).map(|call| CallRef::new(*at, call)).collect();
        Some(Finding::new(Cause::ThreadConflict { calls: sites.clone() }, [*at], sites))
    };
    case.knot.members.iter().filter_map(conflict).collect()
}

/// A thread waits in MPI with the lock of Python's interpreter, which keeps another from the call that would free it.
pub fn gil_held<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let (mut holders, mut lines) = (Vec::new(), Vec::new());
    // A rank that waits only for one that has finished would wait without the lock too.
    for at in case.knot.members.iter().filter(|at| case.knot.members.len() > 1 && !at.process.stacks().is_empty()) {
        for thread in &at.books().threads {
            let Activity::Inside(call) = &*thread.activity else { continue };
            let waiting = kept_from_gil(*at, thread.tid, case.sources);
            holders.extend(waiting.first().map(|_| CallRef::new(*at, call)));
            lines.extend(waiting.into_iter().map(|site| CodeRef { at: *at, site, role: CodeRole::AwaitsGil }));
        }
    }
    if holders.is_empty() {
        return Vec::new();
    }
    let culprits: Vec<Located> = holders.iter().map(|call| call.at).collect();
    vec![Finding { lines, ..Finding::new(Cause::GilHeld { calls: holders.clone() }, culprits, holders) }]
}
