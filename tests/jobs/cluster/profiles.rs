//! A profile follows waits from one host to another.

use serde_json::json;

use crate::profile::run::{C, Run, reported};
use crate::support::{Mpi, Testbed, eventually};

#[test]
#[ignore = "needs root"]
fn the_slow_rank_is_named_across_nodes() {
    let testbed = Testbed::up("--slurm");
    testbed.control(&format!("put {}", Mpi::named("openmpi").napping().compile(C).display()));
    let run = Run { ranks: 6, slow_rank: 3, seconds: 12.0, ..Run::plain("chain") };
    let job = testbed.start(&format!(
        "mpitask profile --json -- srun -N3 --ntasks-per-node=2 --mpi=pmix uneven {}",
        run.arguments()
    ));
    let live = eventually(|| testbed.json("profile")["jobs"][0].clone(), |job| run.is_named_by(&job["findings"][0]));
    assert_eq!(json!([live["hosts"], live["findings"][0]["host"]]), json!([["n1", "n2", "n3"], "n2"]));

    let reply = job.finish();
    let whole = reported(&reply.stderr);
    assert!(run.is_named_by(&whole["findings"][0]) && whole["monitored"] == 6, "{reply:#?}");
    assert!(whole["calls"].as_array().unwrap()[..2].iter().all(|call| call["waits_for"] == "late-ranks"), "{whole:#}");
    testbed.await_idle();

    let job = testbed.start(&format!(
        "LAST_SLOW=3 srun -N3 --ntasks-per-node=2 --mpi=pmix mpitask run uneven {}",
        Run { slow_rank: 2, ..Run::plain("stencil") }.arguments()
    ));
    eventually(
        || testbed.view("profile").replace('\n', " "),
        |text| text.contains("ranks 2-3") && text.contains("all on n2"),
    );
    testbed.on("alice", "login", "scancel 2");
    job.finish();
}
