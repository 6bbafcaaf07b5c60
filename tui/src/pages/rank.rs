//! All about one rank: its calls, whom it waits for, what it holds, its threads and its history.

use mpitask_analysis::os_activity::OsActivity;
use mpitask_analysis::phase::Phase;
use mpitask_analysis::stacks::{Owner, StackTree};
use mpitask_analysis::text::printable;
use mpitask_analysis::why::Awaited;
use mpitask_analysis::{Located, Task};
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::vitals::ThreadState;
use mpitask_report::labels::{frame_label, frame_name, note_label};
use mpitask_report::machines::activity_words;
use mpitask_report::overview::{TaskRow, phase_name};
use mpitask_report::stacks::{Branch, branches};
use mpitask_report::text::{counted, duration};
use unicode_width::UnicodeWidthStr;

use crate::page::{Goal, Page, Target};
use crate::sample::Sample;
use crate::text::{fit, rate};
use crate::theme;

const MARGIN: usize = 11;
const HANG: usize = 4;
const MOST_AWAITED: usize = 4;
/// Histories are listed for so many threads.
const MOST_THREADS: usize = 16;

/// Puts `title` in the margin of the lines that `write` adds, and breaks those that are wider than `width`.
fn section(page: &mut Page, title: &str, width: usize, write: impl FnOnce(&mut Page)) {
    let mut part = Page::default();
    write(&mut part);
    for (number, inner) in part.lines.into_iter().enumerate() {
        let first = page.lines.len();
        let mut line = page.line().add(fit(if number == 0 { title } else { "" }, MARGIN), theme::ACCENT);
        for (word, style) in
            inner.spans.iter().flat_map(|span| span.content.split_inclusive(' ').map(|word| (word, span.style)))
        {
            if line.width + word.trim_end().width() > MARGIN + width && line.width > MARGIN + HANG && word != " " {
                line = page.line().add(" ".repeat(MARGIN + HANG), theme::PLAIN);
            }
            line.add(word.to_owned(), style);
        }
        inner.links.into_iter().for_each(|link| _ = page.lines[first].link(MARGIN, link.goal));
    }
}

pub fn write(page: &mut Page, sample: &Sample, at: Located, width: usize) {
    let (cells, analysis, width) = (sample.cells(), sample.analysis(), width.saturating_sub(MARGIN));
    let (entries, process) = (analysis.overview.of_process(at), at.process);
    let task = Task { thread: None, ..entries[0].task };
    let calls = entries[0].calls_per_second.map(|it| format!(", {} calls/s", rate(it))).unwrap_or_default();
    let about = format!(
        "{}, pid {} on {} ({}){calls}",
        printable(&process.identity.name),
        process.pid,
        printable(at.host()),
        at.gps()
    );
    page.line()
        .add(fit(&format!("Rank {} ", at.rank()), MARGIN.max(at.rank().to_string().len() + 6)), theme::STRONG)
        .add(about, theme::PLAIN);

    let is_current = |call| entries.iter().any(|entry| entry.task.call() == Some(call));
    section(page, "Look at", width, |part| {
        for site in sample.cited(at).iter().filter(|site| !is_current(site.call)).take(MOST_THREADS) {
            let remark = site.note.map(|note| format!("  ({})", note_label(note))).unwrap_or_default();
            part.call(
                format!("! {}{remark}", cells.sentence(&task, site.call)),
                theme::FAULT,
                Target::new(at, Some(site.call)),
            );
        }
    });
    section(page, "Now", width, |part| entries.iter().for_each(|entry| current(part, sample, entry, width)));
    section(page, "Waits for", width, |part| {
        let Awaited { positions: awaited, has_unknown } = analysis.waits.awaited_by(at);
        if has_unknown {
            part.line().add("a rank that was not heard from", theme::WARNING);
        }
        for other in sample.culprits_first(&awaited).take(MOST_AWAITED) {
            let entry = &analysis.overview.of_process(other)[0];
            let doing =
                entry.task.call().map_or(phase_name(entry.phase).to_owned(), |call| cells.sentence(&entry.task, call));
            part.call(format!("rank {}: {doing}", other.rank()), theme::PLAIN, sample.target(other));
        }
        if awaited.len() > MOST_AWAITED {
            part.line().add(format!("and {}", counted(awaited.len() - MOST_AWAITED, "more rank")), theme::QUIET);
        }
    });
    section(page, "Stack", width, |part| stack(part, sample, at));
    section(page, "Requests", width, |part| part.extend(&cells.holdings(&task), 0, width));
    section(page, "Threads", width, |part| threads(part, &task));
    if process.is_history_cut() {
        let text = "not in this sample, since the job is large; it comes with the next";
        return section(page, "History", width, |part| _ = part.line().add(text, theme::QUIET));
    }
    for thread in task.books().threads.iter().filter(|it| it.history.iter().any(|past| !past.inside)).take(MOST_THREADS)
    {
        section(page, "History", width, |part| {
            if task.books().threads.len() > 1 {
                part.line().add(format!("of thread {}", thread.tid), theme::QUIET);
            }
            let digits = thread.history.last().map_or(0, |last| thread.serial_of(last).to_string().len());
            for past in thread.history.iter().rev().filter(|past| !past.inside) {
                let line = part.line().add(format!("{:>digits$} ", thread.serial_of(past)), theme::QUIET);
                line.add(cells.past_call(&task, past), theme::PLAIN).link(
                    0,
                    Goal::Call(Target { serial: Some(thread.serial_of(past)), ..Target::new(at, Some(&past.call)) }),
                );
            }
        });
    }
}

fn current(part: &mut Page, sample: &Sample, entry: &TaskRow, width: usize) {
    let (cells, task, (letter, style)) = (sample.cells(), &entry.task, theme::phase(entry.phase));
    let time = entry.seconds.map(|seconds| format!("  for {}", duration(seconds.into()))).unwrap_or_default();
    let thread = task.thread.filter(|_| task.books().threads.len() > 1).map(|it| format!(", in thread {}", it.tid));
    let text = match (task.call(), entry.function()) {
        (Some(call), state) if state.starts_with('<') => format!("{state} {}", cells.sentence(task, call)),
        (Some(call), _) => cells.sentence(task, call),
        (None, _) => match OsActivity::of(task.at.process).filter(|_| entry.phase == Phase::Outside) {
            Some(doing) => format!("{}, {}", phase_name(entry.phase), activity_words(doing)),
            None => phase_name(entry.phase).to_owned(),
        },
    };
    let is_cited = sample.cited(task.at).iter().any(|site| Some(site.call) == task.call());
    let (letter, style, text_style) =
        if is_cited { (theme::CULPRIT, theme::FAULT, theme::FAULT) } else { (letter, style, theme::PLAIN) };
    let line = part
        .line()
        .add(format!("{letter} "), style)
        .add(text, text_style)
        .add(time + &thread.unwrap_or_default(), theme::QUIET);
    line.link(0, Goal::Call(sample.target_of(entry)));
    part.extend(&cells.awaited(task), 2, width);
}

fn stack(part: &mut Page, sample: &Sample, at: Located) {
    for Branch { indent, step, .. } in branches(&StackTree::new([at], false, &sample.look().sources)) {
        let style = if step.owner == Owner::Program { theme::PLAIN } else { theme::QUIET };
        let line =
            part.line().add(format!("{indent}{}  ", frame_name(step)), style).add(frame_label(step), theme::QUIET);
        if step.line.is_some() {
            line.link(0, Goal::Call(Target { site: Some(step.site), ..Target::new(at, None) }));
        }
    }
}

fn threads(part: &mut Page, task: &Task) {
    let all = &task.at.process.vitals.threads;
    for thread in all.iter().take(MOST_THREADS) {
        let state = match thread.state {
            _ if task.at.process.liveness == Liveness::Stopped => "stopped",
            ThreadState::Running => "running",
            ThreadState::Sleeping => "sleeping",
            ThreadState::DiskWait => "in disk wait",
        };
        let mpi = match task.books().threads.iter().find(|it| it.tid == thread.tid).map(|it| it.activity.calls().next())
        {
            None => "has not called MPI".to_owned(),
            Some(None) => "outside MPI".to_owned(),
            Some(Some(call)) => format!("in {}", call.function.name()),
        };
        part.line()
            .add(format!("{}: {state}, {mpi}, {} of CPU", thread.tid, duration(thread.cpu_seconds)), theme::PLAIN);
    }
    if all.len() > MOST_THREADS {
        part.line().add(format!("and {}", counted(all.len() - MOST_THREADS, "more thread")), theme::QUIET);
    }
}
