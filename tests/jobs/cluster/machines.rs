//! Hosts whose libraries or network are at fault, and stacks and traffic across hosts.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Mpi, Testbed, eventually, line_of, squeezed};

const LAUNCH: &str = "mpirun.openmpi --host n1:2,n2:1 -n 3 --mca pml ob1 --mca btl self,vader,tcp mpitask run";

fn why(testbed: &Testbed) -> Value {
    testbed.json("why --stall 2")["jobs"][0].clone()
}

/// A copy of the library with another build id, which is what a rebuild gives.
fn rebuild_hwloc_on(testbed: &Testbed, host: &str) {
    let path = testbed.on("root", host, "readlink -f /usr/lib/*/libhwloc.so.15").trim().to_owned();
    let mut bytes = fs::read(&path).unwrap();
    let note = bytes.windows(8).position(|window| window == b"\x03\0\0\0GNU\0").unwrap();
    bytes[note + 8] ^= 0xff;
    fs::write(testbed.home().join("hwloc"), bytes).unwrap();
    testbed.on("root", host, &format!("mount --bind /home/alice/hwloc {path}"));
}

#[test]
#[ignore = "needs root"]
fn stacks_traffic_and_builds_are_gathered_from_all_hosts() {
    let testbed = Testbed::up("");
    let job = testbed.start(&format!("{LAUNCH} across.openmpi"));
    assert!(testbed.await_deadlock(1, "")["findings"].as_array().is_some_and(|all| all.len() == 1));
    let tree = squeezed(&testbed.view("stack"));
    let receive = format!("2 `- main across.c:{}", line_of("programs/across.c", "MPI_Recv"));
    assert!(tree[0] == "across.openmpi (3 ranks, 2 nodes)" && tree.contains(&receive), "{tree:#?}");
    assert_eq!(squeezed(&testbed.view("stack --via ssh:n3")), tree);
    testbed.end(job);

    rebuild_hwloc_on(&testbed, "n2");
    fs::copy(Mpi::named("openmpi").compile("programs/flows.c"), testbed.home().join("across.flows")).unwrap();
    let job = testbed.start(&format!("{LAUNCH} ./across.flows"));
    job.await_output("ready");
    let drift = &eventually(|| why(&testbed), |answer| answer["monitored"] == 3)["findings"][0];
    assert_eq!((&drift["kind"], &drift["ranks"]), (&json!("version-drift"), &json!([2])));
    assert_eq!(drift["summary"], "Version drift: rank 2 has another build of hwloc than ranks 0-1.");

    let table = squeezed(&testbed.view("traffic --schedule schedule --order order"));
    assert_eq!(table[8..], ["n1 n2 n0 n1 6003 5.9 KiB", "n0 n1 n1 n2 1500 2.9 KiB", "n0 n1 n0 n1 102 1000 B"]);
    assert_eq!(testbed.on("alice", "login", "cat order schedule"), "n1\nn1\nn2\nSTAGE 1\n0 2\n2 0\n");
    testbed.end(job);

    let job = testbed.start("mpirun.openmpi --host n1,n2,n3 -n 3 mpitask run ./across.flows");
    job.await_output("ready");
    eventually(|| testbed.mpitask("traffic --schedule schedule --order order"), |reply| reply.status == Some(0));
    assert_eq!(testbed.on("alice", "login", "cat schedule"), "STAGE 1\n0 1 0.25\n0 2 0.75\n2 0\n");
    testbed.end(job);
}

#[test]
#[ignore = "needs root"]
fn a_firewall_that_drops_only_mpis_traffic_is_a_stall_with_the_sockets_named() {
    let testbed = Testbed::up("");
    let firewall = |rule: &str| {
        let table = "flush ruleset; add table ip fw; add chain ip fw in { type filter hook input priority 0; }";
        ["n1", "n2"].iter().for_each(|node| _ = testbed.on("root", node, &format!("nft '{table}; {rule}'")));
    };
    // Open MPI's ranks listen from port 1024 on, and its launcher and our daemons on ephemeral ports.
    let drop_mpi = "add rule ip fw in tcp dport 1024-1100 drop; add rule ip fw in tcp sport 1024-1100 drop";
    for (is_running, trouble, state) in
        [(true, "gets no acknowledgement from", "retransmitting"), (false, "cannot connect to", "connecting")]
    {
        firewall(if is_running { "" } else { drop_mpi });
        let job = testbed.start(&format!("{LAUNCH} across.openmpi never"));
        if is_running {
            job.await_output("ready");
            firewall(drop_mpi);
        }
        let look = || {
            let answer = why(&testbed);
            assert_ne!(answer["verdict"], "deadlock", "{answer:#}");
            answer
        };
        let has_sockets =
            |answer: &Value| answer["verdict"] == "stalled" && answer["findings"][0]["details"][0].is_string();
        let finding = &eventually(look, has_sockets)["findings"][0];
        let [summary, advice, socket] =
            [&finding["summary"], &finding["advice"], &finding["details"][0]].map(Value::to_string);
        assert!(finding["kind"] == "no-progress" && summary.contains(&format!("{trouble} 10.77.0.")), "{finding:#}");
        assert!(advice.contains("btl_tcp_if_include") && socket.contains("(eth0) to 10.77.0."), "{finding:#}");
        println!("{}", testbed.mpitask("why --stall 2").stdout);
        assert!(testbed.view("nodes -l").contains(state));
        testbed.end(job);
    }
}

#[test]
#[ignore = "needs root"]
fn the_doctor_tries_sharing_and_the_network() {
    let testbed = Testbed::up("");
    let doctor = |before: &str| {
        let reply =
            testbed.run_as("alice", "login", &format!("{before} mpitask doctor mpirun.openmpi --host n1,n2 -n 2"));
        (reply.status, squeezed(&reply.stdout).join(" "))
    };
    let mpicc = "PATH=$HOME/bin:$PATH";
    testbed.on("alice", "login", "mkdir bin; ln -s /usr/bin/mpicc.openmpi bin/mpicc");
    let (status, text) = doctor(mpicc);
    assert!(
        status == Some(0) && text.contains("the same on n1,n2") && text.contains("2 of them over the network"),
        "{text}"
    );
    let (status, text) = doctor(&format!("{mpicc} MPITASK_DIR=/tmp/state"));
    assert!(status == Some(1) && text.contains("FAIL sharing /tmp/state is not shared with n"), "{text}");
    let (status, text) = doctor(&format!("{mpicc} MPITASK_DIR=$HOME/other"));
    assert!(status == Some(1) && text.contains("mpirun -x MPITASK_DIR"), "{text}");
    let rule = "add rule ip fw in ip saddr 10.77.0.254 tcp flags == syn tcp dport != 22 drop";
    testbed.on(
        "root",
        "n2",
        &format!("nft 'add table ip fw; add chain ip fw in {{ type filter hook input priority 0; }}; {rule}'"),
    );
    let (status, text) = doctor(mpicc);
    assert!(status == Some(1) && text.contains("FAIL daemons") && text.contains("(n2)"), "{text}");
    testbed.await_idle();
}
