//! What a rank keeps beyond its current call: requests, history, collectives, epochs, threads.

use regex::Regex;

use crate::support::{Job, MPITASK, Mpi, Site, eventually, line_of, squeezed, test_each_family};

pub const SOURCE: &str = "programs/books.c";

pub fn play(site: &Site, mpi: &Mpi, scene: &str) -> Job {
    Job::start(site.monitored(mpi, 2, &mpi.compile_with(SOURCE, &["-g", "-pthread"])).arg(scene))
}

/// Waits until the lines of a view, after the first `skip` and without their source lines, are `expected`.
#[track_caller]
fn await_lines(site: &Site, words: &str, skip: usize, expected: &[&str]) {
    let source = Regex::new(r" \w+\.c:\d+").unwrap();
    let look = || squeezed(&source.replace_all(site.view(words).trim_end(), ""));
    eventually(look, |lines| lines.iter().skip(skip).eq(expected));
}

/// Those that have MPI 4's calls.
fn recent_mpis() -> impl Iterator<Item = Mpi> {
    Mpi::newest().filter(|mpi| mpi.name != "openmpi")
}

test_each_family!(every_request_is_shown_and_a_waitall_shows_what_it_still_waits_for, Mpi::newest());
fn every_request_is_shown_and_a_waitall_shows_what_it_still_waits_for(mpi: Mpi) {
    let site = Site::new();
    let _job = play(&site, &mpi, "requests");
    let lines = [
        "waits for Irecv from 1/1 tag 13, 1 x pair, on WORLD",
        "waits for Ibarrier on WORLD*",
        "never started: Send_init to 1/1 tag 10, 1 x INT, on WORLD",
        "inactive: Recv_init from 1/1 tag 1, 1 x INT, on WORLD",
        "cancelled: Irecv from 1/1 tag 11, 1 x INT, on WORLD",
        "active: Grequest_start",
        "not received: Mprobe from 1/1 tag 2, on WORLD",
        "matched: Irecv from 1/1 tag 3, 1 x INT, on WORLD",
        "matched: Issend to 1/1 tag 4, 1 x INT, on WORLD",
        "freed: Irecv from 1/1 tag 12, 1 x INT, on WORLD",
    ];
    await_lines(&site, "-l r0", 2, &lines);
    let messages = site.mpitask("msg");
    assert_eq!((messages.stdout.lines().count(), messages.stderr.as_str()), (1, ""), "{messages:#?}");
    let unstarted = &site.tasks("-l r0")[0]["requests"][0];
    assert!(unstarted["state"] == "unstarted" && unstarted["line"] == line_of(SOURCE, "MPI_Send_init"), "{unstarted}");
}

test_each_family!(a_loop_of_failing_polls_is_polling_and_takes_one_entry_per_poll, Mpi::both().map(Mpi::spinning));
fn a_loop_of_failing_polls_is_polling_and_takes_one_entry_per_poll(mpi: Mpi) {
    let site = Site::new();
    let job = play(&site, &mpi, "polling");
    site.await_rows(&["0/0 books <polling>", "1/1 books <polling> 0/0 7 WORLD 3 INT"]);
    await_lines(
        &site,
        "-l r0",
        2,
        &["polls for Iprobe from ANY tag 8, on WORLD", "polls for Irecv from 1/1 tag 7, 3 x INT, on WORLD"],
    );
    let task = eventually(
        || site.tasks("--history r0").remove(0),
        |task| task["history"][4]["failures"].as_u64() > Some(1000),
    );
    let functions: Vec<_> =
        task["history"].as_array().unwrap().iter().map(|past| past["function"].as_str().unwrap()).collect();
    assert_eq!(functions, ["MPI_Init_thread", "MPI_Barrier", "MPI_Irecv", "MPI_Test", "MPI_Iprobe"]);
    drop(job);

    let _job = play(&site, &mpi, "polled_once");
    await_lines(
        &site,
        "--history r1",
        2,
        &["1: Init_thread", "2: Iprobe from 0/0 tag 8, on WORLD (failed 1000 times)"],
    );
    site.await_rows(&["0 books <running>", "1 books <running>"]);
}

test_each_family!(collectives_are_counted_and_the_latest_listed, Mpi::both());
fn collectives_are_counted_and_the_latest_listed(mpi: Mpi) {
    let site = Site::new();
    let _job = play(&site, &mpi, "collectives");
    let barriers = [97, 98, 99, 100].map(|number| format!("{number}: Barrier on ring*"));
    let mut lines = vec!["COLLECTIVES: 104"];
    lines.extend(barriers.iter().map(String::as_str));
    lines.extend([
        "101: Comm_dup on ring*",
        "102: Neighbor_allgather 2 x INT, on ring*",
        "103: Iallreduce 3 x INT, on ring*",
    ]);
    lines.push("104: Bcast root 1/1, 4 x INT, on ring*");
    await_lines(&site, "-c r0", 8, &lines);

    let history = squeezed(&site.view("--history r0"));
    let last =
        format!("109: Bcast root 1/1, 4 x INT, on ring* books.c:{} (has not returned)", line_of(SOURCE, "MPI_Bcast"));
    assert_eq!((history.len(), &history[history.len() - 2]), (2 + 64 + 1, &last));
}

test_each_family!(epochs_locks_and_unflushed_operations_are_shown, Mpi::newest());
fn epochs_locks_and_unflushed_operations_are_shown(mpi: Mpi) {
    let site = Site::new();
    let _job = play(&site, &mpi, "windows");
    let lines = [
        "fence epoch, on fenced",
        "exclusive lock on 0/0, on locked",
        "shared lock on all, on all",
        "exposure epoch for 1, on paired",
        "access epoch to 1, on paired",
        "3 unflushed, the latest Put at 1/1, 2 x INT as 1 x strided, on fenced",
    ];
    await_lines(&site, "-l r0", 2, &lines);
    // Libraries differ in whether the lock or the unlock waits for the holder.
    let is_kept_out = |task: &serde_json::Value| {
        task["comm"] == "locked" && task["peer"] == 0 && task["seconds"].as_f64() > Some(0.1)
    };
    eventually(|| site.tasks("r1").remove(0), is_kept_out);
    let other = squeezed(&site.view("-l r1")).join("\n");
    assert!(
        other.contains("exposure epoch for 0") && !other.contains("access epoch") && !other.contains("lock on 1/1"),
        "{other}"
    );
    assert_eq!(site.tasks("-l r0")[0]["epochs"][0]["line"], line_of(SOURCE, "the fence that opens"));

    let window = squeezed(&site.view("-c r1")).join("\n");
    assert!(window.contains("EPOCH: 0: exclusive lock on 0/0, on locked"), "{window}");
    let types = squeezed(&site.view("-d r0")).join("|");
    assert!(
        types.contains("ORIGIN TYPE: MPI_INT|")
            && types.contains("TARGET TYPE: strided|MPI_VECTOR (2 x 1, 4) MPI_INT|"),
        "{types}"
    );
}

test_each_family!(a_file_is_shown_by_its_name, Mpi::newest());
fn a_file_is_shown_by_its_name(mpi: Mpi) {
    let site = Site::new();
    let _job = play(&site, &mpi, "file");
    // Libraries differ in which of the two collectives waits for the other rank.
    let rows = ["0/0 books File_write_ordered result.dat* 5 INT", "0/0 books File_close result.dat*"];
    eventually(|| squeezed(&site.view("r0")), |seen| seen.get(1).is_some_and(|row| rows.contains(&row.as_str())));
    let block = site.view("-c r0");
    assert!(block.contains("FILE:\t\t./result.dat\n") && block.contains("1: File_write_ordered 5 x INT"), "{block}");
}

test_each_family!(each_of_64_threads_has_a_row, Mpi::newest());
fn each_of_64_threads_has_a_row(mpi: Mpi) {
    let site = Site::new();
    let _job = play(&site, &mpi, "threads");
    let tags = |tasks: &Vec<serde_json::Value>| {
        let mut tags: Vec<_> =
            tasks.iter().filter(|task| task["function"] == "MPI_Recv").map(|task| task["tag"].as_u64()).collect();
        tags.sort();
        tags
    };
    let tasks = eventually(|| site.tasks("-l r0"), |tasks| tags(tasks).into_iter().eq((0..64).map(Some)));
    assert_eq!((tasks.len(), &tasks[0]["requests"]), (64, &serde_json::json!([])));
    let reply = site.mpitask("msg");
    assert_eq!((reply.stdout.lines().count(), reply.stderr.as_str()), (1, ""), "{reply:?}");
}

#[test]
fn large_counts_are_shown_whole() {
    // Open MPI has no large-count calls before version 6.
    for mpi in Mpi::newest().filter(|mpi| !mpi.is_open_mpi()) {
        let site = Site::new();
        let _job = play(&site, &mpi, "large");
        site.await_rows(&["0/0 books Recv_c 1/1 2 WORLD 5000000000 CHAR", "1 books <running>"]);
        await_lines(&site, "-l r0", 2, &["active: Irecv from 1/1 tag 1, 1 x <n>, on WORLD"]);
    }
}

#[test]
fn a_program_with_only_a_session_is_monitored() {
    for mpi in recent_mpis() {
        let site = Site::new();
        let _job = site.start(&mpi, 2, "programs/session.c", &[]);
        site.await_rows(&["0/0 session Wait all* 2 INT", "1/1 session Ssend 0/0 4 all 1 INT"]);
        let requests =
            ["waits for Allreduce_init 2 x INT, on all*", "never started: Precv_init from 1/1 tag 6, 8 x INT, on all"];
        await_lines(&site, "-l r0", 2, &requests[..if mpi.is_open_mpi() { 1 } else { 2 }]);
        await_lines(&site, "msg", 1, &["1/1 0/0 4 all 1 INT n0,#0"]);
    }
}

// Debian's MPICH cannot spawn on UCX, nor Intel MPI on shared memory alone.
test_each_family!(
    a_spawned_world_is_listed_beside_its_parent,
    Mpi::newest().filter(|mpi| !["mpich", "intel"].contains(&mpi.name.as_str()))
);
fn a_spawned_world_is_listed_beside_its_parent(mpi: Mpi) {
    let site = Site::new();
    let program = mpi.compile("programs/spawner.c");
    let _job = Job::start(site.monitored(&mpi, 1, &program).args([MPITASK, "run"]).arg(&program));
    let rows = [
        "n0,i0/0 spawner Probe ?/0 1 children",
        "n1,i0/0 spawner Probe ?/0 1 PARENT",
        "n1,i1/1 spawner Probe ?/0 1 PARENT",
        "n2,i0/0 spawner Probe ?/0 1 PARENT",
        "n2,i1/1 spawner Probe ?/0 1 PARENT",
    ];
    await_lines(&site, "-gps", 1, &rows);
    let jobs = &site.json("jobs")["jobs"];
    assert_eq!([&jobs[1]["spawned_by"], &jobs[2]["spawned_by"]], [&jobs[0]["id"]; 2]);
}
