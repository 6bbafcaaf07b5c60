//! Faults of collectives and of windows.

use std::cmp::Ordering;

use mpitask_analysis::text::printable;
use mpitask_analysis::why::{Amount, CollectiveVariant, Difference, Given, Shift};
use mpitask_analysis::{CallRef, Job, Located};
use mpitask_protocol::communicator::Communicator;

use super::explanation::{Explanation, doing_instead};
use crate::cells::blank_if_none;
use crate::labels::{JobLabels, RankLabel, rank_label};
use crate::rank_phrase::RankPhrase;
use crate::text::{counted, join, ordinal};

/// How many ways of making one collective a summary lists.
const MOST_VARIANTS: usize = 3;

/// Such as `ranks 0-2 give root 1`.
fn variant_words(job: &Job, CollectiveVariant { given, calls }: &CollectiveVariant) -> String {
    let ranks = RankPhrase::of_calls(calls);
    let what = match given {
        Given::Function(function) => return format!("{} {}", ranks.does("calls", "call"), function.name()),
        Given::Root(root) => root
            .map_or("another root".to_owned(), |root| format!("root {}", rank_label(job.id, job.in_own_world(root)))),
        Given::NullRoot => "MPI_PROC_NULL".to_owned(),
        Given::Bytes(bytes) => bytes.map_or("another size".to_owned(), |bytes| format!("{bytes} bytes")),
        Given::Operation(op) => op.map_or("an operation of the program's", |op| op.name()).to_owned(),
    };
    format!("{} {what}", ranks.does("gives", "give"))
}

pub fn mismatch(
    job: &Job,
    comm: &Communicator,
    number: Option<u64>,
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
        "Collective mismatch on {}{}{which}: {}{more}.{earlier}",
        job.comm_phrase(Some(comm)),
        blank_if_none(number.map(|number| format!(", in its {} collective", ordinal(number)))),
        join(told.iter().map(|variant| variant_words(job, variant)), ", ")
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
        a.rank_label(),
        b.rank_label()
    );
    Explanation::new(summary, "give the same tag in both groups.")
}

pub fn shift(job: &Job, Shift { comm, number, extra, without, is_first }: &Shift) -> Explanation {
    let (comm, which) = (job.comm_phrase(Some(comm)), ordinal(*number));
    let (making, skipping, function) =
        (RankPhrase::of_calls(extra), RankPhrase::of_calls(without), extra[0].call.function.name());
    let what = match extra.len().cmp(&without.len()) {
        _ if !is_first => format!(
            "by its {which} collective, the calls of {making} pair with later ones of {skipping}; where they parted is no longer remembered"
        ),
        Ordering::Less => format!(
            "{} made an {function} that {skipping} did not, as its {which} collective",
            making.does("has", "have")
        ),
        Ordering::Greater => format!(
            "{} skipped an {function} that {making} made, as its {which} collective",
            skipping.does("has", "have")
        ),
        Ordering::Equal => format!(
            "either {} made an {function} too many, as its {which} collective, or {} skipped it",
            making.does("has", "have"),
            skipping.does("has", "have")
        ),
    };
    let consequence =
        if *is_first { " It paired with their next one, and they have been out of step since." } else { "" };
    Explanation::new(
        format!("Collective mismatch on {comm}: {what}.{consequence}"),
        "make all members call it, or none; check loop counts and branches on the rank.",
    )
}

/// Such as `25 items (100 bytes)`.
fn amount_words(Amount { bytes, item_size }: Amount) -> String {
    match bytes.checked_div(item_size) {
        _ if bytes == 0 => "nothing".to_owned(),
        Some(items) => format!("{items} item{} ({bytes} bytes)", if items == 1 { "" } else { "s" }),
        None => format!("{bytes} bytes"),
    }
}

pub fn count_mismatch(
    job: &Job,
    (send, sent): (&CallRef, Amount),
    (receive, expected): (&CallRef, Amount),
    other_pairs: usize,
) -> Explanation {
    let others = (other_pairs > 0).then(|| format!(" The counts of {} differ too.", counted(other_pairs, "more pair")));
    let summary = format!(
        "Count mismatch on {}, in {}: rank {} sends {} to rank {}, which expects {}.{}",
        job.comm_phrase(send.communicator()),
        send.call.function.name(),
        send.at.rank_label(),
        amount_words(sent),
        receive.at.rank_label(),
        amount_words(expected),
        others.unwrap_or_default(),
    );
    Explanation::new(summary, "give both sides the same count; look for one that is left from an earlier call.")
}

pub fn failure(job: &Job, failed: &[CallRef], others: &[CallRef]) -> Explanation {
    let rest = RankPhrase::of_calls(others);
    let rest = if others.iter().all(|call| call.note.is_none()) {
        rest.does("is still in it", "are still in it")
    } else {
        format!("not to {rest}")
    };
    let summary = format!(
        "Collective mismatch on {}: {} has returned an error to {}, and {rest}.",
        job.comm_phrase(failed[0].communicator()),
        failed[0].call.function.name(),
        RankPhrase::of_calls(failed),
    );
    Explanation::new(
        summary,
        "compare the members' arguments to that call; after an error, call MPI_Abort or let all ranks know.",
    )
}

pub fn group_tag_mismatch([(a, our_tag), (b, their_tag)]: &[(CallRef, &str); 2]) -> Explanation {
    let summary = format!(
        "Tag mismatch in {}: rank {} gives tag {}, rank {} gives tag {}.",
        a.call.function.name(),
        a.at.rank_label(),
        printable(our_tag),
        b.at.rank_label(),
        printable(their_tag),
    );
    Explanation::new(summary, "give the same tag on all members of the group.")
}

pub fn group_mismatch([(a, our_size), (b, their_size)]: &[(CallRef, u32); 2]) -> Explanation {
    let summary = format!(
        "Group mismatch in {}: rank {} gives a group of {our_size} that has rank {}, which gives another group, of {their_size}.",
        a.call.function.name(),
        a.at.rank_label(),
        b.at.rank_label(),
    );
    Explanation::new(
        summary,
        "give the same ranks, in the same order, on all members; form several groups in the same order everywhere.",
    )
}

pub fn gil_held(calls: &[CallRef]) -> Explanation {
    let ranks = RankPhrase::of_calls(calls);
    let summary = format!(
        "Thread conflict: {} in {} and {} the lock of Python's interpreter (the GIL), so that {} other threads cannot go on to their calls.",
        ranks.does("waits", "wait"),
        calls[0].call.function.name(),
        ranks.pick("keeps", "keep"),
        ranks.pick("its", "their"),
    );
    Explanation::new(summary, "make this call before the threads start, or let all ranks make it in the same order.")
}

pub fn lock_left_open(job: &Job, lock: &CallRef, holders: &[Located]) -> Explanation {
    let summary = format!(
        "Lock held on {}: {} never unlocked it, and {}.",
        job.comm_phrase(lock.communicator()),
        RankPhrase::of(holders.iter().copied()).does("has", "have"),
        doing_instead(holders),
    );
    Explanation::new(summary, "unlock the window on every path, before it is freed and before MPI_Finalize.")
}

pub fn thread_conflict(job: &Job, calls: &[CallRef]) -> Explanation {
    let summary = format!(
        "Thread conflict on {}: {} threads of rank {} are in collectives at once.",
        job.comm_phrase(calls[0].communicator()),
        calls.len(),
        calls[0].at.rank_label()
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
