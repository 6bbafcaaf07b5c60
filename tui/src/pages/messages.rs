//! The messages that were sent and not received, each with the receive that it nearly matches.

use mpitask_analysis::Unreceived;
use mpitask_analysis::sources::Sources;
use mpitask_analysis::why::{Backlog, Kind, Row};
use mpitask_report::cells::blank_if_none;
use mpitask_report::text::counted;

use crate::page::{Goal, Page, Target};
use crate::sample::Sample;
use crate::theme;

const MOST_BACKLOGS: usize = 200;

pub fn write(page: &mut Page, sample: &Sample, passes: &[bool], width: usize) {
    let study = sample.study();
    let concerns = |message: &&Unreceived| {
        [message.source.at, message.destination.at].iter().any(|at| passes[study.roster.position_of(*at)])
    };
    let backlogs: Vec<&Backlog> = study.backlogs.iter().filter(|it| it.messages.iter().any(concerns)).collect();
    if backlogs.is_empty() {
        let which = if study.backlogs.is_empty() { "No message" } else { "No message of these ranks" };
        page.paragraph(&format!("{which} is known to be waiting for a receive."), width, theme::GOOD);
    }
    for backlog in backlogs.iter().take(MOST_BACKLOGS) {
        let Backlog { count, senders, receivers, certain, .. } = backlog;
        let doubt = if *certain { "" } else { ", unless a wildcard took some" };
        page.gap();
        let title = format!("{} from {senders} to {receivers}{doubt}", counted(*count as usize, "message"));
        page.paragraph(&title, width, theme::ACCENT);
        match &backlog.send {
            Some(send) => call(page, sample, "sent   ", send),
            None => {
                let first = backlog.messages[0];
                let tag =
                    blank_if_none(first.tag.filter(|_| backlog.messages.len() == 1).map(|tag| format!("tag {tag}, ")));
                let text = format!("  sent    {tag}by a call that is no longer remembered");
                page.call(text, theme::PLAIN, Target::new(first.source.at, None));
            }
        }
        if let Some((kind, receive)) = &backlog.near_miss {
            call(page, sample, "wanted ", receive);
            let what = match kind {
                Kind::TagMismatch => "tag",
                Kind::CommMismatch => "communicator",
                _ => "peer",
            };
            let who = receive.ranks.does("waits", "wait");
            page.line()
                .add(format!("  ! Near miss: {who} for a message that differs only in the {what}."), theme::FAULT);
        }
    }
    if backlogs.len() > MOST_BACKLOGS {
        page.heading(format!("And {} more; `mpitask msg` lists all.", backlogs.len() - MOST_BACKLOGS));
    }
}

fn call(page: &mut Page, sample: &Sample, title: &str, row: &Row) {
    let (at, call) = (row.mention.at, row.mention.call);
    let line = page.line().add(format!("  {title} "), theme::QUIET).add(row.sentence() + "  ", theme::PLAIN);
    line.add(sample.look().sources.location(at.books(), call.site), theme::QUIET);
    line.link(0, Goal::Call(Target::new(at, Some(call))));
}
