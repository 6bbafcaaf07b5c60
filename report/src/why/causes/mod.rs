//! The words for each cause.

mod checked;
mod collectives;
mod environment;
mod explanation;
mod launch;
mod left_out;
mod messages;
mod origins;
mod processes;
mod receives;

use mpitask_analysis::Job;
use mpitask_analysis::why::{Cause, Finding, Recurrence};

pub use self::explanation::Explanation;
use crate::rank_phrase::RankPhrase;
use crate::text::join;

pub fn explain(job: &Job, finding: &Finding) -> Explanation {
    let Explanation { summary, advice, details } = explain_cause(job, &finding.cause);
    let recurrence = finding.recurrence.map(|recurrence| match recurrence {
        Recurrence::SameRanks => "This happens more than once.".to_owned(),
        Recurrence::OtherRanks => {
            format!(
                "In all, this fault involves {}.",
                RankPhrase::in_job(job, finding.culprits.iter().map(|it| it.rank))
            )
        }
    });
    let sentences =
        [summary].into_iter().chain(finding.detour.as_ref().map(origins::detour_sentence)).chain(recurrence);
    let advice = origins::advice(finding).unwrap_or(advice);
    match &finding.cause {
        // A stuck socket is a better lead than a guess from the kind of call.
        Cause::NoProgress { sockets, .. } if !sockets.is_empty() => {
            let network = environment::stuck_sockets(job, sockets);
            Explanation { summary: join(sentences.chain([network.summary]), " "), ..network }
        }
        _ => {
            let plain = Explanation { summary: join(sentences, " "), advice, details };
            finding.tally.iter().fold(plain, |plain, tally| checked::with_tally(plain, finding.kind(), tally))
        }
    }
}

fn explain_cause(job: &Job, cause: &Cause) -> Explanation {
    match cause {
        Cause::TagMismatch { send, receive } => messages::tag_mismatch(job, send, receive),
        Cause::CommMismatch { send, receive } => messages::comm_mismatch(job, send, receive),
        Cause::PeerMismatch { send, receive, destination, source } => {
            messages::peer_mismatch(job, (send, *destination), (receive, *source))
        }
        Cause::StrayWildcard { receive, number } => receives::stray_wildcard(job, receive, *number),
        Cause::FixedSource { receive, sender, ignored } => receives::fixed_source(job, receive, sender, ignored),
        Cause::ProbeRace { receive } => receives::probe_race(job, receive),
        Cause::WildcardRace { wildcard, sender, other_sender } => {
            receives::wildcard_race(job, wildcard, sender, other_sender)
        }
        Cause::SkippedSend { receives, senders } => messages::skipped_send(job, receives, senders),
        Cause::CancelledSend { send } => messages::cancelled_send(job, send),
        Cause::Cycle { ranks, calls, empties_buffer } => messages::cycle(ranks, *calls, *empties_buffer),
        Cause::MissingSend { receives, senders, broadcast } => {
            messages::missing_send(job, receives, senders, broadcast.is_some())
        }
        Cause::MissingReceive { sends, receivers } => messages::missing_receive(job, sends, receivers),
        Cause::ProbedNotReceived { probe, send } => messages::probed_not_received(job, probe, send),
        Cause::UnreceivedAtFinalize { send, receiver } => messages::unreceived_at_finalize(send, receiver),
        Cause::RequestNotStarted { request, waiter } => messages::request_not_started(request, waiter),
        Cause::LeaderTagMismatch { leaders } => collectives::leader_tag_mismatch(leaders),
        Cause::CollectiveMismatch { comm, number, difference, variants, differed_earlier } => {
            collectives::mismatch(job, comm, *number, *difference, variants, *differed_earlier)
        }
        Cause::ForgottenCollectiveMismatch { comm, before } => collectives::forgotten_mismatch(job, comm, *before),
        Cause::CollectiveShift(shift) => collectives::shift(job, shift),
        Cause::CountMismatch { send, sent, receive, expected, other_pairs } => {
            collectives::count_mismatch(job, (send, *sent), (receive, *expected), *other_pairs)
        }
        Cause::CollectiveFailure { failed, others } => collectives::failure(job, failed, others),
        Cause::GroupTagMismatch { calls } => collectives::group_tag_mismatch(calls),
        Cause::GroupMismatch { calls } => collectives::group_mismatch(calls),
        Cause::CollectiveMissing { collective, entered, absent, instead, stray } => {
            left_out::explain(job, collective, entered, absent, *instead, stray)
        }
        Cause::Violation { rule, calls } => checked::violation(job, rule, calls),
        Cause::UnlikeShares { send, sent, receive, expected } => {
            checked::unlike_shares((send, *sent), (receive, *expected))
        }
        Cause::NeedsBuffering { cause, has_sends } => {
            checked::needs_buffering(cause.as_ref().map(|it| explain_cause(job, it)), *has_sends)
        }
        Cause::NeverReceived { sends, receivers } => checked::never_received(sends, receivers),
        Cause::LockLeftOpen { lock, holders } => collectives::lock_left_open(job, lock, holders),
        Cause::GilHeld { calls } => collectives::gil_held(calls),
        Cause::WorldOfOne => launch::world_of_one(),
        Cause::WrongLauncher { launched, library } => launch::wrong_launcher(*launched, library),
        Cause::Leftovers { parents } => launch::leftovers(parents),
        Cause::AsleepOnFile { calls, system_call } => processes::asleep_on_file(calls, system_call),
        Cause::LockHeld { holders, waits } => collectives::lock_held(job, holders, waits),
        Cause::ThreadConflict { calls } => collectives::thread_conflict(job, calls),
        Cause::RankExited { ranks, crash } => processes::exited(ranks, *crash),
        Cause::RankStopped { ranks } => processes::stopped(ranks),
        Cause::JobSuspended => processes::suspended(),
        Cause::Straggler { late, waiters, seconds, delay } => processes::straggler(late, *waiters, *seconds, *delay),
        Cause::Startup { waiters, absent } => processes::startup(job, waiters, absent),
        Cause::NoProgress { waiters, suspect, .. } => processes::no_progress(waiters, *suspect),
        Cause::NodeSilent { nodes } => environment::node_silent(nodes),
        Cause::NetworkStuck { sockets } => environment::network_stuck(job, sockets),
        Cause::ForeignSocketsStuck { sockets } => environment::foreign_sockets_stuck(job, sockets),
        Cause::CpuConfinement { crowds, cpus } => environment::cpu_confinement(crowds, cpus),
        Cause::CpuStarvation { ranks, share, seconds } => environment::cpu_starvation(ranks, *share, *seconds),
        Cause::VersionDrift { part, name, odd, builds } => environment::version_drift(*part, name, odd, builds),
        Cause::LinkDown { ranks, devices, ports, has_other_device } => {
            environment::link_down(ranks, devices, ports, *has_other_device)
        }
    }
}
