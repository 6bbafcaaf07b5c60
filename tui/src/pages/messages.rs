//! The messages that were sent and not received, each with the receive that it nearly matches.

use mpitask_report::labels::SourceLabels;
use mpitask_report::why::{BacklogText, CallRow};

use crate::page::{Goal, Page, Target};
use crate::sample::Sample;
use crate::theme;

const MOST_BACKLOGS: usize = 200;

pub fn write(page: &mut Page, sample: &Sample, passes: &[bool], width: usize) {
    let analysis = sample.analysis();
    let concerned = analysis.backlogs.iter().filter(|(_, entries)| entries.iter().any(|entry| passes[*entry as usize]));
    let backlogs: Vec<&BacklogText> = concerned.map(|(backlog, _)| backlog).collect();
    if backlogs.is_empty() {
        let which = if analysis.backlogs.is_empty() { "No message" } else { "No message of these ranks" };
        page.paragraph(&format!("{which} is known to be waiting for a receive."), width, theme::GOOD);
    }
    for backlog in backlogs.iter().take(MOST_BACKLOGS) {
        page.gap();
        page.paragraph(&backlog.title, width, theme::ACCENT);
        match &backlog.send {
            Some(send) => call(page, sample, "sent   ", send),
            None => {
                let target = Target::new(backlog.messages[0].source.at, None);
                page.call(format!("  sent    {}", backlog.forgotten_send()), theme::PLAIN, target);
            }
        }
        if let Some((receive, sentence)) = &backlog.near_miss {
            call(page, sample, "wanted ", receive);
            page.line().add(format!("  ! {sentence}"), theme::FAULT);
        }
    }
    if backlogs.len() > MOST_BACKLOGS {
        page.heading(format!("And {} more; `mpitask msg` lists all.", backlogs.len() - MOST_BACKLOGS));
    }
}

fn call(page: &mut Page, sample: &Sample, title: &str, row: &CallRow) {
    let (at, call) = (row.call_ref.at, row.call_ref.call);
    let line = page.line().add(format!("  {title} "), theme::QUIET).add(row.sentence() + "  ", theme::PLAIN);
    line.add(sample.look().sources.location(at.books(), call.site), theme::QUIET);
    line.link(0, Goal::Call(Target::new(at, Some(call))));
}
