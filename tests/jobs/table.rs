//! The table's states, `-l`, `--json`, selectors and several jobs.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Job, MPITASK, Mpi, Site, eventually, line_of, repository, squeezed, test_each_family};

const TRIVIAL: &str = "lam/programs/trivial.c";
const TRIVIAL_ROWS: [&str; 2] = ["0/0 trivial Ssend 1/1 123 WORLD 64 INT", "1/1 trivial Recv 0/0 456 WORLD 64 INT"];

test_each_family!(run_around_the_launcher_and_json_has_every_field, Mpi::all());
fn run_around_the_launcher_and_json_has_every_field(mpi: Mpi) {
    let site = Site::new();
    let mut around = site.command(MPITASK);
    let _job = Job::start(around.arg("run").arg(mpi.tool("mpiexec")).args(["-n", "2"]).arg(mpi.compile(TRIVIAL)));
    site.await_rows(&TRIVIAL_ROWS);

    let waited = |document: &serde_json::Value| document["jobs"][0]["tasks"][0]["seconds"].as_f64() >= Some(0.3);
    let document = eventually(|| site.json(""), waited);
    assert_eq!((&document["format"], &document["unreachable"]), (&json!(1), &json!([])));
    assert_eq!(document["jobs"][0]["size"], 2);
    let task = &document["jobs"][0]["tasks"][0];
    let expected = json!({
        "rank": 0, "node": 0, "index": 0, "name": "trivial", "state": "blocked", "function": "MPI_Ssend",
        "peer": 1, "tag": 123, "comm": "WORLD", "count": 64, "datatype": "MPI_INT", "caller": "main",
        "file": repository("tests").join(TRIVIAL), "line": line_of(TRIVIAL, "MPI_Ssend"),
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&task[field], value, "{field}");
    }
    assert_eq!(std::fs::read_to_string(format!("/proc/{}/comm", task["pid"])).unwrap(), "trivial\n");

    let row = &squeezed(&site.view("-l"))[1];
    assert!(
        row.starts_with(&format!("{} {} {} ", TRIVIAL_ROWS[0], task["host"].as_str().unwrap(), task["pid"])),
        "{row}"
    );
    assert!(row.ends_with(&format!("s trivial.c:{}", task["line"])), "{row}");
}

#[test]
fn json_has_any_for_wildcards_and_null_outside_mpi() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let job = site.start(&mpi, 2, "lam/programs/probe.c", &[]);
    let task = &site.await_all_in(2, "MPI_Probe")[1];
    assert_eq!([&task["peer"], &task["tag"], &task["count"]], [&json!("any"), &json!("any"), &json!(null)]);
    drop(job);

    let _job = site.start(&mpi, 2, "lam/programs/outside.c", &[]);
    site.await_rows(&["0 outside <running>", "1/1 outside Recv 0/0 1 WORLD 1 INT"]);
    let task = &site.tasks("r0")[0];
    assert_eq!([&task["state"], &task["function"], &task["line"]], [&json!("running"), &json!(null), &json!(null)]);
}

test_each_family!(long_lists_both_halves_and_every_request, Mpi::both());
fn long_lists_both_halves_and_every_request(mpi: Mpi) {
    let site = Site::new();
    let job = site.start(&mpi, 3, "lam/programs/sendrecv.c", &[]);
    let both = "in Sendrecv to 2/2 tag 10, 3 x INT and from 1/1 tag 11, 5 x DOUBLE, on WORLD sendrecv.c:";
    eventually(|| squeezed(&site.view("-l r0")), |lines| lines.get(2).is_some_and(|line| line.starts_with(both)));
    drop(job);

    let source = "lam/programs/wait.c";
    let _job = site.start(&mpi, 5, source, &[]);
    let requests = [
        format!("waits for Irecv from 3/3 tag 102, 7 x INT, on WORLD wait.c:{}", line_of(source, "MPI_Irecv")),
        format!("waits for Issend to 3/3 tag 202, 9 x DOUBLE, on WORLD wait.c:{}", line_of(source, "MPI_Issend")),
    ];
    eventually(|| squeezed(&site.view("-l r2")), |lines| lines.get(2..) == Some(&requests[..]));
}

#[test]
fn a_stopped_rank_is_shown_so_until_it_continues() {
    let site = Site::new();
    let _job = site.start(&Mpi::any(), 2, TRIVIAL, &[]);
    site.await_rows(&TRIVIAL_ROWS);
    let pid = Pid::from_raw(site.tasks("r1")[0]["pid"].as_i64().unwrap() as i32);
    kill(pid, Signal::SIGSTOP).unwrap();
    site.await_rows(&[TRIVIAL_ROWS[0], "1 trivial <stopped>"]);
    assert_eq!(site.tasks("r1")[0]["state"], "stopped");
    kill(pid, Signal::SIGCONT).unwrap();
    site.await_rows(&TRIVIAL_ROWS);
}

test_each_family!(ranks_hung_in_init_are_shown_there_and_the_late_one_is_named, Mpi::all());
fn ranks_hung_in_init_are_shown_there_and_the_late_one_is_named(mpi: Mpi) {
    let site = Site::new();
    let mut command = site.monitored(&mpi, 2, &mpi.compile(TRIVIAL));
    let _job = Job::start(command.args([":", "-n", "1", "sleep", "600"]));
    site.await_rows(&["0/0 trivial Init", "1/1 trivial Init"]);
    assert!(site.mpitask("").stderr.contains("nothing is known of rank 2"));
}

test_each_family!(selectors_pick_from_ten_ranks, Mpi::both());
fn selectors_pick_from_ten_ranks(mpi: Mpi) {
    let site = Site::new();
    let _job = site.start(&mpi, 10, "lam/programs/self.c", &[]);
    let tasks = site.await_all_in(10, "MPI_Recv");
    let ninth = "TASK (G/L):\t9/0 self\nINTRACOMM:\tMPI_COMM_SELF\nSIZE:\t\t1\nGROUP:\t\t9\n\n";
    for words in ["n0 i9", "n0,i9", "%011", "r9", "h i9", "o N C c3 i0x9", &format!("p{}", tasks[9]["pid"])] {
        assert_eq!(site.view(&format!("-c {words}")), ninth, "{words}");
    }
    let ranks: Vec<_> = site.tasks("r8,0-1,1").iter().map(|task| task["rank"].clone()).collect();
    assert_eq!(ranks, [8, 0, 1]);
    assert_eq!(site.view("-c i10"), "");

    let reply = site.mpitask("n1 n0 i0");
    assert_eq!((reply.status, reply.stdout.lines().count()), (Some(1), 2));
    assert!(reply.stderr.contains("there is no node n1"));
}

#[test]
fn two_jobs_on_different_mpis_keep_distinct_and_lasting_gps() {
    let site = Site::new();
    let (first, last) = (Mpi::all().next().unwrap(), Mpi::all().last().unwrap());
    let places = |words: &str| -> Vec<String> {
        let place = |task: &serde_json::Value| {
            format!("n{},i{} {}", task["node"], task["index"], task["name"].as_str().unwrap())
        };
        site.tasks(words).iter().map(place).collect()
    };
    let older = site.start(&first, 2, TRIVIAL, &[]);
    site.await_rows(&TRIVIAL_ROWS);
    let _newer = site.start(&last, 2, "lam/programs/probe.c", &[]);
    eventually(|| places(""), |all| *all == ["n0,i0 trivial", "n0,i1 trivial", "n1,i0 probe", "n1,i1 probe"]);

    let jobs = site.json("jobs")["jobs"].clone();
    let id = jobs[1]["id"].as_str().unwrap();
    assert_eq!(places(&format!("--job {id}")), ["n1,i0 probe", "n1,i1 probe"]);
    assert!(squeezed(&site.view("jobs"))[2].starts_with(&format!("{id} probe 2 n1 ")));

    drop(older);
    eventually(|| places(""), |all| *all == ["n1,i0 probe", "n1,i1 probe"]);
    assert_eq!(places("n1,i1"), ["n1,i1 probe"]);
}

test_each_family!(two_jobs_of_one_launcher_are_told_apart, Mpi::newest());
fn two_jobs_of_one_launcher_are_told_apart(mpi: Mpi) {
    let site = Site::new();
    let program = mpi.compile("lam/programs/probe.c");
    let _first = Job::start(&mut site.monitored(&mpi, 2, &program));
    site.await_all_in(2, "MPI_Probe");
    let _second = Job::start(&mut site.monitored(&mpi, 2, &program));
    site.await_all_in(4, "MPI_Probe");
    assert_eq!(site.json("jobs")["jobs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_program_without_lines_or_rebuilt_since_gets_no_wrong_line() {
    let (site, mpi) = (Site::new(), Mpi::any());
    let program = site.scratch.path().join("trivial");
    std::fs::copy(mpi.compile_with(TRIVIAL, &[]), &program).unwrap();
    let _job = Job::start(&mut site.monitored(&mpi, 2, &program));
    site.await_rows(&TRIVIAL_ROWS);
    let reply = site.mpitask("-l");
    assert!(reply.stdout.contains(" main (trivial+0x") && reply.stderr.contains("compile it with -g"), "{reply:?}");
    let report = site.mpitask("why").stdout;
    assert!(report.contains(" main (trivial+0x") && report.contains("compile it with -g"), "{report}");

    std::fs::remove_file(&program).unwrap();
    std::fs::copy(mpi.compile("lam/programs/probe.c"), &program).unwrap();
    let reply = site.mpitask("-l");
    assert!(!reply.stdout.contains("probe.c") && reply.stderr.contains("rebuilt"), "{reply:?}");
}

test_each_family!(rows_of_a_busy_job_are_never_torn, Mpi::both().map(Mpi::spinning));
fn rows_of_a_busy_job_are_never_torn(mpi: Mpi) {
    let site = Site::new();
    let _job = site.start(&mpi, 1, "programs/busy.c", &[]);
    let row_in_a_call = || (0..20).flat_map(|_| site.tasks("")).find(|task| task["tag"].is_number());
    for _ in 0..60 {
        let task = eventually(row_in_a_call, Option::is_some).unwrap();
        let tag = task["tag"].as_u64().unwrap();
        assert_eq!(task["count"], tag % 97, "{task}");
        assert_eq!(task["datatype"], ["MPI_INT", "MPI_SHORT", "MPI_CHAR"][tag as usize % 3], "{task}");
        assert_eq!(task["comm"], ["WORLD", "SELF"][tag as usize % 2], "{task}");
    }
}
