//! The signals that `watch` passes on, and the status that it passes back.

use std::io::Write;
use std::{fs, io};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{SIGRTMIN, SYS_write};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{watch, watch_script};
use crate::support::{Job, MPITASK, Mpi, Site, eventually};

#[test]
fn signals_and_status_pass_through_and_no_rank_is_remarked_on() {
    let (site, real_time) = (Site::new(), SIGRTMIN() + 1);
    let traps = format!("trap 'echo usr1' USR1; trap 'echo real-time' {real_time}; trap 'exit 42' TERM");
    let job = watch(&site, &[], &["sh", "-c", &format!("{traps}; echo watch is $PPID; while :; do sleep 0.02; done")]);
    let pid = job.await_line("watch is ");
    job.signal(Signal::SIGUSR1);
    job.await_line("usr1");
    mpitask_host::signals::send(pid.parse().unwrap(), real_time);
    job.await_line("real-time");
    job.signal(Signal::SIGTERM);
    let reply = job.finish();
    assert_eq!(reply.status, Some(42));
    assert!(reply.stderr.contains("no rank has registered"), "{reply:#?}");
}

#[test]
fn the_status_is_the_commands_with_sigchld_ignored_and_after_a_real_time_signal() {
    let (site, real_time) = (Site::new(), SIGRTMIN() + 1);
    for (script, status) in [("exit 0", 0), ("exit 42", 42), (&format!("kill -{real_time} $$"), 128 + real_time)] {
        for disposition in ["--default-signal=CHLD", "--ignore-signal=CHLD", "--block-signal=CHLD"] {
            let reply =
                Job::start(site.command("env").args([disposition, MPITASK, "watch", "sh", "-c", script])).finish();
            assert_eq!(reply.status, Some(status), "{disposition}: {reply:#?}");
        }
    }
}

/// Here it is stuck in writing a report, which unlike tracing lasts for as long as the test wants.
#[test]
fn a_signal_is_passed_on_while_watch_is_busy() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let (reader, mut writer) = io::pipe().unwrap();
    let room = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    writer.write_all(&vec![0; room as usize]).unwrap();
    let script =
        r#"trap 'touch usr1' USR1; trap 'touch term' TERM; "$0" -n 2 "$1" >/dev/null 2>&1 & until wait; do :; done"#;
    let mut command = site.command(MPITASK);
    command.args(["watch", "--stall", "0", "--kill-waiting", "1", "sh", "-c", script]);
    command.args([mpi.tool("mpiexec"), mpi.compile("programs/across.c")]);
    let mut watch = command.stderr(writer).spawn().unwrap();
    let call = || fs::read_to_string(format!("/proc/{}/syscall", watch.id())).unwrap();
    eventually(call, |call| call.starts_with(&format!("{SYS_write} 0x2 ")));
    for (signal, mark) in [(Signal::SIGUSR1, "usr1"), (Signal::SIGTERM, "term")] {
        kill(Pid::from_raw(watch.id() as i32), signal).unwrap();
        eventually(|| site.scratch.path().join(mark).exists(), |has_arrived| *has_arrived);
    }
    drop(reader);
    assert_eq!(eventually(|| watch.try_wait().unwrap(), Option::is_some).unwrap().code(), Some(3));
}

#[test]
fn a_job_that_a_signal_ends_is_not_paused_and_has_not_crashed() {
    // A launcher reaches its ranks one after another. This makes one rank the first by far.
    let script = r#"trap 'kill -KILL $(cat first)' TERM HUP USR1; "$0" -n 2 "$1" sleeping & until wait; do :; done"#;
    let mpis: Vec<Mpi> = Mpi::both().collect();
    for (signal, mpi) in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR1].into_iter().zip(mpis.iter().cycle()) {
        let (site, words) = (Site::new(), [mpi.tool("mpiexec"), mpi.compile("programs/lost.c")]);
        let job = watch_script(&site, &["--exec", "echo event $MPITASK_EVENT"], script, &words);
        eventually(|| site.why(""), |answer| answer["findings"][0]["kind"] == "straggler");
        fs::write(site.scratch.path().join("first"), site.tasks("r1")[0]["pid"].to_string()).unwrap();
        job.signal(signal);
        let reply = job.finish();
        let events: Vec<&str> = reply.stdout.lines().filter_map(|line| line.strip_prefix("event ")).collect();
        assert_eq!(events, if signal == Signal::SIGTERM { &["terminated"][..] } else { &[] }, "{reply:#?}");
        assert!(reply.stderr.contains(signal.as_str()), "{reply:#?}");
        assert!(!reply.stderr.contains("CRASH") && !reply.stderr.contains("now in"), "{reply:#?}");
    }
}
