//! Hangs that reach beyond one world's ranks: another launch, or a process that they have left behind.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Job, Mpi, Site, eventually, test_each_family};

#[test]
fn two_launches_that_met_at_a_port_are_judged_as_one() {
    let (site, mpi) = (Site::new(), Mpi::wheel("mpich5"));
    let start = |arguments: &[&str]| {
        let mut command = site.monitored(&mpi, 1, &mpi.compile("programs/port.c"));
        // This MPICH has ports only over libfabric.
        Job::start(command.args(arguments).envs([
            ("MPIR_CVAR_CH4_NETMOD", "ofi"),
            ("FI_PROVIDER", "sockets"),
            ("FI_SOCKETS_IFACE", "lo"),
        ]))
    };
    let server = start(&[]);
    let _client = start(&[&server.await_line("port ")]);
    let answer = eventually(|| site.why("--stall 1"), |answer| answer["certain"] == true);
    let finding = &answer["findings"][0];
    assert!(finding["kind"] == "cycle" && finding["ranks"] == serde_json::json!([0]), "{answer:#}");
    assert_eq!(finding["other_worlds"][0]["ranks"], serde_json::json!([0]), "{answer:#}");
}

test_each_family!(a_child_that_keeps_the_launcher_waiting_is_named, Mpi::both());
fn a_child_that_keeps_the_launcher_waiting_is_named(mpi: Mpi) {
    let site = Site::new();
    let job = site.start(&mpi, 2, "programs/leaves_a_child.c", &[]);
    let child = job.await_line("child ");
    let answer = eventually(|| site.why(""), |answer| answer["findings"][0]["kind"] == "launch");
    assert_eq!(answer["findings"][0]["ranks"], serde_json::json!([0]));
    assert!(answer["findings"][0]["details"][0].as_str().unwrap().contains(&format!("(pid {child} on")), "{answer:#}");
    kill(Pid::from_raw(child.parse().unwrap()), Signal::SIGKILL).unwrap();
    assert_eq!(job.finish().status, Some(0));
}

test_each_family!(a_child_that_has_let_go_of_the_output_keeps_no_daemon, Mpi::both());
fn a_child_that_has_let_go_of_the_output_keeps_no_daemon(mpi: Mpi) {
    let site = Site::new();
    let job = site.start(&mpi, 2, "programs/leaves_a_child.c", &["closes"]);
    let child = job.await_line("child ").parse().unwrap();
    assert_eq!(job.finish().status, Some(0));
    eventually(|| site.daemons(), Vec::is_empty);
    kill(Pid::from_raw(child), Signal::SIGKILL).unwrap();
}
