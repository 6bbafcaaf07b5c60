//! Receives that wait because of how their own rank receives.

use mpitask_analysis::{CallRef, Job, Located};
use mpitask_protocol::ids::RecordedPeer;

use super::explanation::Explanation;
use crate::labels::{JobLabels, RankLabel};
use crate::rank_phrase::RankPhrase;

pub fn stray_wildcard(job: &Job, receive: &CallRef, number: i32) -> Explanation {
    let summary = format!(
        "Peer mismatch on {}: rank {} receives from any source, at a line where the other ranks name a neighbour. In this MPI the source {number} is MPI_ANY_SOURCE; it may be meant as MPI_PROC_NULL.",
        job.comm_phrase(receive.communicator()),
        receive.at.rank_label(),
    );
    Explanation::new(
        summary,
        "give MPI_PROC_NULL by name for a missing neighbour. If the wildcard is meant, its message was never sent.",
    )
}

pub fn fixed_source(job: &Job, receive: &CallRef, sender: &Located, ignored: &[CallRef]) -> Explanation {
    let summary = format!(
        "Peer mismatch on {}: rank {} receives from rank {} again, which has sent no more, and has never received from {}.",
        job.comm_phrase(receive.communicator()),
        receive.at.rank_label(),
        sender.rank_label(),
        RankPhrase::of_calls(ignored).does("whose message waits", "whose messages wait").replace(" whose", ", whose"),
    );
    Explanation::new(
        summary,
        "check that the source changes as the loop goes on, and that the loop counts as many messages as each rank sends.",
    )
}

pub fn probe_race(job: &Job, receive: &CallRef) -> Explanation {
    let summary = format!(
        "Race on {}: a thread of rank {} waits for the message that it has just probed. Another thread has received it first.",
        job.comm_phrase(receive.communicator()),
        receive.at.rank_label(),
    );
    Explanation::new(summary, "use MPI_Mprobe and MPI_Mrecv, which keep the message for the thread that probed it.")
}

pub fn wildcard_race(job: &Job, wildcard: &CallRef, sender: &Located, other_sender: &Located) -> Explanation {
    let is_any_source = wildcard.call.transfer.peer == Some(RecordedPeer::ANY);
    let left = match sender.position == other_sender.position {
        true => "another".to_owned(),
        false => format!("that of rank {}", other_sender.rank_label()),
    };
    let summary = format!(
        "Race on {}: rank {} waits for a message that rank {} has already sent. An earlier receive with {} seems to have taken it, and has left {left}.",
        job.comm_phrase(wildcard.communicator()),
        wildcard.at.rank_label(),
        sender.rank_label(),
        if is_any_source { "MPI_ANY_SOURCE" } else { "MPI_ANY_TAG" },
    );
    Explanation::new(
        summary,
        "give the two kinds of message different tags or communicators, so that the wildcard can take only its own.",
    )
}
