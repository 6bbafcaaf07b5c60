//! Asking daemons over TLS, on loopback. `cluster/` has real hosts.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use mpitask_agentd::registration::Registration;
use mpitask_model::daemons::Daemons;
use mpitask_model::synthetic::{ring, spread};
use mpitask_protocol::codec;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_protocol::wire::frames::frame;
use mpitask_protocol::wire::{DaemonKey, Query};
use mpitask_statedir::key::Key;
use mpitask_statedir::listing::Listing;
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::support::{Job, MPITASK, Mpi, Reply, Site, TITLE, Terminal, eventually};

fn directory(site: &Site) -> StateDirectory {
    StateDirectory::at(&site.state).unwrap()
}

fn await_listings(site: &Site, count: usize) -> Vec<Listing> {
    eventually(
        || directory(site).listings().unwrap(),
        |all| all.len() == count && all.iter().all(|it| !it.ranks.is_empty()),
    )
}

#[test]
fn more_nodes_than_descriptors_are_all_asked() {
    let site = Site::new();
    let _daemons = Daemons::start(&directory(&site), spread(ring(400), 2)).unwrap();
    await_listings(&site, 200);
    let reply = Reply::from(site.command("sh").args(["-c", "ulimit -n 100; exec $0 why", MPITASK]).output().unwrap());
    assert!(reply.stdout.starts_with("DEADLOCK in ring (400 ranks, 200 nodes), for 10 min\n"), "{reply:#?}");
    let task = &site.tasks("n150 i1")[0];
    assert_eq!(json!([task["rank"], task["host"]]), json!([301, "node0150"]));
}

/// On NFS, each of these calls may be a request to the file server.
#[test]
#[ignore = "needs strace"]
fn a_command_makes_no_file_request_for_each_node() {
    let requests = |nodes: u32| {
        let site = Site::new();
        let _daemons = Daemons::start(&directory(&site), spread(ring(2 * nodes), 2)).unwrap();
        await_listings(&site, nodes as usize);
        // The first command also claims the node ids.
        ["why", "why", "", "profile"].map(|words| {
            let mut strace = site.command("strace");
            strace.args("-f -y --seccomp-bpf -e trace=%file,getdents64 -o calls".split(' ')).arg(MPITASK);
            let reply = Reply::from(strace.args(words.split_whitespace()).output().unwrap());
            assert!(matches!(reply.status, Some(0 | 3)), "{reply:#?}");
            let calls = fs::read_to_string(site.scratch.path().join("calls")).unwrap();
            calls.lines().filter(|call| call.contains(site.state.to_str().unwrap())).count()
        })
    };
    let (few, many) = (requests(2), requests(242));
    assert!(few.iter().zip(many).all(|(few, many)| *few > 0 && many <= few + 240 / 10), "{few:?}, {many:?}");
}

#[test]
fn node_ids_follow_the_ranks_even_if_the_daemons_come_in_another_order() {
    let site = Site::new();
    let (mut nodes, mut daemons) = (spread(ring(6), 2), Vec::new());
    for node in &mut nodes {
        node.snapshot.taken = node.snapshot.processes[0].identity.started + 1.0;
    }
    for count in 1..=3 {
        daemons.push(Daemons::start(&directory(&site), nodes.split_off(nodes.len() - 1)).unwrap());
        await_listings(&site, count);
        assert_eq!(site.tasks("").len(), 2 * count);
    }
    assert!(site.tasks("").iter().all(|task| task["node"] == task["rank"].as_u64().unwrap() / 2));
    daemons.pop();
    assert_eq!(site.tasks("n2 i0")[0]["rank"], 4);
}

#[test]
fn a_key_that_others_can_read_is_refused_and_a_new_one_takes_over() {
    let site = Site::new();
    let _daemons = Daemons::start(&directory(&site), ring(2)).unwrap();
    let listing = &await_listings(&site, 1)[0];
    let (path, leaked) = (site.state.join("key"), Key::of(&directory(&site)).unwrap());
    assert!(ask(listing, &leaked, &query(Level::Calls)));

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    let reply = site.mpitask("");
    assert!(reply.status == Some(1) && reply.stderr.contains("others have access to it; remove it"), "{reply:#?}");
    fs::write(&path, "nonsense").and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600))).unwrap();
    assert!(site.mpitask("").stderr.contains("it is damaged; remove it"));

    fs::remove_file(&path).unwrap();
    eventually(|| site.mpitask(""), |reply| reply.stdout.lines().count() == 3);
    assert!(!ask(listing, &leaked, &query(Level::Calls)));
}

fn query(level: Level) -> Vec<u8> {
    frame(&codec::encode(&Query::from(level)).unwrap()).unwrap().into()
}

/// Whether the daemon answers `frame`.
fn ask(listing: &Listing, key: &Key, frame: &[u8]) -> bool {
    let name = key.name_of(&listing.daemon).try_into().unwrap();
    let client = rustls::ClientConnection::new(Arc::clone(&key.client), name).unwrap();
    let mut stream = rustls::StreamOwned::new(client, TcpStream::connect(listing.addresses[0]).unwrap());
    stream.write_all(frame).and_then(|()| stream.read_exact(&mut [0])).is_ok()
}

fn job_that_listens(site: &Site, setting: &str) -> (Job, Listing) {
    let mpi = Mpi::any();
    let job = Job::start(site.monitored(&mpi, 2, &mpi.compile("lam/programs/probe.c")).env("MPITASK_LISTEN", setting));
    site.await_all_in(2, "MPI_Probe");
    (job, await_listings(site, 1).remove(0))
}

#[test]
fn even_its_owner_cannot_make_a_daemon_read_a_huge_frame() {
    let site = Site::new();
    let (_job, listing) = job_that_listens(&site, "127.0.0.1");
    let key = Key::of(&directory(&site)).unwrap();
    assert!(!ask(&listing, &key, &[[0; 8].as_slice(), &[0xff; 4]].concat()));
    assert!(ask(&listing, &key, &query(Level::Everything)));
}

#[test]
fn a_daemon_listens_only_where_the_job_allows_and_so_does_its_successor() {
    for (setting, addresses) in [("off", 0), ("127.0.0.1", 1), ("127.0.0.0/8", 1), ("127.0.0.1:80", 0)] {
        let site = Site::new();
        let (_job, first) = job_that_listens(&site, setting);
        kill(site.daemons()[0], Signal::SIGKILL).unwrap();
        assert_eq!(site.tasks("").len(), 2);
        let is_new = |all: &Vec<Listing>| all.len() == 1 && (addresses == 0 || all[0].addresses != first.addresses);
        for listing in [&first, &eventually(|| directory(&site).listings().unwrap(), is_new)[0]] {
            assert_eq!(
                listing.addresses.iter().map(|it| it.ip()).collect::<Vec<_>>(),
                vec![Ipv4Addr::LOCALHOST; addresses]
            );
        }
        assert_eq!(site.state.join("key").exists(), addresses > 0);
    }
    let site = Site::new();
    let reply = Reply::from(site.command(MPITASK).env("MPITASK_LISTEN", "127.0.0.1:80").output().unwrap());
    assert!(reply.stderr.contains("so daemons listen nowhere; give an address"), "{reply:#?}");
}

#[test]
fn a_job_on_another_host_that_does_not_listen_is_pointed_to() {
    let site = Site::new();
    let mut entry = DaemonId::here(JobId(1), DaemonKey(1)).unwrap();
    entry.host.name = "far".to_owned();
    directory(&site).announce(&entry).unwrap();
    let reply = site.mpitask("");
    assert!(
        reply.status == Some(0) && reply.stdout == TITLE && reply.stderr.contains("jobs on far are not shown"),
        "{reply:#?}"
    );
    assert!(directory(&site).is_listed(&entry));
}

#[test]
fn a_slow_answer_shows_its_progress_on_a_terminal_and_leaves_no_trace() {
    let site = Site::new();
    let _daemons = Daemons::start(&directory(&site), spread(ring(80), 2)).unwrap();
    let mut entry = await_listings(&site, 40).remove(0).daemon;
    entry.host.name = "deaf".to_owned();
    let deaf = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _listed = Registration::start(&directory(&site), &entry, vec![deaf.local_addr().unwrap()]).unwrap();
    eventually(|| directory(&site).is_listed(&entry), |is_listed| *is_listed);

    let mut terminal = Terminal::start(Terminal::command(&site).args([MPITASK, "jobs"]), 200, 24);
    terminal.finish();
    terminal.await_text("deaf");
    let screen = terminal.screen().contents();
    assert!(terminal.has_received(b" of 41 nodes have answered") && screen.starts_with("JOB"), "{screen}");
    assert!(!screen.contains("have answered") && !site.mpitask("jobs").stderr.contains("have answered"), "{screen}");
}
