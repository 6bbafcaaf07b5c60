//! The folded wait-for graph, for Graphviz.

use std::io::{self, Write};

use mpitask_analysis::Job;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::Diagnosis;

use super::call_site::CallSite;
use super::causes::explain;
use crate::labels::{JobLabels, note_suffix};
use crate::rank_phrase::RankPhrase;
use crate::text::join;

/// `lines` must be printable.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let escaped = |line: String| line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("label=\"{}\"", join(lines.into_iter().map(escaped), r"\n"))
}

pub fn print(diagnoses: &[(&Job, Diagnosis)], sources: &dyn Sources, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "digraph waits_for {{\n  node [shape=box];")?;
    for (job, diagnosis) in diagnoses {
        let title = format!("{}: {}", printable(&job.executables()), <&str>::from(diagnosis.verdict));
        let cause = diagnosis.findings.first().map(|finding| explain(job, finding).summary);
        writeln!(out, "  subgraph cluster_{} {{\n    {};", job.id, label([title].into_iter().chain(cause)))?;
        let name = |group: &dyn std::fmt::Display| format!("\"{}.{group}\"", job.id);
        let groups = || diagnosis.groups.iter().enumerate().filter(|(_, group)| group.is_shown);
        for (position, group) in groups() {
            let mut lines = vec![RankPhrase::of(group.members.iter().copied()).to_string()];
            if let Some((site, place)) = group.call.zip(CallSite::of_group(group, sources)) {
                lines.push(format!("{}{}", site.call.function.name(), note_suffix(site.note)));
                lines.push(place.text(sources));
            }
            let style = if group.is_cause { ", color=red, penwidth=3" } else { "" };
            writeln!(out, "    {} [{}{style}];", name(&position), label(lines))?;
            for other in &group.waits_for {
                writeln!(out, "    {} -> {};", name(&position), name(other))?;
            }
            if group.waits_for_unknown {
                writeln!(out, "    {} -> {};", name(&position), name(&"unknown"))?;
            }
        }
        if groups().any(|(_, group)| group.waits_for_unknown) {
            writeln!(out, "    {} [label=\"ranks that were not heard from\", style=dashed];", name(&"unknown"))?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}
