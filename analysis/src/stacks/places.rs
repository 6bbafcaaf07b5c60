//! What stacks alone say of a job: which MPI call each rank is in, and where in the program.

use super::{OwnFrame, Owner, Step, steps};
use crate::describe::{SourceMap, Sources};
use crate::why::grouped;
use crate::{Job, Located};

/// Ranks that are in the same MPI call at the same line, or outside MPI in the same function.
pub struct Place<'a> {
    pub members: Vec<Located<'a>>,
    pub call: Option<String>,
    /// That of the first member.
    pub own: Option<OwnFrame>,
}

/// Of the first thread that is in MPI, or else of the main one.
fn position(at: Located, sources: &dyn Sources) -> Option<(Option<String>, Option<OwnFrame>)> {
    let call = |steps: &[Step]| {
        let own = steps.iter().rposition(|step| step.owner == Owner::Program).unwrap_or(0);
        steps[own..].iter().find(|step| step.owner == Owner::Mpi)?.function.clone()
    };
    let threads: Vec<_> = at.process.stacks().iter().map(|stack| steps(at, stack, false, sources)).collect();
    let steps = threads.iter().find(|steps| call(steps).is_some()).or(threads.first())?;
    Some((call(steps), OwnFrame::among(steps)))
}

/// The smallest first. Ranks without a stack are in none.
pub fn places<'a>(job: &Job<'a>, sources: &dyn Sources) -> Vec<Place<'a>> {
    let positions = job.processes.iter().filter_map(|at| Some((*at, position(*at, sources)?)));
    let groups = grouped(positions, |(_, (call, own))| {
        let line = own.as_ref().filter(|_| call.is_some()).map(|own| own.step.location());
        (call.clone(), own.as_ref().map(|own| own.step.name()), line)
    });
    let place = |group: Vec<(Located<'a>, _)>| {
        let members = group.iter().map(|(at, _)| *at).collect();
        group.into_iter().next().map(|(_, (call, own))| Place { members, call, own })
    };
    let mut places: Vec<Place> = groups.into_iter().filter_map(place).collect();
    places.sort_by_key(|place| (place.members.len(), place.call.is_some(), place.members[0].rank()));
    places
}

/// Whether a process has entered or left an MPI call between two looks at its stacks.
pub fn has_changed_call(before: Located, now: Located) -> bool {
    let call =
        |at| position(at, &SourceMap::default()).map(|(call, own)| call.map(|it| (it, own.map(|own| own.step.site))));
    call(before).zip(call(now)).is_some_and(|(before, now)| before != now)
}
