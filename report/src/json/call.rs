//! The JSON of a call, which most views have.

use mpitask_analysis::{Party, Task};
use mpitask_protocol::ids::{Peer, Site, Tag};
use mpitask_protocol::snapshot::{Call, Transfer};
use serde::Serialize;

use crate::cells::Cells;
use crate::labels::JobLabels;

#[derive(Default, Serialize)]
pub struct CallRecord {
    function: Option<&'static str>,
    #[serde(flatten)]
    transfer: TransferRecord,
    comm: Option<String>,
    /// The send half of a Sendrecv, or the target side of a one-sided call.
    #[serde(skip_serializing_if = "Option::is_none")]
    second: Option<TransferRecord>,
    #[serde(flatten)]
    pub source: SourceRecord,
}

#[derive(Default, Serialize)]
struct TransferRecord {
    peer: Option<NumberOrAny>,
    /// The number that the program gave, where a recovered call's communicator is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    local_peer: Option<u32>,
    tag: Option<NumberOrAny>,
    count: Option<i64>,
    datatype: Option<String>,
}

#[derive(Default, Serialize)]
pub struct SourceRecord {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub caller: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum NumberOrAny {
    Number(i64),
    Any(&'static str),
}

const ANY: NumberOrAny = NumberOrAny::Any("any");

/// The function and site of `call`, with the arguments of `subject`.
pub fn call_record(task: &Task, call: &Call, subject: Option<&Call>, cells: &Cells) -> CallRecord {
    let mut record = CallRecord {
        function: Some(call.function.name()),
        source: source(task, call.site, cells),
        ..CallRecord::default()
    };
    if let Some(subject) = subject {
        record.transfer = transfer(task, subject, &subject.transfer);
        record.comm = subject.comm.map(|_| task.job.comm_label(task.communicator(subject)));
        record.second = subject.second.map(|second| transfer(task, subject, &second));
    }
    record
}

fn transfer(task: &Task, call: &Call, transfer: &Transfer) -> TransferRecord {
    TransferRecord {
        peer: transfer.peer.and_then(|peer| match task.party(call, peer) {
            Party::Rank { world, .. } => world.map(|rank| NumberOrAny::Number(rank.0.into())),
            Party::Any => Some(ANY),
            Party::Null | Party::Invalid(_) => None,
        }),
        local_peer: match task.books().peer(transfer) {
            Some(Peer::Rank(rank)) if task.is_recovered() && task.communicator(call).is_none() => Some(rank.0),
            _ => None,
        },
        tag: transfer.tag.map(|tag| if let Tag::Value(value) = tag { NumberOrAny::Number(value.into()) } else { ANY }),
        count: transfer.count,
        datatype: transfer.datatype.map(|datatype| task.job.type_label(task.books(), datatype)),
    }
}

pub fn source(task: &Task, site: Site, cells: &Cells) -> SourceRecord {
    let source = cells.sources.source(task.books(), site);
    SourceRecord { file: source.file, line: source.line, caller: source.function }
}
