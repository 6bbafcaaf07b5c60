//! Why a verdict is no firmer than it is, and how a job was killed.

use mpitask_analysis::why::{Doubt, Ending, Flaw, Uncertainty};
use mpitask_analysis::{Job, Located};

use super::crash::manner_of_death;
use crate::gaps::explain_loss;
use crate::labels::RankLabel;
use crate::labels::{JobLabels, process_label};
use crate::rank_phrase::RankPhrase;
use crate::text::{bytes, spoken};

/// A clause that can follow `Not certain:` or `Missing:`.
pub fn explain_uncertainty(job: &Job, uncertainty: &Uncertainty) -> String {
    let freedom =
        |what, stall| format!("the library may still {what}; that is ruled out after {} without a move", spoken(stall));
    match uncertainty {
        Uncertainty::NodeSilent => "a node did not answer".to_owned(),
        Uncertainty::MayBuffer { stall } => freedom("buffer a send", *stall),
        Uncertainty::MayReturnEarly { stall } => freedom("let a rank out of its call early", *stall),
        Uncertainty::Doubt { doubt, ranks } => explain_doubt(*doubt, &RankPhrase::of(ranks.iter().copied())),
        Uncertainty::Flaw(flaw) => format!("no deadlock can be proved, as {}", explain_flaw(job, *flaw)),
        Uncertainty::UnplacedMember => {
            "no deadlock can be proved, as a member of a large communicator has no record of it".to_owned()
        }
        Uncertainty::LongTransfer { at, bytes: size, seconds } => {
            format!(
                "rank {} has {} in matched calls, which may take another {} to move",
                at.rank_label(),
                bytes(*size),
                spoken(*seconds)
            )
        }
        Uncertainty::Unmonitored => {
            "all that came before the current calls. Start the job with `mpitask run` for a verdict, from its messages, requests, communicators and earlier collectives".to_owned()
        }
        Uncertainty::OutsideWorld => {
            "ranks wait for a process outside their world, or on a communicator that was not recorded".to_owned()
        }
        Uncertainty::UnknownRanks(ranks) => {
            format!("too little is known of {}", RankPhrase::in_job(job, ranks.iter().copied()))
        }
        Uncertainty::EndedBySignal => "what its ranks did before they began to end".to_owned(),
    }
}

fn explain_doubt(doubt: Doubt, ranks: &RankPhrase) -> String {
    match doubt {
        Doubt::SleepingThread => format!("{} a sleeping thread that could still call MPI", ranks.does("has", "have")),
        Doubt::ComputingThread => format!("{} a thread that still computes", ranks.does("has", "have")),
        Doubt::Timer => format!("{} a handler for SIGALRM, which could call MPI", ranks.does("has", "have")),
        Doubt::FailedCollective => format!("a collective of {ranks} has failed, so the record is incomplete"),
        Doubt::Stopped => format!("{} stopped, and a debugger may change what happens", ranks.does("is", "are")),
    }
}

fn explain_flaw(job: &Job, flaw: Flaw) -> String {
    let name = |comm| job.comm_phrase(Some(comm));
    match flaw {
        Flaw::SharedRank(a, b) => {
            let [first, second] = [a, b].map(process_label);
            format!("two processes are both rank {} ({first}, {second})", a.rank_label())
        }
        Flaw::Incomplete(at, loss) => {
            format!("the record of rank {} is incomplete: {}", at.rank_label(), explain_loss(loss))
        }
        Flaw::MoreReceivedThanSent { sender, receiver, comm } => format!(
            "rank {} has received more on {} than rank {} was seen to send",
            receiver.rank_label(),
            name(comm),
            sender.rank_label()
        ),
        Flaw::SharedCommRank(a, b, comm) => {
            format!(
                "ranks {} and {} both claim to be rank {} of {}",
                a.rank_label(),
                b.rank_label(),
                a.books().rank_in(comm),
                name(comm)
            )
        }
        Flaw::IdsDiffer(a, b, comm) => {
            format!(
                "the records of ranks {} and {} disagree on which is {}",
                a.rank_label(),
                b.rank_label(),
                name(comm)
            )
        }
        Flaw::IdGuessed(at, comm) => {
            format!("rank {} could not tell {} from others with the same members", at.rank_label(), name(comm))
        }
        Flaw::Stranger(at, comm) => {
            format!("rank {} has no record of {}, which it may have used and freed", at.rank_label(), name(comm))
        }
        Flaw::UncountedEpochs(at, comm) => {
            format!("the epochs of rank {} on {} cannot be paired with its partners'", at.rank_label(), name(comm))
        }
        Flaw::Partitioned(at, comm) => {
            format!("the other side of rank {}'s partitioned transfer on {} may be over", at.rank_label(), name(comm))
        }
        Flaw::Cancelling(at, comm) => {
            format!("rank {} has cancelled a request on {}, and the outcome is not known", at.rank_label(), name(comm))
        }
    }
}

/// How the job was killed. `None` for a crash, which a finding tells of.
pub(super) fn explain_ending(ending: &Ending) -> Option<String> {
    let end_of = |at: &Located| format!("rank {} {}", at.rank_label(), manner_of_death(*at));
    Some(match ending {
        Ending::Crashed => return None,
        Ending::Killed { first, may_have_crashed: false } => format!("{} first", end_of(first)),
        Ending::Killed { first, may_have_crashed: true } => format!(
            "{} first, and may have brought the others down; `mpitask --last --job {} --history r{}` has its calls",
            end_of(first),
            first.in_own_world().job,
            first.in_own_world().rank
        ),
        Ending::Orphaned { first } => format!("{}, as Open MPI's ranks do when their launcher has gone", end_of(first)),
        Ending::Terminated => "the scheduler ended it, as at a time limit or a cancellation".to_owned(),
        Ending::Unseen => "that came without notice, some time after this was written".to_owned(),
        Ending::Signalled(signal) => format!("its command got {signal}"),
    })
}
