//! Jobs that were started without mpitask.

use serde_json::{Value, json};

use crate::support::{Mpi, Terminal, Testbed, eventually, line_of, squeezed};

const ACROSS: &str = "programs/across.c";

/// Waits until `why` has found the mistake of `across` on 6 ranks.
#[track_caller]
fn await_mismatch(testbed: &Testbed, words: &str) {
    let look =
        || serde_json::from_str::<Value>(&testbed.mpitask(&format!("why --json {words}")).stdout).unwrap_or_default();
    let answer = eventually(look, |answer| answer["jobs"][0]["findings"][0]["kind"] == "tag-mismatch");
    let [job] = &answer["jobs"].as_array().unwrap()[..] else { panic!("{answer}") };
    assert_eq!(json!([job["verdict"], job["certain"], job["hosts"]]), json!(["unknown", false, ["n1", "n2", "n3"]]));
    let finding = &job["findings"][0];
    assert_eq!(json!([finding["ranks"], finding["sites"][1]["line"]]), json!([[0, 5], line_of(ACROSS, "MPI_Recv")]));
}

fn steps(testbed: &Testbed) -> String {
    testbed.on("alice", "login", "squeue --steps --noheader --format=%j")
}

fn await_nothing_left(testbed: &Testbed) {
    let is_ours = |(_, line): &(u32, String)| line.contains("mpitask");
    let left = || ["login", "n1", "n2", "n3"].map(|host| testbed.processes(host)).concat();
    eventually(|| (left(), steps(testbed)), |(left, steps)| !left.iter().any(is_ours) && !steps.contains("mpitask"));
    assert!(!testbed.state().exists());
}

#[test]
#[ignore = "needs root"]
fn the_readmes_example_under_sbatch_and_srun() {
    let testbed = Testbed::up("--slurm");
    testbed.control(&format!("put {}", Mpi::named("openmpi").compile("lam/programs/trivial.c").display()));
    testbed.on("alice", "login", "sbatch -N2 --job-name=solver --wrap 'srun --mpi=pmix trivial'");
    for view in ["", "jobs", "why", "stack"] {
        let reply = eventually(|| testbed.mpitask(view), |reply| reply.stderr.contains("Slurm runs these for you"));
        let said = squeezed(&reply.stderr);
        assert!(said[1].starts_with("1 solver ") && said[2].contains("`mpitask why --job 1`"), "{reply:#?}");
        assert!(reply.status == Some(0) && said.len() == 3, "{reply:#?}");
    }
    let take_step = || -> u32 {
        testbed.on("alice", "login", "srun --jobid=1 --overlap -N1 -n1 printenv SLURM_STEP_ID").trim().parse().unwrap()
    };
    // No step has been used so far but the job's own.
    eventually(|| steps(&testbed), |steps| steps.contains("trivial"));
    assert_eq!(take_step(), 1);

    let rows =
        ["0/0 trivial Ssend 1/1 123 WORLD 64 INT (recovered)", "1/1 trivial Recv 0/0 456 WORLD 64 INT (recovered)"];
    eventually(|| squeezed(&testbed.mpitask("--job 1").stdout), |seen| seen.iter().skip(1).eq(&rows));
    let why = testbed.view("why --job 1.0");
    assert!(why.contains("Likely: Tag mismatch on WORLD: rank 0 sends tag 123, rank 1 waits for tag 456."), "{why}");
    assert!(
        why.starts_with("UNKNOWN: no verdict on trivial (2 ranks, 2 nodes)") && why.contains("trivial.c:14"),
        "{why}"
    );
    assert_eq!(squeezed(&testbed.view("stack --job 1 r1"))[2..], ["1 main trivial.c:14", "MPI_Recv"]);
    testbed.view("save --job 1 hang.json");
    assert_eq!(squeezed(&testbed.view("--from hang.json"))[1..], rows);
    let profile = testbed.mpitask("profile --job 1");
    assert!(profile.status == Some(1) && profile.stderr.contains("job 1 has no monitored rank"), "{profile:#?}");

    let mut top = Terminal::start(&mut testbed.command("alice", "login", "mpitask top --job 1"), 100, 30);
    top.await_text("Likely: Tag mismatch").await_text("Ssend").press("q");
    assert_eq!(top.finish().code(), Some(0));
    await_nothing_left(&testbed);
    // A command takes one step.
    let before = take_step();
    testbed.view("why --job 1");
    assert_eq!(take_step(), before + 2);
    testbed.on("alice", "login", "scancel 1");
    testbed.await_idle();
}

#[test]
#[ignore = "needs root"]
fn mpirun_inside_an_allocation_and_a_node_that_is_cut_off() {
    let testbed = Testbed::up("--slurm");
    for (number, mpi) in [(1, "mpich"), (2, "openmpi")] {
        let job = testbed.start(&format!("sbatch -N3 -n6 --ntasks-per-node=2 --wrap 'mpirun.{mpi} across.{mpi}'"));
        await_mismatch(&testbed, &format!("--job {number}"));
        await_nothing_left(&testbed);
        if number == 2 {
            testbed.control("cut n2");
            let table = testbed.mpitask("--job 2");
            assert!(table.status == Some(1) && table.stderr.contains("(n2)"), "{table:#?}");
            let ranks: Vec<&str> = table.stdout.lines().skip(1).map(|row| &row[..1]).collect();
            assert!(ranks == ["0", "1", "4", "5"] && table.stdout.contains("Ssend"), "{table:#?}");
            testbed.control("heal n2");
        }
        testbed.on("alice", "login", &format!("scancel {number}"));
        testbed.end(job);
    }
}

#[test]
#[ignore = "needs root"]
fn a_list_of_hosts_serves_without_slurm() {
    let testbed = Testbed::up("");
    let job = testbed.start("mpirun.mpich -hosts n1:2,n2:2,n3:2 -n 6 across.mpich");
    await_mismatch(&testbed, "--via 'ssh:n[1-2],n3'");
    let one = testbed.mpitask("stack --via ssh:n2");
    assert!(one.stdout.contains("MPI_Barrier") && one.stderr.contains("Not found: ranks 0-1,4-5"), "{one:#?}");

    testbed.control("cut n2");
    let answer = testbed.json("why --via ssh:n1,n2,n3");
    assert_eq!(
        json!([answer["unreachable"][0]["host"], answer["jobs"][0]["findings"][0]["kind"]]),
        json!(["n2", "tag-mismatch"])
    );
    testbed.control("heal n2");
    eventually(
        || ["n1", "n2", "n3"].map(|host| testbed.processes(host)).concat(),
        |left| left.iter().all(|(_, line)| !line.contains("mpitask")),
    );
    testbed.end(job);
}
