//! The workers of torchrun, which have no MPI.

use serde_json::json;

use crate::support::{Job, Site, eventually, installed, line_of, repository, squeezed};

const SCRIPT: &str = "programs/training.py";

#[test]
#[ignore = "run by `cargo xtask test-all`"]
fn the_worker_that_skips_a_collective_is_named() {
    let site = Site::new();
    let mut torchrun = site.command(installed("pytorch").join("bin/torchrun"));
    torchrun.args(["--nproc-per-node=4", "--master-addr=127.0.0.1"]).arg(repository("tests").join(SCRIPT));
    let job = Job::start(torchrun.env("GLOO_SOCKET_IFNAME", "lo"));
    job.await_output("ready");
    let [waiting, reducing] = ["# waiting", "dist.all_reduce"].map(|text| line_of(SCRIPT, text));
    let places = || {
        let all = site.why("")["places"].as_array().cloned().unwrap_or_default();
        json!(all.iter().map(|place| json!([place["ranks"], place["line"]])).collect::<Vec<_>>())
    };
    eventually(places, |places| *places == json!([[[2], waiting], [[0, 1, 3], reducing]]));
    let (why, stack) = (site.view("why"), site.view("stack"));
    println!("{why}{stack}");
    assert!(why.contains("Rank 2 differs from the 3 ranks that are in all_reduce."));
    assert!(squeezed(&stack).contains(&format!("0-1,3 `- train training.py:{reducing}")));
}
