//! Stacks in words: why there are none, and what they say of ranks that the books say little of.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_analysis::sources::Sources;
use mpitask_analysis::stacks::{
    OwnFrame, StackFrame, StackGroup, StackTree, TreeNode, positions_outside, stack_groups,
};
use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, Located, grouped};
use mpitask_protocol::stack::{Refusal, Trace};

use crate::cells::blank_if_none;
use crate::columns;
use crate::labels::{frame_label, frame_name};
use crate::line::{Line, LineRole};
use crate::rank_phrase::RankPhrase;
use crate::text::{capitalized, counted};

/// Why, and what to do about it.
pub fn refusal(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Yama(1) => "ptrace is refused, since kernel.yama.ptrace_scope is 1; start the job with `MPITASK_PTRACE=1 mpitask run`, or have an administrator set it to 0".to_owned(),
        Refusal::Yama(scope) => format!("ptrace is refused, since kernel.yama.ptrace_scope is {scope}; only an administrator can lower it"),
        Refusal::Traced(tracer) => format!("ptrace is refused, since {} is attached; detach it, or ask it for the stack", printable(tracer)),
        Refusal::NotDumpable => "ptrace is refused, since the process is not dumpable; make its executable readable and not setuid, and do not clear PR_SET_DUMPABLE".to_owned(),
        Refusal::Forbidden => "ptrace is refused, by seccomp, SELinux or AppArmor; have an administrator allow it, or give the container CAP_SYS_PTRACE".to_owned(),
        Refusal::Busy => "it is busy in large reads or writes, or other system calls that a pause could cut short; try again later".to_owned(),
        Refusal::Ended => "it had ended".to_owned(),
        Refusal::OutOfTime => "it took too long; a file system may hang there, or else select fewer ranks".to_owned(),
        Refusal::Failed(why) => printable(why),
    }
}

/// The ranks that have no stack for each reason.
pub fn refused<'a>(processes: impl IntoIterator<Item = Located<'a>>) -> BTreeMap<&'a Refusal, Vec<Located<'a>>> {
    let mut ranks: BTreeMap<&Refusal, Vec<Located>> = BTreeMap::new();
    for at in processes {
        if let Some(Trace::Refused(why)) = at.process.trace.as_deref() {
            ranks.entry(why).or_default().push(at);
        }
    }
    ranks
}

pub fn refusals<'a>(processes: impl IntoIterator<Item = Located<'a>>) -> Vec<String> {
    refused(processes)
        .into_iter()
        .map(|(why, ranks)| format!("no stack of {}: {}", RankPhrase::of(ranks), refusal(why)))
        .collect()
}

/// A table of ranks, what they do and their own frame, with the text of each line.
fn table<'a>(rows: &[(&[Located<'a>], String, Option<&OwnFrame>)], sources: &dyn Sources) -> Vec<Line<'a>> {
    let cells = |(ranks, what, own): &(&[Located], String, Option<&OwnFrame>)| {
        let place = own.map(|OwnFrame { step, via }| {
            frame_label(step) + &via.as_ref().map(|via| format!("  (in {})", printable(via))).unwrap_or_default()
        });
        columns::Row::from(vec![
            RankPhrase::of(ranks.iter().copied()).to_string(),
            what.clone(),
            place.unwrap_or_default(),
        ])
    };
    let mut lines = Vec::new();
    for (text, (ranks, _, own)) in columns::indented(&rows.iter().map(cells).collect::<Vec<_>>()).into_iter().zip(rows)
    {
        let site = own.filter(|own| own.step.line.is_some()).map(|own| own.step.site);
        lines.push(Line { site: site.map(|site| (ranks[0], site)), ..text.into() });
        let quoted = site.and_then(|site| sources.source(ranks[0].books(), site).text);
        lines.extend(quoted.map(|text| Line::new(LineRole::Quotation, format!("    | {}", printable(&text)))));
    }
    lines
}

/// Where those of `ranks` that have stacks are now.
pub(crate) fn positions<'a>(
    ranks: impl Iterator<Item = Located<'a>>,
    most: usize,
    sources: &dyn Sources,
) -> Vec<Line<'a>> {
    let known = ranks.flat_map(|at| positions_outside(at, sources).into_iter().map(move |own| (at, own)));
    let alike = grouped(known, |(_, own)| (frame_name(&own.step), frame_label(&own.step)));
    let groups: Vec<(Vec<Located>, Vec<OwnFrame>)> = alike.into_iter().map(|group| group.into_iter().unzip()).collect();
    let words = |own: &OwnFrame| {
        if own.step.function.is_some() { format!("now in {}", frame_name(&own.step)) } else { "now at".to_owned() }
    };
    let rows = groups.iter().map(|(ranks, own)| (&ranks[..], words(&own[0]), own.first()));
    table(&rows.take(most).collect::<Vec<_>>(), sources)
}

/// The workers of torchrun have none.
fn has_mpi(place: &StackGroup) -> bool {
    place.members.iter().any(|at| at.process.identity.abi.is_some() || !at.process.identity.library.is_empty())
}

/// Which ranks differ from the rest.
fn contrast(places: &[StackGroup]) -> String {
    let subject = |places: &[StackGroup]| RankPhrase::of(places.iter().flat_map(|place| place.members.iter().copied()));
    let whereabouts = |place: &StackGroup| {
        let own = place
            .own
            .as_ref()
            .filter(|_| !has_mpi(place))
            .map(|own| own.via.clone().unwrap_or_else(|| frame_name(&own.step)));
        place.call.clone().or(own).map_or("outside MPI".to_owned(), |it| format!("in {}", printable(&it)))
    };
    capitalized(&match places {
        [] => "no stack could be taken.".to_owned(),
        [only] if only.members.len() == 1 => format!("{} {}.", subject(places).does("is", "are"), whereabouts(only)),
        [only] => format!("no rank differs: all are {}, in the same function.", whereabouts(only)),
        [odd @ .., usual] if usual.members.len() > odd[odd.len() - 1].members.len() => format!(
            "{} from the {} that are {}.",
            subject(odd).does("differs", "differ"),
            counted(usual.members.len(), "rank"),
            whereabouts(usual)
        ),
        _ => format!("the ranks are in {} places, and none has the most.", places.len()),
    })
}

/// The body of a report on a job that has no shim.
pub(crate) fn unmonitored<'a>(
    job: &Job<'a>,
    shown: &[Located<'a>],
    most: usize,
    sources: &dyn Sources,
) -> Vec<Line<'a>> {
    let (summary, places) = (contrast(&stack_groups(&job.processes, sources)), stack_groups(shown, sources));
    let row = |place: &'_ StackGroup<'a>| match (&place.call, &place.own) {
        (Some(call), _) => printable(call),
        (None, Some(own)) if !has_mpi(place) => format!("in {}", frame_name(&own.step)),
        (None, Some(own)) if own.step.function.is_some() => format!("outside MPI, in {}", frame_name(&own.step)),
        (None, _) => "outside MPI".to_owned(),
    };
    let rows: Vec<_> =
        places.iter().take(most).map(|place| (&place.members[..], row(place), place.own.as_ref())).collect();
    let mut lines = vec![Line::new(LineRole::Summary, summary)];
    lines.extend(table(&rows, sources));
    lines.extend(
        (places.len() > most).then(|| format!("  and {} more; `mpitask why -l` lists all", places.len() - most).into()),
    );
    let named = job.processes.first().and_then(|at| at.process.identity.slurm).map(|slurm| format!(" --job {slurm}"));
    let has_moved = |at: &Located| at.process.motion.as_ref().is_some_and(|motion| motion.moved);
    let moved: Vec<Located> = job.processes.iter().copied().filter(has_moved).collect();
    if !moved.is_empty() {
        let text = format!(
            "{} elsewhere a moment earlier, so the job may be making progress.",
            RankPhrase::of(moved).does("was", "were")
        );
        lines.push(Line::new(LineRole::Remark, capitalized(&text)));
    }
    let advice = format!("Next: `mpitask stack{}` shows the whole stacks.", blank_if_none(named));
    lines.push(Line::new(LineRole::Advice, advice));
    lines
}

/// One line of a drawn tree of stacks.
pub struct Branch<'t> {
    /// `None` where the ranks are those of the line above.
    pub ranks: Option<&'t BTreeSet<u32>>,
    /// The lines that lead to the frame, in ASCII.
    pub indent: String,
    pub step: &'t StackFrame,
}

/// A frame is indented only where stacks part.
pub fn branches(tree: &StackTree) -> Vec<Branch<'_>> {
    let below = |siblings: &[usize], indent: &str| {
        let lines = |(position, vertex): (usize, &usize)| {
            let (own, later) = match siblings.len() {
                1 => ("", ""),
                count if position + 1 < count => ("+- ", "|  "),
                _ => ("`- ", "   "),
            };
            (*vertex, format!("{indent}{own}"), format!("{indent}{later}"))
        };
        siblings.iter().enumerate().rev().map(lines).collect::<Vec<_>>()
    };
    let (mut open, mut branches) = (below(&tree.roots, ""), Vec::new());
    while let Some((vertex, indent, later)) = open.pop() {
        let TreeNode { step, ranks, children, .. } = &tree.vertices[vertex];
        open.extend(below(children, &later));
        branches.push(Branch { ranks: (branches.is_empty() || indent != later).then_some(ranks), indent, step });
    }
    branches
}
