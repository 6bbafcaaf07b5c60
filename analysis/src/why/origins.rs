//! Adds to a finding what stacks and recorded paths say of how its ranks came to their calls.

use itertools::Itertools;
use mpitask_protocol::calls::Kind;
use mpitask_protocol::source::Source;

use super::cause::FindingKind;
use super::finding::{CodeRef, CodeRole, Finding, LibraryCall};
use crate::call_ref::{CallNote, CallRef};
use crate::grouping::grouped;
use crate::sources::Sources;
use crate::stacks::{Callers, library_function};

/// How many of a finding's calls are looked into, among those of its culprits and among the others.
const MOST_CALLS: usize = 64;

pub fn add<'a>(finding: &mut Finding<'a>, sources: &dyn Sources) {
    let (all, blames) = (&finding.calls, |call: &CallRef| finding.blames(call.at));
    let those = |are_blamed| all.iter().filter(move |call| blames(call) == are_blamed);
    let mut calls: Vec<CallRef<'a>> = those(true).take(MOST_CALLS).copied().collect();
    let of_culprits = calls.len();
    calls.extend(those(false).take(MOST_CALLS));
    add_library_calls(finding, &calls, sources);
    if depends_on_callers(finding.kind()) {
        add_callers(finding, &calls, of_culprits, sources);
    }
    finding.lines.retain(|line| !is_fortran_start(&sources.source(line.at.books(), line.site)));
}

/// gfortran adds a `main` that calls the program, and gives it some line of the program's. The program may be inlined there.
fn is_fortran_start(Source { function, file, scopes, .. }: &Source) -> bool {
    let extension = file.as_ref().and_then(|file| file.rsplit('.').next());
    function.as_deref() == Some("main") && scopes.len() <= 1 && extension.is_some_and(|it| it.starts_with(['f', 'F']))
}

/// The first `of_culprits` of `calls` are the culprits'.
fn add_callers<'a>(finding: &mut Finding<'a>, calls: &[CallRef<'a>], of_culprits: usize, sources: &dyn Sources) {
    let traced: Vec<(CallRef, Callers)> = calls.iter().map(|call| (*call, Callers::of(call, sources))).collect();
    let (culprits, _) = traced.split_at(of_culprits);
    let places = |(call, callers): &(CallRef<'a>, Callers)| {
        (call.key(), callers.sites.iter().map(|site| call.at.module_offset(*site)).collect::<Vec<_>>())
    };
    let strays = culprits.iter().filter_map(|(call, callers)| Some((call.at, callers.detour.clone()?)));
    let strays: Vec<_> = strays.collect();
    finding.detour = strays.first().map(|(_, detour)| {
        (detour.clone(), strays.iter().filter(|(_, its)| its == detour).map(|(at, _)| *at).collect())
    });
    // Where all ranks have come the same way, the way tells nothing.
    let with_stacks = traced.iter().filter(|(call, _)| !call.at.process.stacks().is_empty());
    if finding.detour.is_some() || !with_stacks.map(places).all_equal() {
        for (call, callers) in culprits {
            let role = CodeRole::CallerOf(call.call);
            finding.lines.extend(callers.sites.iter().map(|site| CodeRef { at: call.at, site: *site, role }));
        }
    }
}

/// Whether a finding of this kind is about which way a rank has taken through the program, and not about a call's arguments.
pub fn depends_on_callers(kind: FindingKind) -> bool {
    use FindingKind::*;
    matches!(kind, CollectiveMissing | CollectiveMismatch | MissingSend | MissingReceive | Cycle | LockHeld)
}

fn add_library_calls<'a>(finding: &mut Finding<'a>, calls: &[CallRef<'a>], sources: &dyn Sources) {
    let calls = calls.iter().filter(|call| call.note != Some(CallNote::LastCall));
    let named: Vec<_> = calls.map(|call| (call, library_function(call, sources))).collect();
    let is_transfer = |call: &CallRef| {
        matches!(call.call.function.spec().kind, Kind::Send | Kind::Recv | Kind::Sendrecv | Kind::Probe)
    };
    // The user can act on advice about a send or a receive of their own.
    if named.iter().any(|(call, function)| function.is_none() && is_transfer(call)) {
        return;
    }
    let in_libraries = named.into_iter().filter_map(|(call, function)| Some((call.at, function?)));
    let library_call = |alike: Vec<(_, String)>| LibraryCall {
        function: alike[0].1.clone(),
        is_culprits: alike.iter().any(|(at, _)| finding.blames(*at)),
        is_others: alike.iter().any(|(at, _)| !finding.blames(*at)),
    };
    finding.library_calls =
        grouped(in_libraries, |(_, function)| function.clone()).into_iter().map(library_call).collect();
}
