//! What stacks alone say of a job: which MPI call each rank is in, and where in the program.

use std::collections::BTreeSet;

use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::{Node, NodeSnapshot, Process};

use super::frames::{Owner, StackFrame, steps};
use super::own::{OwnFrame, position_outside};
use crate::grouping::grouped;
use crate::process::Located;
use crate::sources::{SourceMap, Sources};

/// Ranks that are in the same MPI call at the same line, or outside MPI in the same function.
pub struct StackGroup<'a> {
    pub members: Vec<Located<'a>>,
    pub call: Option<String>,
    /// Without a line if the members are at different ones.
    pub own: Option<OwnFrame>,
}

/// The MPI call, and the program's own frame.
type Position = (Option<String>, Option<OwnFrame>);

/// Of the first thread that is in MPI, or else of the one that matters most.
fn position(at: Located, sources: &dyn Sources) -> Option<Position> {
    let call = |steps: &[StackFrame]| {
        let own = steps.iter().rposition(|step| step.owner == Owner::Program).unwrap_or(0);
        steps[own..].iter().find(|step| step.owner == Owner::Mpi)?.function.clone()
    };
    let threads: Vec<_> = at.process.stacks().iter().map(|stack| steps(at, stack, false, sources)).collect();
    threads.first()?;
    let in_mpi = threads.iter().find_map(|steps| Some((Some(call(steps)?), OwnFrame::among(steps))));
    Some(in_mpi.unwrap_or_else(|| (None, position_outside(at, sources))))
}

/// The smallest first. Ranks without a stack are in none.
pub fn stack_groups<'a>(processes: &[Located<'a>], sources: &dyn Sources) -> Vec<StackGroup<'a>> {
    let positions = processes.iter().filter_map(|at| Some((*at, position(*at, sources)?)));
    let groups = grouped(positions, |(_, (call, own))| {
        // A rank that computes is at another line each time.
        let line = own
            .as_ref()
            .filter(|own| call.is_some() || own.via.is_some())
            .map(|own| (own.step.code_location(), own.via.clone()));
        (call.clone(), own.as_ref().map(|own| own.step.function.clone()), line)
    });
    let place = |group: Vec<(Located<'a>, Position)>| {
        let members = group.iter().map(|(at, _)| *at).collect();
        let lines: BTreeSet<_> = group.iter().map(|(_, (_, own))| own.as_ref().map(|own| own.step.line)).collect();
        let (_, (call, mut own)) = group.into_iter().next()?;
        own.iter_mut().filter(|_| lines.len() > 1).for_each(|own| own.step.line = None);
        Some(StackGroup { members, call, own })
    };
    let mut places: Vec<StackGroup> = groups.into_iter().filter_map(place).collect();
    places.sort_by_key(|place| (place.members.len(), place.call.is_some(), place.members[0].rank()));
    places
}

/// Whether a process has entered or left an MPI call between two looks at its stacks.
pub fn has_changed_call(before: &Process, now: &Process) -> bool {
    let (host, processes, machine) = Default::default();
    let snapshot = NodeSnapshot { job: JobId(0), host, taken: 0.0, level: Level::Sites, processes, machine };
    let anywhere = Node { id: NodeId(0), snapshot };
    let call = |process| {
        let found = position(Located { node: &anywhere, process, position: 0 }, &SourceMap::default());
        found.map(|(call, own)| call.map(|it| (it, own.map(|own| own.step.site))))
    };
    call(before).zip(call(now)).is_some_and(|(before, now)| before != now)
}
