//! Each launch is a job of its own, also where its launcher repeats itself.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use crate::support::{Job, MPITASK, Mpi, Site, eventually};

/// Hydra starts a proxy for each name, as if it were another host.
const TWO_PROXIES: [&str; 4] = ["-launcher", "fork", "-hosts", "localhost,127.0.0.1"];

fn with_hydra() -> impl Iterator<Item = Mpi> {
    Mpi::all().filter(|mpi| !mpi.is_open_mpi() && mpi.name != "intel")
}

fn jobs(site: &Site) -> Vec<Value> {
    site.json("jobs")["jobs"].as_array().unwrap().clone()
}

#[test]
fn hydra_on_the_same_port() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for mpi in with_hydra() {
        let (site, program) = (Site::new(), mpi.compile("programs/finishes.c"));
        let id_of_run = |options: &[&str]| {
            let mut command = site.command(mpi.tool("mpiexec"));
            command.env("MPIEXEC_PORT_RANGE", format!("{port}:{}", port.saturating_add(20))).args(options);
            let mut job = Job::start(command.args(["-n", "2", MPITASK, "run"]).arg(&program).arg("0"));
            job.await_line("started");
            let id = eventually(|| jobs(&site), |all| all.len() == 1 && all[0]["monitored"] == 2)[0]["id"].to_string();
            job.go();
            let reply = job.finish();
            assert_eq!((reply.status, reply.stdout.as_str()), (Some(0), "started\nsum 1000, 0 children\n"));
            id
        };
        for options in [&[][..], &TWO_PROXIES, &["-pmi-port"]] {
            assert_ne!(id_of_run(options), id_of_run(options), "{options:?}");
        }
    }
}

#[test]
fn equal_worlds_that_hydra_spawns_over_several_hosts() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let program = mpi.compile("programs/spawner.c");
    let mut command = site.command(MPITASK);
    command.arg("run").arg(mpi.tool("mpiexec")).args(TWO_PROXIES).args(["-n", "1"]).args([&program, &program]);
    let _job = Job::start(&mut command);
    site.await_all_in(5, "MPI_Probe");
    let jobs = jobs(&site);
    assert_eq!(jobs.iter().map(|job| job["monitored"].clone()).collect::<Vec<_>>(), [1, 2, 2]);
    assert_eq!([&jobs[1]["spawned_by"], &jobs[2]["spawned_by"]], [&jobs[0]["id"]; 2]);
}

#[test]
fn a_rank_without_the_shim_stays_in_its_job_on_several_hosts() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let (mut command, program) = (site.command(mpi.tool("mpiexec")), mpi.compile("programs/finishes.c"));
    command.args(TWO_PROXIES).args(["-n", "1"]).arg(&program).args(["0", ":", "-n", "1", MPITASK, "run"]);
    let _job = Job::start(command.arg(&program).arg("0"));
    site.await_rows(&["1/0 finishes Barrier <n>*"]);
    assert_eq!(site.json("stack")["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_healthy_run_does_not_get_the_crash_of_an_earlier_one_with_its_id() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let watched = |status: &str| -> Command {
        let mut command = site.command(MPITASK);
        command.args(["watch", "--exec", "touch ran", "--save", "saved.json", "--"]);
        command
            .arg(mpi.compile("programs/ends_as_told.c"))
            .arg(status)
            .env("PALS_APID", "repeats")
            .env("PALS_RANKID", "0");
        command
    };
    let traces = || ["ran", "saved.json"].map(|name| std::fs::remove_file(site.scratch.path().join(name)).is_ok());
    assert_eq!(Job::start(&mut watched("7")).finish().status, Some(7));
    assert_eq!(traces(), [true; 2]);
    let healthy = Job::start(&mut watched("0")).finish();
    assert_eq!((healthy.status, healthy.stderr.as_str(), traces()), (Some(0), "", [false; 2]));
    assert_eq!(site.why("--last")["crashed"], true);
}

#[test]
#[ignore = "needs root"]
fn a_pid_that_repeats() {
    let (site, program) = (Site::new(), Mpi::wheel("mpich5").compile("programs/ends_as_told.c"));
    let crash = || {
        // In a namespace of its own the program always has the same pid. The shell stays until the daemon has gone.
        let script = r#""$@"; while grep -qs agent[d] /proc/[0-9]*/cmdline; do sleep 0.01; done"#;
        let mut command = site.command("unshare");
        command.args(["--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh", MPITASK, "run"]);
        assert_eq!(Job::start(command.arg(&program).arg("7")).finish().status, Some(0));
        site.why("--last")["id"].as_str().unwrap().to_owned()
    };
    assert_eq!(BTreeSet::from([crash(), crash()]).len(), 2);
}
