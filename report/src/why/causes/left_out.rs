//! A collective that some members have entered and others have not.

use mpitask_analysis::why::{Diversion, Stray};
use mpitask_analysis::{CallRef, Job, Located};

use super::explanation::{Explanation, doing_instead};
use crate::labels::JobLabels;
use crate::rank_phrase::RankPhrase;

/// As [`doing_instead`]. If the absent are in the same function as `collective`, this says what differs.
fn elsewhere(job: &Job, collective: &CallRef, absent: &[Located]) -> String {
    let words = doing_instead(absent);
    let is_alike = |other: &CallRef| other.note.is_none() && words.ends_with(collective.call.function.name());
    let Some(other) = CallRef::latest(absent[0]).filter(is_alike) else { return words };
    let [ours, theirs] = [collective, &other].map(|call| call.communicator());
    match ours.map(|comm| comm.id) == theirs.map(|comm| comm.id) {
        true => words.replace(" in MPI_", " in an earlier MPI_"),
        false => format!("{words} on {}", job.comm_phrase(theirs)),
    }
}

pub fn explain(
    job: &Job,
    collective: &CallRef,
    entered: &[Located],
    absent: &[Located],
    instead: Diversion,
    stray: &Stray,
) -> Explanation {
    let (comm, function, doing) = (
        job.comm_phrase(collective.communicator()),
        collective.call.function.name(),
        elsewhere(job, collective, absent),
    );
    let [entered, absent] = [entered, absent].map(|ranks| RankPhrase::of(ranks.iter().copied()));
    let place = collective.call.comm.map(|_| format!(" on {comm}")).unwrap_or_default();
    let left_out = format!(
        "Collective left out{place}: {} in {function}, but {absent} {doing} and never entered it.",
        entered.does("waits", "wait")
    );
    let usual_advice = match instead {
        Diversion::Finished => {
            "look for a branch, a shorter loop, an early return or an exception that takes a rank past this call; on errors call MPI_Abort."
        }
        Diversion::Receiving => {
            "send the awaited message before the collective, or make the collective before the receive."
        }
        Diversion::Sending => "post the receive before the collective, or send with MPI_Isend and wait after it.",
        Diversion::OtherCalls => {
            "every member must make the call, even one with nothing to contribute, and in the same order as its other calls."
        }
    };
    match stray {
        Stray::Absent => Explanation::new(left_out, usual_advice),
        Stray::Entered => Explanation::new(
            format!(
                "Collective made by too few{place}: only {} in {function}, while {absent} {doing}.",
                entered.does("waits", "wait")
            ),
            format!(
                "look for a branch or a longer loop that takes {entered} to this call. If it is meant, every member must make it."
            ),
        ),
        Stray::EitherOf { owing } if owing.is_empty() => Explanation::new(
            format!(
                "{left_out} Either {} skipped the call, or {} one too many.",
                absent.does("has", "have"),
                entered.does("makes", "make")
            ),
            usual_advice,
        ),
        Stray::EitherOf { owing } => {
            let (owing, owed) =
                (RankPhrase::of(owing.iter().copied()), if instead == Diversion::Sending { "receive" } else { "send" });
            Explanation::new(
                format!(
                    "{left_out} Either {} a {owed} before this call, or {absent} must make the call first.",
                    owing.does("owes", "owe")
                ),
                usual_advice,
            )
        }
    }
}
