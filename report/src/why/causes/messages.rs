//! Faults of sends and receives.

use mpitask_analysis::why::{CycleOf, NamedPeer};
use mpitask_analysis::{CallRef, Job, Located};
use mpitask_protocol::communicator::CommKind;
use mpitask_protocol::ids::Tag;

use super::explanation::{Explanation, doing_instead};
use crate::cells;
use crate::labels::JobLabels;
use crate::labels::RankLabel;
use crate::rank_phrase::RankPhrase;

/// Such as `rank 3 sends`, or `rank 3 sent` once the call has returned.
fn sender(send: &CallRef) -> String {
    format!("rank {} {}", send.at.rank_label(), if send.note.is_some() { "sent" } else { "sends" })
}

pub fn tag_mismatch(job: &Job, send: &CallRef, receive: &CallRef) -> Explanation {
    let [sent, wanted] =
        [send.call.sent_half(), &receive.call.transfer].map(|half| cells::tag(half.tag.unwrap_or(Tag::Any)));
    let (comm, sender, receiver) = (job.comm_phrase(send.communicator()), sender(send), receive.at.rank_label());
    Explanation::new(
        format!("Tag mismatch on {comm}: {sender} tag {sent}, rank {receiver} waits for tag {wanted}."),
        "use one tag on both sides, or receive with MPI_ANY_TAG.",
    )
}

pub fn comm_mismatch(job: &Job, send: &CallRef, receive: &CallRef) -> Explanation {
    let [sent, wanted] = [send.communicator(), receive.communicator()].map(|comm| job.comm_phrase(comm));
    let (sender, receiver) = (sender(send), receive.at.rank_label());
    Explanation::new(
        format!("Communicator mismatch: {sender} on {sent}, rank {receiver} waits on {wanted}."),
        "use one communicator on both sides; a duplicate has the same ranks but its own messages.",
    )
}

pub fn peer_mismatch(
    job: &Job,
    (send, destination): (&CallRef, NamedPeer),
    (receive, source): (&CallRef, NamedPeer),
) -> Explanation {
    let [destination, source] = [destination, source].map(|peer| match peer {
        NamedPeer::Rank(rank) => RankPhrase::in_job(job, [rank]).to_string(),
        NamedPeer::Null => "MPI_PROC_NULL".to_owned(),
        NamedPeer::NoSuchRank(number) => format!("{number} (no such rank)"),
        NamedPeer::Other => "another rank".to_owned(),
    });
    let (comm, sender, receiver) = (job.comm_phrase(send.communicator()), sender(send), receive.at.rank_label());
    let receives = if receive.note.is_some() { "received from" } else { "waits for" };
    let advice = match send.communicator() {
        Some(comm) if comm.kind == CommKind::World => "check how each of the two ranks works out its peer.",
        Some(comm) if comm.remote.is_some() => {
            "check how each works out its peer. The call takes a rank of the other group; world ranks are shown here."
        }
        _ => {
            "check how each works out its peer. The call takes a rank of its communicator; world ranks are shown here."
        }
    };
    Explanation::new(
        format!("Peer mismatch on {comm}: {sender} to {destination}, but rank {receiver} {receives} {source}."),
        advice,
    )
}

pub fn cycle(ranks: &[Located], calls: CycleOf, empties_buffer: bool) -> Explanation {
    let ranks = RankPhrase::of(ranks.iter().copied());
    let what = match calls {
        CycleOf::Receives => ranks.does(
            "waits for a message from itself, which it has not sent",
            "wait to receive from one another, and none of them sends",
        ),
        CycleOf::Sends { .. } => {
            ranks.does("sends to itself, and is not receiving", "send to one another, and none of them receives")
        }
        CycleOf::Groups => ranks.does("waits for itself", "each form a group with a rank that is forming another"),
        CycleOf::OtherCalls { .. } => ranks.does("waits for itself", "wait for one another"),
    };
    let advice = match calls {
        _ if empties_buffer => {
            "receive first; detaching or flushing the buffer waits until its messages have been delivered."
        }
        CycleOf::Receives => ranks.pick(
            "check the source rank; if it is meant, send with MPI_Isend before receiving.",
            "let one rank send before it receives, or use MPI_Sendrecv; or look for a send that was skipped.",
        ),
        CycleOf::Sends { has_synchronous: false } => {
            "use MPI_Sendrecv, or post MPI_Irecv before sending; MPI buffers only small sends."
        }
        CycleOf::Sends { has_synchronous: true } => "use MPI_Sendrecv, or post MPI_Irecv before sending.",
        CycleOf::OtherCalls { has_epoch: true } => {
            "pair every MPI_Win_start with an MPI_Win_post, and complete the epoch before waiting for other ranks."
        }
        CycleOf::Groups => {
            "let all ranks form the groups that they share in one order, such as by the groups' lowest ranks."
        }
        CycleOf::OtherCalls { has_epoch: false } => {
            "change the order of these calls on one rank, or make one of them nonblocking."
        }
    };
    Explanation::new(format!("Cycle: {what}."), advice)
}

pub fn missing_send(job: &Job, receives: &[CallRef], senders: &[Located], has_broadcast: bool) -> Explanation {
    let summary = format!(
        "Missing send on {}: {} for a message, but {} {}.",
        job.comm_phrase(receives[0].communicator()),
        RankPhrase::of_calls(receives).does("waits", "wait"),
        RankPhrase::of(senders.iter().copied()),
        doing_instead(senders)
    );
    let advice = match has_broadcast {
        true => "a receive cannot take what a collective sends; let every member call the collective.",
        false => "add the send, or remove the receive; check for an early return or an exception on the other rank.",
    };
    Explanation::new(summary, advice)
}

pub fn skipped_send(job: &Job, receives: &[CallRef], senders: &[Located]) -> Explanation {
    let ranks = RankPhrase::of(senders.iter().copied());
    let summary = format!(
        "Missing send on {}: {} for a message, but {ranks} {}. {} sent fewer such messages than the other ranks.",
        job.comm_phrase(receives[0].communicator()),
        RankPhrase::of_calls(receives).does("waits", "wait"),
        doing_instead(senders),
        ranks.pick("It has", "They have"),
    );
    Explanation::new(
        summary,
        "look for a branch, an early return or an exception that skips the send; with nothing to say, send an empty message.",
    )
}

pub fn cancelled_send(job: &Job, send: &CallRef) -> Explanation {
    let summary = format!(
        "Missing receive on {}: rank {} has cancelled a send and waits for it. The library has not cancelled it, and no receive takes it.",
        job.comm_phrase(send.communicator()),
        send.at.rank_label(),
    );
    Explanation::new(summary, "let the other rank receive the message and drop it; few libraries can cancel a send.")
}

pub fn missing_receive(job: &Job, sends: &[CallRef], receivers: &[Located]) -> Explanation {
    let summary = format!(
        "Missing receive on {}: {} a message, but {} {}.",
        job.comm_phrase(sends[0].communicator()),
        RankPhrase::of_calls(sends).does("sends", "send"),
        RankPhrase::of(receivers.iter().copied()),
        doing_instead(receivers)
    );
    Explanation::new(
        summary,
        "add the receive, or remove the send; check for an early return or an exception on the other rank.",
    )
}

pub fn probed_not_received(job: &Job, probe: &CallRef, send: &CallRef) -> Explanation {
    let summary = format!(
        "Missing receive on {}: rank {} has probed the message of rank {}, and never received it.",
        job.comm_phrase(send.communicator()),
        probe.at.rank_label(),
        send.at.rank_label()
    );
    Explanation::new(summary, "receive it with MPI_Mrecv; no other receive can take it.")
}

pub fn unreceived_at_finalize(send: &CallRef, receiver: &Located) -> Explanation {
    let summary = format!(
        "Missing receive: rank {} has sent a message that rank {} never received, and all are in MPI_Finalize.",
        send.at.rank_label(),
        receiver.rank_label()
    );
    Explanation::new(summary, "add the receive, or remove the send.")
}

pub fn request_not_started(request: &CallRef, waiter: &CallRef) -> Explanation {
    let summary = format!(
        "Request not started: rank {} waits for the {} of rank {}, which was never started.",
        waiter.at.rank_label(),
        request.call.function.name(),
        request.at.rank_label()
    );
    Explanation::new(summary, "call MPI_Start on the request; waiting for one that is not started returns at once.")
}
