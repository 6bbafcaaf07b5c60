//! The lines of a finding that are not MPI calls: callers, an exit, a fault, a thread that waits for Python's lock.

use mpitask_analysis::grouped;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::{CodeRef, CodeRole};

use crate::labels::source_label;
use crate::line::{Line, LineRole};
use crate::rank_phrase::RankPhrase;

pub fn role_label(role: CodeRole) -> &'static str {
    match role {
        CodeRole::CallerOf(_) | CodeRole::CallerOfExit => "called from",
        CodeRole::Exit => "exited at",
        CodeRole::Fault => "got the signal at",
        CodeRole::AwaitsGil => "another thread waits at",
    }
}

/// Ranks at one line fold. At most `most` lines are shown, each with its text.
pub fn rows<'a>(lines: &[CodeRef<'a>], most: usize, sources: &dyn Sources) -> Vec<Line<'a>> {
    let alike = grouped(lines, |line| (role_label(line.role), line.at.module_offset(line.site)));
    let mut rows = Vec::new();
    for lines in alike.iter().take(most) {
        let CodeRef { at, site, role } = *lines[0];
        let (ranks, source) = (RankPhrase::of(lines.iter().map(|line| line.at)), sources.source(at.books(), site));
        rows.push(Line::about(format!("  {ranks}  {} {}", role_label(role), source_label(&source)), at, site));
        rows.extend(source.text.map(|text| Line::new(LineRole::Quotation, format!("    | {}", printable(&text)))));
    }
    rows
}
