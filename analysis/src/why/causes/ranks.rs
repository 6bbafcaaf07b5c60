//! Findings about ranks rather than calls: those that are late, stopped or gone.

use mpitask_protocol::calls::{Flow, Kind as CallKind, Making, Role};
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Thread;
use mpitask_protocol::vitals::ExitStatus;

use crate::doing::Doing;
use crate::job::{Job, Located, MOST_RANKS};
use crate::mention::{Mention, Subject};
use crate::ranges;
use crate::text::{counted, printable, spoken};
use crate::why::condition::is_inside;
use crate::why::crash::{is_aborting, raising_thread};
use crate::why::finding::{Finding, Kind};

fn latest_calls<'a>(ranks: &[Located<'a>]) -> Vec<Mention<'a>> {
    ranks.iter().filter_map(|at| Mention::latest(*at)).collect()
}

fn address(at: Located) -> String {
    format!("pid {} on {}", at.process.pid, printable(at.host))
}

/// `late` starts with the rank that has been away longest, for `seconds`.
pub fn straggler<'a>(waiters: &[Located<'a>], late: &[Located<'a>], seconds: f64) -> Finding<'a> {
    const OUTSIDE: &str = "outside MPI";
    let (subject, first) = (Subject::of(late.iter().copied()), late[0]);
    let common = |words: &dyn Fn(Doing) -> String| {
        let of = |at: &Located| Doing::of(at.process).map(words);
        of(&first).filter(|first| late.iter().all(|at| of(at).as_ref() == Some(first)))
    };
    let activity = common(&|doing| doing.words()).or_else(|| common(&|it| Doing { system_call: None, ..it }.words()));
    let place = match Mention::latest(first) {
        _ if raising_thread(&first).is_some() => "in an error handler, or past one that has jumped",
        _ if is_inside(first.process, CallKind::Finalize) => "in the callbacks of MPI_Finalize",
        _ if first.process.vitals.is_in_callback => "in a callback of the program's",
        Some(Mention { call, remark: None, .. }) if call.function.spec().polls() => "at work between polls",
        Some(Mention { remark: None, .. }) => "at work in another thread",
        _ => OUTSIDE,
    };
    let time = (place == OUTSIDE).then(|| format!(" for {}{}", subject.pick("", "up to "), spoken(seconds)));
    let summary = format!(
        "{} {} waiting: {} been {place}{}{}.",
        subject.does("keeps", "keep"),
        counted(waiters.len(), "rank"),
        subject.pick("it has", "they have"),
        time.unwrap_or_default(),
        activity.map(|activity| format!(", {activity}")).unwrap_or_default(),
    );
    let advice = format!(
        "if that is too long, look at what rank {0} ({1}) does; `mpitask stack r{0}` shows how it got there.",
        first.rank(),
        address(first)
    );
    Finding::new(Kind::Straggler, summary, advice, late.iter().copied(), latest_calls(late))
}

pub fn startup<'a>(job: &Job, waiters: &[Located<'a>]) -> Finding<'a> {
    let absent: Vec<u32> = job.missing_ranks().into_iter().flatten().take(MOST_RANKS).collect();
    let subject = Subject::of_ranks(absent.iter().copied());
    let summary = format!(
        "{} in MPI_Init for {subject}, which {} not reached it.",
        Subject::of(waiters.iter().copied()).does("waits", "wait"),
        subject.pick("has", "have")
    );
    let advice = format!(
        "look at what {} before MPI_Init, with `mpitask stack` on the host, and check that every rank was started under `mpitask run`.",
        subject.does("does", "do")
    );
    let ranks = absent.into_iter().map(WorldRank).collect();
    Finding { ranks, ..Finding::new(Kind::Startup, summary, advice, [], latest_calls(waiters)) }
}

pub fn stopped<'a>(ranks: &[Located<'a>], is_whole_job: bool) -> Finding<'a> {
    let subject = Subject::of(ranks.iter().copied());
    let (summary, advice) = if is_whole_job {
        (
            "All ranks are stopped: the job is suspended.".to_owned(),
            "resume it; the time until then does not count.".to_owned(),
        )
    } else {
        (
            format!("{} stopped, by a signal or a debugger.", subject.does("is", "are")),
            format!("detach the debugger, or send SIGCONT to rank {} ({}).", ranks[0].rank(), address(ranks[0])),
        )
    };
    Finding::new(Kind::RankStopped, summary, advice, ranks.iter().copied(), latest_calls(ranks))
}

/// Such as `was ended by SIGSEGV`.
pub fn manner_of_death(at: Located) -> String {
    const SIGNALS: [(u8, &str); 11] = [
        (1, "HUP"),
        (2, "INT"),
        (4, "ILL"),
        (6, "ABRT"),
        (7, "BUS"),
        (8, "FPE"),
        (9, "KILL"),
        (11, "SEGV"),
        (13, "PIPE"),
        (15, "TERM"),
        (24, "XCPU"),
    ];
    match at.process.vitals.ending.and_then(|ending| ending.status) {
        Some(ExitStatus::Signal(signal)) => match SIGNALS.iter().find(|(number, _)| *number == signal) {
            Some((_, name)) => format!("was ended by SIG{name}"),
            None => format!("was ended by signal {signal}"),
        },
        Some(ExitStatus::Code(code)) => format!("exited with status {code}"),
        None => "ended".to_owned(),
    }
}

/// `ranks` starts with the first that ended.
pub fn exited<'a>(ranks: &[Located<'a>]) -> Finding<'a> {
    let (first, manner) = (ranks[0], manner_of_death(ranks[0]));
    let call = Mention::latest(first).filter(|latest| latest.remark.is_none()).map(|latest| latest.call.function);
    let (what, advice) = match call {
        _ if is_aborting(&first) => {
            ("called MPI_Abort".to_owned(), "see what it printed, and what leads to that line.")
        }
        Some(function) if raising_thread(&first).is_some() => (
            format!("had a fatal MPI error in {}", function.name()),
            "check the arguments of that call; the library has printed what it objects to.",
        ),
        None if raising_thread(&first).is_some() => (
            "had a fatal MPI error in a call that is not recorded, such as a query".to_owned(),
            "that call lies after this one; the library has printed its name.",
        ),
        Some(function) => (
            format!("{manner} inside {}", function.name()),
            "check the arguments of that call, and the buffers that they describe.",
        ),
        None => (
            format!("{manner} outside MPI, without MPI_Finalize"),
            "the fault lies after its last call; see what it printed, or its core file.",
        ),
    };
    let others = (ranks.len() > 1).then(|| {
        format!(" So did {}, at about the same time.", ranges::briefly(ranks[1..].iter().map(|at| at.rank().0)))
    });
    let summary = format!("rank {} ({}) {what}.{}", first.rank(), address(first), others.unwrap_or_default());
    let abort = |at: Located<'a>| Some(Mention::new(at, at.books().threads.iter().find_map(Thread::abort)?));
    let sites = ranks.iter().filter_map(|at| abort(*at).or_else(|| Mention::latest(*at)));
    Finding::new(Kind::RankExited, summary, advice, ranks.iter().copied(), sites)
}

pub fn no_progress(sites: Vec<Mention>) -> Finding {
    let subject = Subject::of(sites.iter().map(|site| site.at));
    let is_io = |site: &Mention| {
        [Role::File, Role::FileAt].iter().any(|role| site.call.function.spec().has(*role))
            || site.call.function.spec().kind == CallKind::NewFile
    };
    let base_name = |site: &Mention| site.call.function.name().trim_end_matches("_c").trim_end_matches("_init");
    // The books hold neither counts per member nor whether the two ends of a graph's edge agree.
    let is_unchecked = |site: &Mention| match site.call.function.spec().kind {
        CallKind::Collective(flow) => {
            flow == Flow::Neighbors || ["v", "w"].iter().any(|end| base_name(site).ends_with(end))
        }
        _ => false,
    };
    // Nor do they hold the group of such a call.
    let is_of_group = sites.iter().any(|site| site.call.function.spec().kind == CallKind::NewComm(Making::FromGroup));
    let has_own_operation = |site: &Mention| site.call.function.spec().has(Role::Op) && site.call.op().is_none();
    let advice = if is_of_group {
        "check that every member of the group makes this call, with the same tag."
    } else if sites.iter().any(has_own_operation) {
        "suspect the program's reduction function, or else the MPI library or the network."
    } else if sites.iter().any(is_io) {
        "suspect the file system, unless the transfer is large enough to take this long."
    } else if sites.iter().any(is_unchecked) {
        "check that senders and receivers agree on counts and neighbours; if so, suspect the MPI library or the network."
    } else {
        "suspect the MPI library or the network, unless the transfer is large enough to take this long."
    };
    let although = if is_of_group { "for the members of a group" } else { "although every partner has made its call" };
    let summary = format!("No progress: {} {although}, and nothing moves.", subject.does("waits", "wait"));
    let ranks: Vec<Located> = sites.iter().map(|site| site.at).collect();
    Finding::new(Kind::NoProgress, summary, advice, ranks, sites)
}

/// All ranks are in `MPI_Finalize`, which some libraries do not leave while a message is on its way.
pub fn stuck_in_finalize<'a>(job: &'a Job<'a>, waiters: &[Located<'a>]) -> Vec<Finding<'a>> {
    let unreceived = job.matching.unreceived.iter().filter(|message| message.certain).filter_map(|message| {
        let (from, to) = (message.source.at, message.destination.at);
        let summary = format!(
            "Missing receive: rank {} has sent a message that rank {} never received, and all are in MPI_Finalize.",
            from.rank(),
            to.rank()
        );
        let site = Mention::new(from, message.sent_by.as_ref()?).noting("sent");
        Some(Finding::new(Kind::MissingReceive, summary, "add the receive, or remove the send.", [from, to], [site]))
    });
    Finding::merge(unreceived.chain([no_progress(latest_calls(waiters))]).collect())
}
