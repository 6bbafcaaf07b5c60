//! A deadlock is not called one while the record has a flaw, and `why` says which.

use crate::support::{Job, MPITASK, Mpi, Site, eventually};

const PROGRAM: &str = "programs/unseen_calls.c";

#[track_caller]
fn await_doubt(site: &Site, reason: &str) {
    let look = || {
        let answer = site.why("--stall 1");
        assert_ne!(answer["verdict"], "deadlock", "{answer:#}");
        answer
    };
    eventually(look, |answer| answer["verdict"] == "stalled" && answer["reason"].to_string().contains(reason));
}

#[track_caller]
fn assert_doubted(scene: &str, reason: &str) {
    for mpi in Mpi::both() {
        let site = Site::new();
        let _job = site.start(&mpi, 2, PROGRAM, &[scene]);
        await_doubt(&site, reason);
    }
}

#[test]
fn more_received_than_sent() {
    assert_doubted("send", "rank 0 has received more on WORLD than rank 1 was seen to send");
}

#[test]
fn members_that_disagree_on_an_id() {
    assert_doubted("dup", "disagree on which is");
}

#[test]
fn a_receive_that_is_being_cancelled() {
    assert_doubted("cancel", "rank 0 has cancelled a request");
}

#[test]
fn one_local_rank_claimed_twice() {
    let (site, mpi) = (Site::new(), Mpi::named("openmpi5"));
    let _job = Job::start(site.monitored(&mpi, 17, &mpi.compile(PROGRAM)).arg("split").env("MPITASK_GROUP_LIMIT", "4"));
    await_doubt(&site, "ranks 1 and 3 both claim to be rank 3 of");
}

#[test]
fn two_processes_with_one_world_rank() {
    let (site, program) = (Site::new(), Mpi::wheel("mpich5").compile(PROGRAM));
    let start = || {
        let mut command = site.command(MPITASK);
        Job::start(command.arg("run").arg(&program).arg("alone").env("PALS_APID", "repeats").env("PALS_RANKID", "0"))
    };
    let _jobs = [start(), start()];
    site.await_all_in(2, "MPI_Recv");
    await_doubt(&site, "two processes are both rank 0");
}
