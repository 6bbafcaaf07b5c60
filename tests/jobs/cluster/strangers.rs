//! What another user of the testbed can see and do.

use std::fs;

use mpitask_statedir::StateDirectory;

use super::OVER_SSH;
use crate::support::{Job, Mpi, TITLE, Testbed, repository};

#[test]
#[ignore = "needs root"]
fn bob_learns_nothing_and_cannot_shut_alice_out() {
    let testbed = Testbed::up("");
    let asker = Mpi::any().compile_with("programs/ask.c", &["-Wl,--as-needed"]);
    testbed.control(&format!("put {} {}", asker.display(), repository("tests/programs/stranger.py").display()));
    let job = testbed.start(OVER_SSH);
    testbed.await_deadlock(1, "");
    let (table, daemons) = (testbed.view(""), testbed.processes("n2"));
    let listings = StateDirectory::at(&testbed.state()).unwrap().listings().unwrap();
    let listing = listings.iter().find(|listing| listing.daemon.host.name == "n2").unwrap();

    for host in ["login", "n2"] {
        assert_eq!(testbed.on("bob", host, "mpitask 2>&1"), TITLE);
        let reply = testbed.run_as("bob", host, "MPITASK_DIR=~alice/.local/state/mpitask mpitask");
        assert!(reply.stdout.is_empty() && reply.stderr.contains("Permission denied"), "{reply:#?}");
    }
    let ask = format!("ask {}", listing.daemon.key.name());
    assert_eq!([testbed.on("alice", "n2", &ask), testbed.on("bob", "n2", &ask)], ["answered\n", "hung up\n"]);

    // Even with her listing, his key is the wrong one.
    let copy = "mkdir ~bob/copy && cp -r ~alice/.local/state/mpitask/jobs ~bob/copy && chown -R bob ~bob/copy";
    testbed.on("root", "login", copy);
    let reply = testbed.run_as("bob", "login", "MPITASK_DIR=copy mpitask");
    assert!(reply.stdout == TITLE && reply.stderr.contains("has another key"), "{reply:#?}");

    let stranger = |mode| format!("python3 /usr/local/bin/stranger.py {mode} {}", listing.addresses[0]);
    assert_eq!(testbed.on("bob", "login", &stranger("nonsense")), "0\n");
    let mut idlers = Job::start(&mut testbed.command("bob", "login", &format!("ulimit -n 2000; {}", stranger("idle"))));
    idlers.await_output("connected");
    assert_eq!(testbed.view(""), table);
    let daemon = daemons.iter().find(|(_, line)| line.contains(" agentd ")).unwrap().0;
    assert!(testbed.on("root", "n2", &format!("ls /proc/{daemon}/fd")).lines().count() < 100);
    idlers.go();
    assert_eq!(idlers.finish().stdout, "connected\n0\n");
    assert_eq!((testbed.view(""), testbed.processes("n2")), (table, daemons));
    assert_eq!(fs::read_dir(testbed.state().join("jobs")).unwrap().count(), 1);
    testbed.end(job);
}
