//! The JSON of `mpitask msg`.

use mpitask_analysis::{Job, Task, Unreceived};
use mpitask_protocol::ids::WorldRank;
use serde::Serialize;

use super::call::{SourceRecord, source};
use crate::cells::Cells;
use crate::labels::JobLabels;
use crate::views::jobs::{JobSummary, summary};

#[derive(Serialize)]
pub struct JobWithMessages {
    #[serde(flatten)]
    summary: JobSummary,
    messages: Vec<MessageRecord>,
}

#[derive(Serialize)]
struct MessageRecord {
    source: Option<WorldRank>,
    dest: Option<WorldRank>,
    tag: Option<i32>,
    comm: String,
    count: Option<i64>,
    datatype: Option<String>,
    copies: u64,
    certain: bool,
    function: Option<&'static str>,
    #[serde(flatten)]
    site: SourceRecord,
}

pub fn job_with_messages(job: &Job, messages: &[(&Job, Unreceived)], cells: &Cells) -> JobWithMessages {
    let record = |(_, message): &(&Job, Unreceived)| {
        let (sender, call) = (Task { job, at: message.source.at, thread: None }, message.sent_by);
        MessageRecord {
            source: sender.rank(),
            dest: message.destination.at.process.identity.rank,
            tag: message.tag,
            comm: job.comm_label(Some(message.source.comm)),
            count: call.and_then(|call| call.transfer.count),
            datatype: call
                .and_then(|call| call.transfer.datatype)
                .map(|datatype| job.type_label(sender.books(), datatype)),
            copies: message.messages,
            certain: message.certain,
            function: call.map(|call| call.function.name()),
            site: call.map(|call| source(&sender, call.site, cells)).unwrap_or_default(),
        }
    };
    JobWithMessages {
        summary: summary(job),
        messages: messages.iter().filter(|(of, _)| of.id == job.id).map(record).collect(),
    }
}
