//! `mpitask msg`, in the layout of LAM's `mpimsg`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use mpitask_analysis::{Job, Located, MessageEnd, Unreceived};

use crate::cells::Cells;
use crate::columns::{self, Row};
use crate::labels::{JobLabels, SourceLabels};

/// More equal messages than this share a row.
const LONGEST_UNFOLDED: u64 = 8;

/// The unreceived messages to `processes`, in their order.
pub fn to<'a>(processes: &[(&'a Job<'a>, Located<'a>)]) -> Vec<(&'a Job<'a>, Unreceived<'a>)> {
    processes.iter().flat_map(|(job, at)| job.matching().unreceived_by(*at).map(|message| (*job, message))).collect()
}

pub fn print(messages: &[(&Job, Unreceived)], cells: &Cells, out: &mut impl Write) -> io::Result<()> {
    let (source, destination) = if cells.gps { ("SRC (GPS/L)", "DEST (GPS/L)") } else { ("SRC (G/L)", "DEST (G/L)") };
    let mut titles =
        vec![(source, 14), (destination, 14), ("TAG", 7), ("COMM", 8), ("COUNT", 8), ("DATATYPE", 11), ("MSG", 0)];
    titles.extend([("FUNCTION", 0), ("SOURCE", 0)].iter().filter(|_| cells.long));

    let or_unknown = |known: Option<String>| known.unwrap_or_else(|| "?".to_owned());
    let mut next_number = BTreeMap::new();
    let mut rows = Vec::new();
    for (job, message) in messages {
        let (books, call) = (&message.source.at.process.books, message.sent_by);
        let end = |end: &MessageEnd| format!("{}/{}", cells.global(job, end.at.process.identity.rank), end.rank());
        let envelope = [
            end(&message.source),
            end(&message.destination),
            or_unknown(message.tag.map(|tag| tag.to_string())),
            job.comm_label(Some(message.source.comm)),
            or_unknown(call.and_then(|call| call.transfer.count).map(|count| count.to_string())),
            or_unknown(
                call.and_then(|call| call.transfer.datatype).map(|datatype| job.short_type_label(books, datatype)),
            ),
        ];
        let sender = call
            .filter(|_| cells.long)
            .map(|call| [call.function.short_name().to_owned(), cells.sources.location(books, call.site)]);

        let node = message.destination.at.gps().node;
        let next = next_number.entry(node).or_insert(0u64);
        let numbers = *next..next.saturating_add(message.messages);
        *next = numbers.end;
        let labels: Vec<String> = if message.messages > LONGEST_UNFOLDED {
            vec![format!("{}-{}", numbers.start, numbers.end - 1)]
        } else {
            numbers.map(|number| number.to_string()).collect()
        };
        for label in labels {
            let id = format!("{node},#{label}{}", if message.certain { "" } else { "?" });
            rows.push(Row::from(
                envelope.iter().cloned().chain([id]).chain(sender.iter().flatten().cloned()).collect::<Vec<_>>(),
            ));
        }
    }
    columns::print(&titles, &rows, out)
}

pub fn notes(jobs: &[&Job], messages: &[(&Job, Unreceived)]) -> Vec<&'static str> {
    let any = |test: fn(&Unreceived) -> bool| messages.iter().any(|(_, message)| test(message));
    let notes = [
        (
            any(|it| !it.certain),
            "a wildcard or abandoned receive may have taken some of the messages whose MSG ends in ?",
        ),
        (any(|it| it.sent_by.is_none()), "? stands for what the sender no longer remembers of an old message"),
        (
            jobs.iter().any(|job| job.ancestor.is_some()),
            "messages between a spawned world and its parent are not listed",
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
