//! How a rank ended, and what it was doing then.

use mpitask_analysis::datatype::{derived, measures};
use mpitask_analysis::sources::Sources;
use mpitask_analysis::{CallRef, Job, Located, Task};
use mpitask_protocol::snapshot::{Call, Thread};
use mpitask_protocol::vitals::ExitStatus;

use crate::cells::Cells;
use crate::datatype::tree;
use crate::labels::{JobLabels, SourceLabels};
use crate::line::Line;

const MOST_CALLS: usize = 5;
const MOST_TREE_LINES: usize = 3;

/// `site` is the call that the rank died in, or its last.
pub fn last_moments<'a>(job: &'a Job<'a>, site: &CallRef<'a>, is_whole: bool, sources: &dyn Sources) -> Vec<Line<'a>> {
    let (task, books) = (Task { job, at: site.at, thread: None }, site.at.books());
    let cells = Cells::new(sources);
    let most = |usual| if is_whole { usize::MAX } else { usual };
    let mut lines = Vec::new();

    // A one-sided operation may take effect only in the call that completes it.
    let unflushed = || books.unflushed.iter().filter(|it| site.note.is_none() && it.latest.comm == site.call.comm);
    let pending = unflushed().filter(|it| it.latest != *site.call).take(most(1));
    lines.extend(pending.map(|it| format!("  with {}", cells.unflushed(&task, it))));
    if site.call.second.is_some() {
        lines.push(format!("  in full: {}", cells.sentence(&task, site.call)));
    }
    let calls = [site.call].into_iter().chain(unflushed().take(most(1)).map(|it| &it.latest));
    let mut described = Vec::new();
    for datatype in calls.flat_map(Call::datatypes) {
        let (Some(built), Some(measures)) = (derived(books, datatype), measures(books, datatype)) else { continue };
        if !described.contains(&datatype) {
            described.push(datatype);
            let (label, origin) = (job.type_label(books, datatype), cells.sources.location(books, built.origin.site));
            lines.push(format!(
                "  {label} has {} bytes in an extent of {}, from {origin}:",
                measures.size, measures.extent
            ));
            lines.extend(tree(books, datatype).iter().take(most(MOST_TREE_LINES)).map(|line| format!("  {line}")));
        }
    }

    let mut lines: Vec<Line> = lines.into_iter().map(Line::from).collect();
    let before_it = |thread: &Thread| thread.history.iter().rposition(|past| past.call == *site.call);
    let earlier =
        books.threads.iter().find_map(|thread| Some(&thread.history[..before_it(thread)?])).unwrap_or_default();
    if !earlier.is_empty() {
        lines.push("Its calls before that, oldest first:".to_owned().into());
        let latest = &earlier[earlier.len().saturating_sub(most(MOST_CALLS))..];
        lines.extend(
            latest
                .iter()
                .map(|past| Line::of_call(format!("  {}", cells.sentence(&task, &past.call)), task.at, &past.call)),
        );
    }
    lines
}

/// Such as `was ended by SIGSEGV`.
pub(crate) fn manner_of_death(at: Located) -> String {
    const SIGNALS: [(u8, &str); 11] = [
        (1, "HUP"),
        (2, "INT"),
        (4, "ILL"),
        (6, "ABRT"),
        (7, "BUS"),
        (8, "FPE"),
        (9, "KILL"),
        (11, "SEGV"),
        (13, "PIPE"),
        (15, "TERM"),
        (24, "XCPU"),
    ];
    match at.process.vitals.ending.and_then(|ending| ending.status) {
        Some(ExitStatus::Signal(signal)) => match SIGNALS.iter().find(|(number, _)| *number == signal) {
            Some((_, name)) => format!("was ended by SIG{name}"),
            None => format!("was ended by signal {signal}"),
        },
        Some(ExitStatus::Code(code)) => format!("exited with status {code}"),
        None => "ended".to_owned(),
    }
}
