//! Ranks that are late, stopped or gone, or whose calls do not move.

use mpitask_analysis::os_activity::OsActivity;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::{Crash, Delay, Suspect};
use mpitask_analysis::{CallRef, Job, Located};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::vitals::{ExitStatus, SystemCall};

use super::explanation::Explanation;
use crate::labels::RankLabel;
use crate::labels::process_label;
use crate::machines::activity_words;
use crate::rank_phrase::RankPhrase;
use crate::text::{counted, spoken};
use crate::why::crash::manner_of_death;

pub fn straggler(late: &[Located], waiters: usize, seconds: f64, delay: Delay) -> Explanation {
    let (ranks, first) = (RankPhrase::of(late.iter().copied()), late[0]);
    let common = |words: &dyn Fn(OsActivity) -> String| {
        let of = |at: &Located| OsActivity::of(at.process).map(words);
        of(&first).filter(|first| late.iter().all(|at| of(at).as_ref() == Some(first)))
    };
    let activity =
        common(&activity_words).or_else(|| common(&|it| activity_words(OsActivity { system_call: None, ..it })));
    let place = match delay {
        Delay::ErrorHandler => "in an error handler, or past one that has jumped",
        Delay::Callback => "in a callback of the program's",
        Delay::FinalizeCallbacks => "in the callbacks of MPI_Finalize",
        Delay::BetweenPolls => "at work between polls",
        Delay::LocalCalls => "making only calls that do not serve the other ranks",
        Delay::OtherThread => "at work in another thread",
        Delay::OutsideMpi => &format!("outside MPI for {}{}", ranks.pick("", "up to "), spoken(seconds)),
    };
    let state = match first.process.is_unmonitored() {
        true => format!("{} outside MPI", ranks.pick("it is", "they are")),
        false => format!("{} been {place}", ranks.pick("it has", "they have")),
    };
    let summary = format!(
        "{} {} waiting: {state}{}.",
        ranks.does("keeps", "keep"),
        counted(waiters, "rank"),
        activity.filter(|_| delay != Delay::LocalCalls).map(|activity| format!(", {activity}")).unwrap_or_default(),
    );
    let selector = if first.process.world.is_some() { first.gps().to_string() } else { format!("r{}", first.rank()) };
    let slurm = first.process.identity.slurm.filter(|_| first.process.is_unmonitored());
    let selector = slurm.map_or(selector.clone(), |slurm| format!("--job {slurm} {selector}"));
    let (rank, process) = (first.rank_label(), process_label(first));
    let look = match first.process.liveness {
        Liveness::Exited => format!("look at what rank {rank} does after its last call."),
        _ => format!("look at what rank {rank} ({process}) does; `mpitask stack {selector}` shows how it got there."),
    };
    let advice = match delay {
        Delay::LocalCalls => format!(
            "if it waits for their one-sided calls, let its loop drive the library, as with MPI_Iprobe. Otherwise {look}"
        ),
        _ => format!("if that is too long, {look}"),
    };
    Explanation::new(summary, advice)
}

pub fn startup(job: &Job, waiters: &[Located], absent: &[WorldRank]) -> Explanation {
    let absent = RankPhrase::in_job(job, absent.iter().copied());
    let summary = format!(
        "{} in MPI_Init for {absent}, which {} not reached it.",
        RankPhrase::of(waiters.iter().copied()).does("waits", "wait"),
        absent.pick("has", "have")
    );
    let advice = format!(
        "look at what {} before MPI_Init{}, and check that every rank was started under `mpitask run`.",
        absent.does("does", "do"),
        if job.has_ended() { "" } else { ", with `mpitask stack` on the host" }
    );
    Explanation::new(summary, advice)
}

pub fn stopped(ranks: &[Located]) -> Explanation {
    Explanation::new(
        format!("{} stopped, by a signal or a debugger.", RankPhrase::of(ranks.iter().copied()).does("is", "are")),
        format!(
            "detach the debugger, or send SIGCONT to rank {} ({}).",
            ranks[0].rank_label(),
            process_label(ranks[0])
        ),
    )
}

pub fn suspended() -> Explanation {
    Explanation::new("All ranks are stopped: the job is suspended.", "resume it; the time until then does not count.")
}

pub fn exited(ranks: &[Located], crash: Crash) -> Explanation {
    let (first, manner) = (ranks[0], manner_of_death(ranks[0]));
    let status = first.process.vitals.ending.and_then(|ending| ending.status);
    let is_signal = matches!(status, Some(ExitStatus::Signal(_)));
    let (what, advice) = match crash {
        Crash::Abort => ("called MPI_Abort".to_owned(), "see what it printed, and what leads to that line."),
        Crash::FatalError(Some(function)) => (
            format!("had a fatal MPI error in {}", function.name()),
            "check the arguments of that call; the library has printed what it objects to.",
        ),
        Crash::FatalError(None) => (
            "had a fatal MPI error in a call that is not recorded, such as a query".to_owned(),
            "that call lies after this one; the library has printed its name.",
        ),
        _ if status == Some(ExitStatus::Signal(9)) => (
            format!("{manner}, without MPI_Finalize"),
            "that is how the kernel ends a process for lack of memory; see `dmesg` on that host, or `sacct`.",
        ),
        Crash::Inside(function) => (
            format!("{manner} inside {}", function.name()),
            "check the arguments of that call, and the buffers that they describe.",
        ),
        Crash::OutsideMpi if !first.process.stacks().is_empty() => (
            format!("{manner} outside MPI, without MPI_Finalize"),
            "see what leads to that line; `stack` in place of `why` shows all frames.",
        ),
        Crash::OutsideMpi if is_signal && !first.books().exit_frames.is_empty() => {
            (format!("{manner} outside MPI, without MPI_Finalize"), "see what leads to that line.")
        }
        Crash::OutsideMpi if !first.books().exit_frames.is_empty() => (
            format!("{manner} outside MPI, without MPI_Finalize"),
            "see what leads to that line. To end a job from one rank, call MPI_Abort.",
        ),
        Crash::OutsideMpi => (
            format!("{manner} outside MPI, without MPI_Finalize"),
            "the fault lies after its last call; see what it printed, or its core file.",
        ),
    };
    let others = (ranks.len() > 1)
        .then(|| format!(" So did {}, at about the same time.", RankPhrase::of(ranks[1..].iter().copied())));
    let summary =
        format!("rank {} ({}) {what}.{}", first.rank_label(), process_label(first), others.unwrap_or_default());
    Explanation::new(summary, advice)
}

pub fn asleep_on_file(calls: &[CallRef], SystemCall { name, file, .. }: &SystemCall) -> Explanation {
    let (ranks, first, file) = (RankPhrase::of_calls(calls), calls[0], printable(file.as_deref().unwrap_or_default()));
    let summary = format!(
        "{} inside {}, in {} on {file}{}, and that does not return.",
        ranks.does("sleeps", "sleep"),
        first.call.function.name(),
        printable(name),
        ranks.pick("", " and the like"),
    );
    Explanation::new(
        summary,
        format!(
            "check on {} whether {file} can be read, who has locked it, and whether its file system answers.",
            printable(first.at.host())
        ),
    )
}

pub fn no_progress(waiters: &[Located], suspect: Suspect) -> Explanation {
    const MATCHED: &str = "although every partner has made its call";
    let (although, advice) = match suspect {
        Suspect::GroupMembers => {
            ("for the members of a group", "check that every member of the group makes this call, with the same tag.")
        }
        Suspect::ReductionFunction => {
            (MATCHED, "suspect the program's reduction function, or else the MPI library or the network.")
        }
        Suspect::FileArguments => {
            ("in a call on a file", "check that all ranks give the same file name, mode, hints and sizes.")
        }
        Suspect::CountsOrNeighbors => (
            MATCHED,
            "check that senders and receivers agree on counts and neighbours; if so, suspect the MPI library or the network.",
        ),
        Suspect::Launcher => {
            ("for MPI to start", "check that the launcher belongs to this MPI and that the hosts reach one another.")
        }
        Suspect::Parents => (
            "for the job that spawns this one",
            "look at that job: all ranks of the communicator that it gives must call MPI_Comm_spawn.",
        ),
        Suspect::Finalize => {
            ("for MPI to end", "look for requests, windows or files that were left open; the table lists them with -l.")
        }
        Suspect::LibraryOrNetwork => (MATCHED, "suspect the MPI library or the network."),
        Suspect::Unknown => ("for no other rank that is known", "look at what that call needs from the library."),
    };
    let waits = RankPhrase::of(waiters.iter().copied()).does("waits", "wait");
    let is_live = waiters.iter().any(|at| at.process.liveness != Liveness::Exited);
    let closer = if is_live { " `mpitask stack -l` shows what the library does." } else { "" };
    Explanation::new(format!("No progress: {waits} {although}, and nothing moves."), format!("{advice}{closer}"))
}
