//! Faults of collectives and of windows.

use mpitask_analysis::why::{CollectiveVariant, Difference, Diversion, Given};
use mpitask_analysis::{CallRef, Job, Located};
use mpitask_protocol::communicator::Communicator;

use super::explanation::{Explanation, doing_instead};
use crate::labels::JobLabels;
use crate::rank_phrase::RankPhrase;
use crate::text::{join, ordinal};

/// How many ways of making one collective a summary lists.
const MOST_VARIANTS: usize = 3;

/// Such as `ranks 0-2 give root 1`.
fn variant_words(CollectiveVariant { given, calls }: &CollectiveVariant) -> String {
    let ranks = RankPhrase::of_calls(calls);
    let what = match given {
        Given::Function(function) => return format!("{} {}", ranks.does("calls", "call"), function.name()),
        Given::Root(root) => root.map_or("another root".to_owned(), |root| format!("root {root}")),
        Given::NullRoot => "MPI_PROC_NULL".to_owned(),
        Given::Bytes(bytes) => bytes.map_or("another size".to_owned(), |bytes| format!("{bytes} bytes")),
        Given::Operation(op) => op.map_or("an operation of the program's", |op| op.name()).to_owned(),
    };
    format!("{} {what}", ranks.does("gives", "give"))
}

pub fn mismatch(
    job: &Job,
    comm: &Communicator,
    number: u64,
    difference: Difference,
    variants: &[CollectiveVariant],
    differed_earlier: bool,
) -> Explanation {
    let advice = match difference {
        Difference::Function => {
            "make all members call the same collectives in the same order; check loop counts and branches on the rank."
        }
        Difference::Root if comm.remote.is_some() => {
            "the root must give MPI_ROOT, the rest of its group MPI_PROC_NULL, and the other group the root's rank."
        }
        Difference::Root => "give the same root on all members.",
        Difference::Size => "give counts and datatypes that come to the same size on all members.",
        Difference::Operation => "give the same operation on all members.",
    };
    let function = variants[0].calls[0].call.function.name();
    let which = if difference == Difference::Function { String::new() } else { format!(" ({function})") };
    let (untold, told) = variants.split_at(variants.len().saturating_sub(MOST_VARIANTS));
    let more = if untold.is_empty() { "" } else { ", and others differ too" };
    let earlier =
        if differed_earlier { " They also differed earlier, in calls that are no longer remembered." } else { "" };
    let summary = format!(
        "Collective mismatch on {}, in its {} collective{which}: {}{more}.{earlier}",
        job.comm_phrase(Some(comm)),
        ordinal(number),
        join(told.iter().map(variant_words), ", ")
    );
    Explanation::new(summary, advice)
}

pub fn forgotten_mismatch(job: &Job, comm: &Communicator, before: u64) -> Explanation {
    let summary = format!(
        "Collective mismatch on {}: members disagreed before collective {before}, in calls that are no longer remembered.",
        job.comm_phrase(Some(comm))
    );
    Explanation::new(
        summary,
        "check that all members make the same collectives, with the same root, operation and size.",
    )
}

pub fn leader_tag_mismatch([(a, our_tag), (b, their_tag)]: &[(Located, i32); 2]) -> Explanation {
    let summary = format!(
        "Tag mismatch in MPI_Intercomm_create: rank {} gives tag {our_tag}, rank {} gives tag {their_tag}.",
        a.rank(),
        b.rank()
    );
    Explanation::new(summary, "give the same tag in both groups.")
}

pub fn left_out(
    job: &Job,
    collective: &CallRef,
    entered: &[Located],
    absent: &[Located],
    instead: Diversion,
) -> Explanation {
    let summary = format!(
        "Collective left out on {}: {} in {}, but {} {} and never entered it.",
        job.comm_phrase(collective.communicator()),
        RankPhrase::of(entered.iter().copied()).does("waits", "wait"),
        collective.call.function.name(),
        RankPhrase::of(absent.iter().copied()),
        doing_instead(absent),
    );
    let advice = match instead {
        Diversion::Finished => {
            "look for a branch, a shorter loop, an early return or an exception that takes a rank past this call; on errors call MPI_Abort."
        }
        Diversion::Receiving => "send the awaited message before the collective; if none is due, remove the receive.",
        Diversion::Sending => "post the receive before the collective, or send with MPI_Isend and wait after it.",
        Diversion::OtherCalls => {
            "every member must make the call, even one with nothing to contribute, and in the same order as its other calls."
        }
    };
    Explanation::new(summary, advice)
}

pub fn thread_conflict(job: &Job, calls: &[CallRef]) -> Explanation {
    let summary = format!(
        "Thread conflict on {}: {} threads of rank {} are in collectives at once.",
        job.comm_phrase(calls[0].communicator()),
        calls.len(),
        calls[0].at.rank()
    );
    Explanation::new(
        summary,
        "let one thread make the collectives, or give each thread its own communicator with MPI_Comm_dup.",
    )
}

pub fn lock_held(job: &Job, holders: &[Located], waits: &[CallRef]) -> Explanation {
    let summary = format!(
        "Lock held on {}: {} a lock that {}, and {}.",
        job.comm_phrase(waits[0].communicator()),
        RankPhrase::of(holders.iter().copied()).does("holds", "hold"),
        RankPhrase::of_calls(waits).does("needs", "need"),
        doing_instead(holders),
    );
    Explanation::new(
        summary,
        "unlock before waiting for other ranks, and take several locks in the same order everywhere.",
    )
}
