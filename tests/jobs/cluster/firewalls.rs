//! Nodes that the login host cannot reach directly, or only at some of their addresses.

use std::fs;

use super::{OVER_SSH, SRUN};
use crate::support::{Terminal, Testbed, eventually};

/// Only ssh and Slurm get through from the login host.
fn raise_firewall(testbed: &Testbed, action: &str) {
    let table = "add table ip fw; add chain ip fw in { type filter hook input priority 0; }";
    let rule = format!("add rule ip fw in ip saddr 10.77.0.254 tcp flags == syn tcp dport != {{ 22, 6818 }} {action}");
    ["n1", "n2", "n3"].iter().for_each(|node| _ = testbed.on("root", node, &format!("nft '{table}; {rule}'")));
}

#[test]
#[ignore = "needs root"]
fn a_gateway_passes_a_firewall_and_the_error_suggests_it() {
    let testbed = Testbed::up("--slurm");
    let job = testbed.start(SRUN);
    testbed.await_deadlock(1, "");
    let direct = testbed.view("-gps");
    raise_firewall(&testbed, "drop");
    let reply = testbed.mpitask("why");
    assert!(reply.status == Some(1) && reply.stdout.starts_with("UNKNOWN"), "{reply:#?}");
    assert!(
        reply.stderr.contains("no answer from n0-2 (n[1-3])")
            && reply.stderr.contains("add --via slurm:1 or --via ssh:n1"),
        "{reply:#?}"
    );
    assert!(testbed.mpitask("jobs").stdout.ends_with(" 1.0\n"));

    // A shell that prints at every login must not confuse it.
    fs::write(testbed.home().join(".bashrc"), "echo Welcome; printf 'no newline'").unwrap();
    for via in ["--via ssh:n2", "--via slurm:1"] {
        assert_eq!(testbed.view(&format!("-gps {via}")), direct);
        assert_eq!(testbed.await_deadlock(1, via)["findings"][0]["kind"], "tag-mismatch");
    }
    for (via, complaint) in
        [("ssh:n9", "n9"), ("slurm:77", "77"), ("ssh:-oProxyCommand=x", "give ssh:HOST"), ("n1", "give ssh:HOST")]
    {
        let reply = testbed.mpitask(&format!("--via {via}"));
        assert!(reply.status != Some(0) && reply.stderr.contains(complaint), "{reply:#?}");
    }

    // The view keeps one step open, and starts another if that is lost.
    let steps = || testbed.on("alice", "login", "squeue --noheader --steps --format=%i");
    eventually(steps, |steps| steps == "1.0\n");
    let mut command =
        testbed.command("alice", "login", "exec setsid --ctty --wait mpitask top --interval 0.2 --via slurm:1");
    let mut top = Terminal::start(&mut command, 100, 30);
    top.await_text("Tag mismatch").press("7").await_text("DDDDD");
    let gateway = steps().lines().nth(1).unwrap().to_owned();
    assert_eq!(steps().lines().count(), 2);
    testbed.on("alice", "login", &format!("scancel --signal=KILL {gateway}"));
    eventually(steps, |steps| steps.lines().count() == 2 && !steps.contains(&gateway));
    top.await_text("Tag mismatch").await_text("live").press("q");
    assert_eq!(top.finish().code(), Some(0));
    eventually(steps, |steps| steps == "1.0\n");
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn a_firewall_that_rejects_makes_a_job_seem_ended_only_once() {
    let testbed = Testbed::up("");
    let job = testbed.start(OVER_SSH);
    testbed.await_deadlock(1, "");
    raise_firewall(&testbed, "reject with tcp reset");
    assert!(testbed.mpitask("").stderr.contains("a firewall rejects: --via ssh:"));
    eventually(|| testbed.json("")["unreachable"].clone(), |silent| silent.as_array().unwrap().len() == 3);
    assert!(testbed.mpitask("").stderr.contains("--via ssh:n1 runs one, and passes a firewall"));
    testbed.await_deadlock(1, "--via ssh:n1");
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn the_address_that_works_is_found_among_several() {
    let testbed = Testbed::up("");
    // First come a network that swallows packets, and a bridge whose address every host has, as Docker's.
    for number in 1..=3 {
        let addresses = format!("10.88.0.{number}/32 172.17.0.1/32 10.77.0.{number}/24");
        let set_up = format!("ip address flush dev eth0; for it in {addresses}; do ip address add $it dev eth0; done");
        let swallow = "add table ip fw; add chain ip fw in { type filter hook input priority 0; }; add rule ip fw in ip daddr 10.88.0.0/24 drop";
        testbed.on("root", &format!("n{number}"), &format!("set -e; {set_up}; nft '{swallow}'"));
    }
    testbed.on("root", "login", "ip address add 172.17.0.1/32 dev lo && ip route add 10.88.0.0/24 dev eth0");
    let only_ours = "--mca btl_tcp_if_include 10.77.0.0/24 --mca oob_tcp_if_include 10.77.0.0/24";
    let job = testbed.start(&OVER_SSH.replace("--host", &format!("{only_ours} --host")));
    testbed.await_deadlock(1, "");
    let listed = mpitask_statedir::StateDirectory::at(&testbed.state()).unwrap().listings().unwrap();
    assert!(
        listed.iter().all(|it| it.addresses.len() == 3 && it.addresses[0].ip().to_string().starts_with("10.88.")),
        "{listed:#?}"
    );
    assert_eq!(testbed.view("nodes").matches(" 10.77.0.").count(), 3);
    testbed.end(job);
}
