//! What `mpitask check` has found.

use mpitask_analysis::text::printable;
use mpitask_analysis::why::{FindingKind, Tally};
use mpitask_analysis::{CallRef, Job, Located};
use mpitask_protocol::calls::{EpochStep, Kind, Role};
use mpitask_protocol::violation::{Data, Rule};

use super::Explanation;
use crate::labels::RankLabel;
use crate::rank_phrase::RankPhrase;
use crate::text::{join, with_commas};

const SAME_TYPES: &str = "give the same sequence of basic types on both sides. MPI_BYTE matches only MPI_BYTE.";

/// Such as `4 x INT` or `2 x {INT, 3 x DOUBLE}`.
fn data_words(data: Option<&Data>) -> String {
    let Some(Data { repeats, runs, has_more, .. }) = data.filter(|data| data.bytes > 0) else {
        return "nothing".to_owned();
    };
    if let [(datatype, length)] = runs[..] {
        return format!("{} x {}", length.saturating_mul(*repeats), datatype.short_name());
    }
    let items = runs.iter().map(|(datatype, length)| match length {
        1 => datatype.short_name().to_owned(),
        _ => format!("{length} x {}", datatype.short_name()),
    });
    format!("{repeats} x {{{}}}", join(items.chain(has_more.then(|| "...".to_owned())), ", "))
}

fn object_noun(call: &CallRef) -> &'static str {
    let spec = call.call.function.spec();
    match spec.kind {
        _ if spec.persistent => "persistent request",
        Kind::NewComm(_) => "communicator",
        Kind::NewType(_) => "datatype",
        Kind::NewWindow => "window",
        Kind::NewFile => "file handle",
        Kind::Callbacks => "operation",
        _ => "group",
    }
}

/// `calls` are not empty.
pub fn violation(job: &Job, rule: &Rule, calls: &[CallRef]) -> Explanation {
    let (first, last) = (&calls[0], &calls[calls.len() - 1]);
    let ([rank, last_rank], [name, last_name]) =
        ([first, last].map(|it| it.at.rank_label()), [first, last].map(|it| it.call.function.name()));
    let owner = |rank| {
        let at = job.resolve(mpitask_analysis::RankRef { rank, ..first.at.in_own_world() });
        at.map_or(format!("rank {rank}"), |at| format!("rank {}", at.rank_label()))
    };
    let (summary, advice) = match rule {
        Rule::Signature { sent, expected } => {
            let [sent_words, expected_words] = [sent, expected].map(|data| data_words(Some(data)));
            let advice = if sent.bytes > expected.bytes {
                "give the receiving side room for all that is sent, in the same basic types."
            } else {
                SAME_TYPES
            };
            let summary = match calls {
                [_] if first.call.function.spec().kind == Kind::Rma => {
                    format!("Type mismatch: rank {rank}'s {name} moves {sent_words} into {expected_words}.")
                }
                _ => format!(
                    "Type mismatch: rank {rank} sends {sent_words}, and rank {last_rank} receives it as {expected_words}."
                ),
            };
            (summary, advice)
        }
        Rule::Collective(_) => (
            format!(
                "Collective mismatch: the members of {name} disagree, and too little is kept of their arguments to say how."
            ),
            "give the same root and operation on all members, and counts and datatypes that agree.",
        ),
        Rule::Unreceived => (
            format!("Unreceived message: nobody has received rank {rank}'s {name} by MPI_Finalize."),
            "receive every message, or do not send it; check its destination and tag.",
        ),
        Rule::Unfinished => (
            format!("Unfinished request: rank {rank} reaches MPI_Finalize without having completed its {name}."),
            "complete the request with MPI_Wait or MPI_Test, after MPI_Cancel if it has no partner. See that no later call overwrites its handle.",
        ),
        Rule::OpenEpoch => (
            format!("Open epoch: nothing ends rank {rank}'s {name} before the window is freed or MPI ends."),
            match first.call.function.spec().kind {
                Kind::Epoch(EpochStep::Lock) => "unlock the window first.",
                Kind::Epoch(EpochStep::Start) => "call MPI_Win_complete first.",
                Kind::Epoch(_) => "call MPI_Win_wait first.",
                _ => "end the operation's epoch first, as with MPI_Win_fence.",
            },
        ),
        Rule::BufferChanged => (
            format!("Buffer conflict: rank {rank} changes or frees the buffer of its {name} before that is complete."),
            if first.call.function.spec().has(Role::Request) {
                "complete the request before the buffer is used again, or send a copy."
            } else {
                "flush or end the epoch before the buffer is used again."
            },
        ),
        Rule::Overlap if calls.len() == 1 => (
            format!("Buffer conflict: rank {rank}'s {name} writes memory that it also reads, or writes some twice."),
            "give buffers and displacements that do not overlap, or use MPI_IN_PLACE or MPI_Sendrecv_replace.",
        ),
        Rule::Overlap => (
            format!(
                "Buffer conflict: rank {rank}'s {last_name} overlaps the buffer of a pending {name}, and one of them writes it."
            ),
            "complete the earlier operation first, or give each a buffer of its own.",
        ),
        Rule::WindowOverlap { target } => (
            format!(
                "Buffer conflict: rank {rank}'s {name} and rank {last_rank}'s {last_name} overlap in the window of {} within one epoch, and one of them writes it.",
                owner(*target)
            ),
            "put them in order, as with a fence or an exclusive lock, or use MPI_Accumulate for both.",
        ),
        Rule::OutsideWindow { target, bytes } => (
            format!(
                "Buffer conflict: rank {rank}'s {name} reaches outside the {bytes} bytes of the window of {}.",
                owner(*target)
            ),
            "check the displacement, its unit, and the count.",
        ),
        Rule::Leak => {
            (format!("The {} from {name} is never freed.", object_noun(first)), "free it before MPI_Finalize.")
        }
    };
    Explanation::new(summary, advice)
}

pub fn unlike_shares(
    (send, sent): (&CallRef, Option<&Data>),
    (receive, expected): (&CallRef, Option<&Data>),
) -> Explanation {
    let summary = format!(
        "Type mismatch in {}: rank {} sends {} to rank {}, which expects {}.",
        send.call.function.name(),
        send.at.rank_label(),
        data_words(sent),
        receive.at.rank_label(),
        data_words(expected)
    );
    let is_size = sent.map(|it| it.items) != expected.map(|it| it.items);
    Explanation::new(
        summary,
        if is_size {
            "in a collective, each member must expect exactly as much as it is sent, in the same basic types."
        } else {
            SAME_TYPES
        },
    )
}

/// `cause` explains the deadlock, unless another finding does.
pub fn needs_buffering(cause: Option<Explanation>, has_sends: bool) -> Explanation {
    let freedom = if has_sends { "buffers small sends" } else { "lets ranks leave a collective early" };
    let hidden = format!("The program may run today only through buffering: your MPI {freedom}, which none has to do.");
    match cause {
        Some(cause) => Explanation { summary: format!("{} {hidden}", cause.summary), ..cause },
        None => Explanation::new(
            hidden,
            "if the arguments are as you mean them, receive in the order of sending, or post the receives first with MPI_Irecv.",
        ),
    }
}

pub fn never_received(sends: &[CallRef], receivers: &[Located]) -> Explanation {
    let summary = format!(
        "Unreceived message: {} a message, but {} MPI_Finalize without it. The program may run today only through buffering.",
        RankPhrase::of_calls(sends).does("sends", "send"),
        RankPhrase::of(receivers.iter().copied()).does("reaches", "reach"),
    );
    Explanation::new(summary, "receive every message, or do not send it; check its destination and tag.")
}

/// Adds how often it has happened. In a library, the advice is what a user of that can do.
pub fn with_tally(
    Explanation { summary, advice, details }: Explanation,
    kind: FindingKind,
    Tally { count, library, .. }: &Tally,
) -> Explanation {
    let summary = if *count > 1 { format!("{summary} It happened {} times.", with_commas(*count)) } else { summary };
    let Some(file) = library.as_deref().map(printable) else { return Explanation { summary, advice, details } };
    let (name, kind) = (file.split_once(".so").map_or(&*file, |(name, _)| name), <&str>::from(kind));
    let advice = format!(
        "check the arguments that you give that library, and that you free its objects. If it is the library's own doing, add --ignore {kind}:{name}."
    );
    Explanation { summary: format!("{summary} This is inside {file}."), advice, details }
}
