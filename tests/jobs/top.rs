//! `mpitask top` on a real terminal. `tui/tests/` has the screens one by one.

use std::time::Duration;

use mpitask_protocol::ids::JobId;
use mpitask_tui::{Feed, Histories, Round, Settings};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Case, MPITASK, Mpi, Site, Terminal, eventually, line_of, repository, test_each_family};

const ENTER: &str = "\r";

test_each_family!(a_user_gets_from_the_first_screen_to_the_guilty_line, Mpi::both());
fn a_user_gets_from_the_first_screen_to_the_guilty_line(mpi: Mpi) {
    let site = Site::new();
    let mut top = Terminal::top(&site, "");
    top.await_text("no job is running yet");
    let job = site.start(&mpi, 4, "programs/heat.c", &[]);
    top.await_text("DEADLOCK").await_text("rank 1 sent tag 2, rank 2 waits for tag 1").await_text("0,3 (2)");
    let guilty = format!("{}      MPI_Isend(&strip", line_of("programs/heat.c", "MPI_Isend"));
    top.press(ENTER).await_text("Ranks › rank 1").press(ENTER).await_text("› source").await_text(&guilty);
    top.await_text("static void exchange(").press("w").await_text("Rank 1 waits for rank 2");
    top.press("d").await_text("MPI_VECTOR (12 x 2, 8) MPI_DOUBLE").await_text("A  A  .  .");
    // The escape sequence is a click on a tab.
    top.press("1").await_text("[1 Ranks]").press("\x1b[<0;27;3M\x1b[<0;27;3m").await_text("cause, on a cycle");
    top.resize(160, 50).await_text("return MPI_Finalize();").resize(80, 24).await_text("5 Msgs");

    top.press("S\x15kept.json\r").await_text("Saved;").press("S\x15kept.json\r").await_text("kept.json exists");
    assert_eq!(site.why("--from kept.json")["findings"][0]["kind"], "tag-mismatch");
    drop(job);
    top.press("1").await_text("ENDED").await_text("this is its last picture").await_text("heat");
    assert_eq!(top.press("q").await_restored().screen().contents().trim(), "");
    assert_eq!(top.finish().code(), Some(0));
    Terminal::top(&site, "--from kept.json")
        .await_text("saved file")
        .await_text(&guilty)
        .await_text("int left, right;");
}

#[test]
fn a_daemon_that_does_not_answer_blocks_no_key() {
    let site = Site::new();
    let _job = site.start(&Mpi::any(), 2, "lam/programs/trivial.c", &[]);
    let mut top = Terminal::top(&site, "--interval 0.2");
    top.await_text("DEADLOCK");
    let daemon = site.daemons()[0];
    kill(daemon, Signal::SIGSTOP).unwrap();
    top.await_text("STALE").press("4").await_text("on a cycle").await_text("This picture is old: no answer from");
    kill(daemon, Signal::SIGCONT).unwrap();
    top.await_text("live");
    kill(daemon, Signal::SIGSTOP).unwrap();
    top.await_text("STALE").press("q");
    assert_eq!(top.finish().code(), Some(0));
    kill(daemon, Signal::SIGCONT).unwrap();
}

#[test]
fn a_healthy_job_has_a_call_rate_and_another_job_can_be_chosen() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let _busy = site.start(&mpi, 1, "programs/busy.c", &[]);
    let top = Terminal::top(&site, "--interval 0.2");
    let rate = regex::Regex::new(r"\. +0\S* busy .* [1-9][\d.]*[kM]\s").unwrap();
    eventually(|| top.screen().contents(), |screen| rate.is_match(screen));
    let _hung = site.start(&mpi, 2, "lam/programs/trivial.c", &[]);
    top.await_text("J jobs").press("J").await_text("DEADLOCK in trivial");
    let screen = top.screen().contents();
    let is_below = screen.rfind("trivial") > screen.rfind("busy");
    top.press(if is_below { "j" } else { "k" }).press(ENTER).await_text("Ssend").await_text("[1 Ranks]");
}

#[test]
fn a_crash_is_shown_as_it_happens_and_afterwards() {
    let site = Site::new();
    let job = Case::named("one_long_work_item.c").start(&site, &Mpi::any());
    let top = Terminal::top(&site, "--interval 0.2");
    top.await_text("WAITING");
    let straggler = site.tasks("").into_iter().find(|task| task["state"] == "running").unwrap();
    kill(Pid::from_raw(straggler["pid"].as_i64().unwrap() as i32), Signal::SIGSEGV).unwrap();
    job.finish();
    top.await_text("ENDED");
    let verdict = site.mpitask("why --last").stdout.split([' ', ':']).next().unwrap().to_owned();
    top.await_text(&verdict);
    Terminal::top(&site, "--last").await_text("last crash").await_text(&verdict).await_text("one_long_work_item.c:");
}

#[test]
fn the_terminal_is_restored_after_a_signal() {
    let site = Site::new();
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT] {
        let mut top = Terminal::top(&site, "");
        assert!(top.await_text("no job").screen().alternate_screen());
        top.signal(signal);
        top.await_restored();
        assert_eq!(top.finish().code(), Some(128 + signal as i32));
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let site = Site::new();
    // Unlike bash, dash does not mend the terminal's modes itself.
    let shell = Terminal::start(Terminal::command(&site).args(["sh", "-i"]).env("PS1", "ready "), 80, 24);
    for wrapper in ["", "sh -c '\"$@\"; exit $?' sh"] {
        shell.await_text("ready").press(&format!("{wrapper} {MPITASK} top\r")).await_text("no job");
        shell.press("\x1a").await_restored().await_text("Stopped").press("fg\r").await_text("no job");
        shell.press("?").await_text("Find the cause").press("q").await_restored();
        shell.press("printf '\\033[2Jstatus %s\\n' $?\r").await_text("status 0");
    }
}

/// The test runs itself again on a terminal, with a feed that panics.
#[test]
fn the_terminal_is_restored_after_a_panic() {
    struct Faulty(bool);
    impl Feed for Faulty {
        fn look(&mut self, _: &dyn Fn(JobId) -> bool, _: Histories) -> Result<Round, String> {
            assert!(std::mem::take(&mut self.0), "the feed is at fault");
            Ok(Round::default())
        }
    }
    const INSIDE: &str = "MPITASK_TEST_ON_TERMINAL";
    if std::env::var_os(INSIDE).is_some() {
        let (interval, filter) = (Duration::from_secs(2), String::new());
        let settings =
            Settings { color: true, unicode: true, interval, stall: 10.0, recording: None, wanted: None, filter };
        unreachable!("{:?}", mpitask_tui::run(settings, Faulty(true), &|_, _| Ok(())));
    }
    let site = Site::new();
    let mut again = Terminal::command(&site);
    again.arg(std::env::current_exe().unwrap()).args([
        "--exact",
        "--nocapture",
        "top::the_terminal_is_restored_after_a_panic",
    ]);
    let mut top = Terminal::start(again.env(INSIDE, "1").env("RUST_BACKTRACE", "0"), 80, 24);
    top.await_text("no job").await_text("the feed is at fault").await_restored().await_text("the feed is at fault");
    assert_eq!(top.finish().code(), Some(101));
}

#[test]
fn no_color_and_a_plain_locale_are_heeded() {
    let site = Site::new();
    let mut command = Terminal::command(&site);
    command.args([MPITASK, "top", "--from"]).arg(repository("tests/saved/format-1.json"));
    let top = Terminal::start(command.envs([("NO_COLOR", "1"), ("LC_ALL", "C")]), 80, 24);
    let screen = top.await_text("DEADLOCK").await_text("q quit").screen();
    let cells = || {
        (0..24)
            .flat_map(|row| (0..80).map(move |column| (row, column)))
            .filter_map(|(row, column)| screen.cell(row, column))
    };
    assert!(screen.contents().is_ascii() && cells().any(vt100::Cell::inverse));
    assert!(cells().all(|cell| [cell.fgcolor(), cell.bgcolor()] == [vt100::Color::Default; 2]));
}

#[test]
fn what_cannot_be_shown_is_refused_before_the_screen_is_taken() {
    let site = Site::new();
    let reply = site.mpitask("top");
    assert_eq!((reply.status, reply.stdout.as_str()), (Some(1), ""));
    assert!(reply.stderr.contains("needs a terminal") && reply.stderr.contains("mpitask why"));
    site.view("save empty.json");
    for (words, status, message) in [
        ("--from missing.json", 1, "cannot read missing.json"),
        ("--from empty.json", 1, "holds no job"),
        ("--last", 1, "has crashed"),
        ("--interval 0", 2, "from 0.2 s to 1 h"),
        ("--json", 2, "unexpected argument"),
        ("x9", 2, "not a selector"),
    ] {
        let mut top = Terminal::top(&site, words);
        top.await_text(message).await_restored();
        assert_eq!(top.finish().code(), Some(status));
    }
}

#[test]
fn a_job_that_crashes_between_two_samples_is_noticed() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = mpi.compile("programs/crashes.c");
    let top = Terminal::top(&site, "--interval 3");
    top.await_text("no job");
    site.monitored(&mpi, 3, &program).arg("abort").output().unwrap();
    top.await_text("CRASH").await_text("ENDED").await_text("MPI_Abort(");
}

#[test]
fn members_that_differ_in_the_root_of_an_intercommunicator_get_their_own_column() {
    let site = Site::new();
    let _job = Case::named("coupler_root_given_as_zero.c").start(&site, &Mpi::any());
    let top = Terminal::top(&site, "--interval 0.2");
    let screen = top.await_text("Collective mismatch").press("6").await_text("members differ").screen().contents();
    assert!(!screen.contains("several"), "{screen}");
}

#[test]
fn each_view_and_command_works_on_a_real_job() {
    let site = Site::new();
    let _job = site.start(&Mpi::any(), 4, "programs/heat.c", &[]);
    let top = Terminal::top(&site, "--interval 0.2");
    top.await_text("rank 1 sent tag 2").await_text("0,3 (2)");
    top.press("2").await_text("Fix: use one tag").press("3").await_text("0:c 1:! 2:! 3:c");
    top.press("5").await_text("Near miss: rank 2 waits").press("6").await_text("not all have entered the 71st");
    top.press("7").await_text("DDD").press("1jj ").await_text("3/3 heat");
    top.press("gc").await_text("cartesian 4").press("b").press(ENTER).await_text("History").await_text("of CPU");
    top.press("1us").await_text("TASK (G/L)▲").press("/recv\r").await_text("/recv: 1 of 4 tasks");
    top.press("p").await_text("PAUSED").press("[[").await_text("PAUSED -").press("p").await_text("live");
}
