//! When `watch` reports, when it ends a job, and what else it ends with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{ranks_left, watch_program, watch_script};
use crate::support::{Case, Job, MPITASK, Mpi, Site, eventually, test_each_family};

const HOOK: &str = r#"echo "hook: $MPITASK_EVENT $MPITASK_VERDICT""#;

fn let_it_finish(site: &Site) {
    fs::write(site.scratch.path().join("over"), "").unwrap();
}

/// Waits until the job's deadlock or wait is well past a stall time of 1 s.
fn outwait(site: &Site) {
    eventually(|| site.why(""), |answer| answer["seconds"].as_f64().is_some_and(|seconds| seconds > 2.5));
}

#[test]
fn a_deadlock_is_ended_only_when_the_other_ranks_have_done_their_work() {
    let ways = [("sleeping", "is outside MPI"), ("polling", "is polling"), ("thread", "has a thread at work")];
    for ((way, reason), mpi) in ways.into_iter().zip(Mpi::both().collect::<Vec<_>>().iter().cycle()) {
        let (site, program) = (Site::new(), mpi.compile_with("programs/bystander.c", &["-g", "-pthread"]));
        let mut job = watch_program(&site, mpi, &["--stall", "1", "--exec", HOOK], 3, &program, &[way]);
        job.await_output(&format!("is left running, since rank 2 {reason}"));
        outwait(&site);
        assert!(job.is_running());
        let_it_finish(&site);
        let reply = job.finish();
        assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
        assert!(reply.stdout.starts_with("hook: hang deadlock\nresult\n"), "{reply:#?}");
        assert_eq!(
            (reply.stderr.matches("DEADLOCK").count(), reply.stderr.contains("CRASH")),
            (1, false),
            "{reply:#?}"
        );
    }
}

#[test]
fn kill_stalled_ends_a_deadlock_of_some_ranks() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = mpi.compile_with("programs/bystander.c", &["-g", "-pthread"]);
    let reply = watch_program(&site, &mpi, &["--stall", "2", "--kill-stalled"], 3, &program, &["sleeping"]).finish();
    assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
}

test_each_family!(a_sweep_goes_on_without_its_deadlocked_member, Mpi::all());
fn a_sweep_goes_on_without_its_deadlocked_member(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile("programs/across.c"));
    // The member that hangs is wrapped in a script, which would keep its launcher for long.
    let script =
        r#""$0" -n 2 "$1" over & "$0" -n 2 sh -c '"$0"; sleep 1000' "$1"; touch over; wait $! && echo all over"#;
    let reply = watch_script(&site, &["--exec", HOOK], script, &[mpi.tool("mpiexec"), program]).finish();
    assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
    assert!(reply.stdout.ends_with("done\nall over\n") && reply.stdout.matches("hook:").count() == 1, "{reply:#?}");
    assert!(!reply.stderr.contains("CRASH") && !reply.stderr.contains("KILLED"), "{reply:#?}");
}

mod certain_deadlocks {
    use super::{Case, Job, MPITASK, Mpi, Site, ranks_left};

    fn is_ended(case: &Case, mpi: &Mpi) {
        let site = Site::new();
        let launch = case.command(&site, mpi);
        let words: Vec<_> =
            [launch.get_program()].into_iter().chain(launch.get_args()).flat_map(|it| it.to_str()).collect();
        let mut watch = site.command(MPITASK);
        watch.args(["watch", "--stall", "1", "--"]).args(words).envs(case.variables());
        let reply = Job::start(&mut watch).finish();
        let headline = if case.header.values("kind") == ["rank-exited"] { "CRASH" } else { "DEADLOCK" };
        assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
        assert!(reply.stderr.contains(headline), "{reply:#?}");
    }

    mpitask_cases::test_each_certain_deadlock!(is_ended);
}

#[test]
#[ignore = "needs Debian's packages"]
fn a_deadlock_beside_spinning_workers_is_reported_and_left_running() {
    let (site, mpi, case) = (Site::new(), Mpi::named("mpich"), Case::named("openmp_workers_spin.c"));
    let mut watch = site.command(MPITASK);
    watch.args(["watch", "--stall", "1", "--"]).arg(mpi.tool("mpiexec")).args(["-n", "2"]).arg(case.compile(&mpi));
    let job = Job::start(watch.envs(case.variables()));
    job.await_output("DEADLOCK");
    job.await_output("it is left running");
}

#[test]
fn a_long_wait_is_reported_with_the_late_ranks_line_and_ended_only_on_request() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let options = ["--stall", "0.5", "--kill-waiting", "0:03", "--exec", HOOK];
    let reply = watch_program(&site, &mpi, &options, 2, &mpi.compile("programs/lost.c"), &["sleeping"]).finish();
    assert_eq!((reply.status, ranks_left(&site)), (Some(3), vec![]), "{reply:#?}");
    let (first, second) = reply.stderr.split_once("it is left running").unwrap();
    for report in [first, second] {
        assert!(report.matches("WAITING in lost").count() == 1 && report.contains("now in wander"), "{reply:#?}");
    }
    assert_eq!(
        reply.stdout.lines().filter(|line| line.starts_with("hook")).collect::<Vec<_>>(),
        ["hook: hang waiting"]
    );
}

test_each_family!(a_slow_rank_is_no_hang_even_with_kill_stalled, Mpi::both());
fn a_slow_rank_is_no_hang_even_with_kill_stalled(mpi: Mpi) {
    let (site, program) = (Site::new(), mpi.compile("programs/crashes.c"));
    let options = ["--stall", "0.5", "--kill-stalled", "--exec", HOOK];
    let reply = watch_program(&site, &mpi, &options, 2, &program, &["well", "2500"]).finish();
    assert_eq!((reply.status, reply.stdout.as_str(), reply.stderr.matches("WAITING").count()), (Some(0), "", 1));
}

#[test]
fn near_the_time_limit_the_job_is_reported_and_gets_no_signal() {
    let soon = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 50).to_string();
    // The job is the last of an array, so Slurm lists the other members too. Then `squeue` fails.
    for (squeue, end_time) in [("printf '78 7:00:00 8:00:00\\n77 0:59 8:00:00\\n'", ""), ("exit 1", &soon)] {
        let (site, mpi) = (Site::new(), Mpi::any());
        let mock = site.scratch.path().join("squeue");
        fs::write(&mock, format!("#!/bin/sh\n{squeue}\n")).unwrap();
        fs::set_permissions(&mock, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = site.command(MPITASK);
        command.env("PATH", site.scratch.path());
        command.envs([("SLURM_JOB_ID", "77"), ("SLURM_JOB_END_TIME", end_time)]);
        command
            .args(["watch", "--exec", HOOK, "--save", "last.json"])
            .arg(mpi.compile("programs/across.c"))
            .arg("over");
        let job = Job::start(&mut command);
        job.await_output("saved for");
        let_it_finish(&site);
        let reply = job.finish();
        assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), "ready\ndone\n"), "{reply:#?}");
        assert!(
            reply.stderr.matches("time limit is near").count() == 1 && reply.stderr.contains("PROGRESSING"),
            "{reply:#?}"
        );
    }
}
