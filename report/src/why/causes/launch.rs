//! Faults in how a job was started or has ended.

use mpitask_analysis::Located;
use mpitask_analysis::text::printable;

use super::explanation::Explanation;
use crate::labels::RankLabel;

pub fn world_of_one() -> Explanation {
    Explanation::new(
        "The job has only 1 rank, and that waits for a message from any other.",
        "start it with more ranks, as with `mpirun -n 4` or `srun -n 4`. If you did, use the launcher of the program's own MPI.",
    )
}

pub fn wrong_launcher(launched: u32, library: &str) -> Explanation {
    Explanation::new(
        format!(
            "The launcher has started {launched} ranks, but each is rank 0 of a world of one rank: the launcher does not work with the program's MPI, {}.",
            printable(library)
        ),
        "use the mpirun of that MPI. Under srun, choose its interface with --mpi=pmix or --mpi=pmi2.",
    )
}

pub fn leftovers(parents: &[Located]) -> Explanation {
    let all = || parents.iter().flat_map(|at| at.process.vitals.leftovers.iter().map(move |child| (at, child)));
    let line = |(at, child): (&Located, &mpitask_protocol::vitals::Leftover)| {
        format!(
            "rank {} has left {} (pid {} on {})",
            at.rank_label(),
            printable(&child.name),
            child.pid,
            printable(at.host())
        )
    };
    let launcher = all().next().map(|(_, child)| printable(&child.launcher)).unwrap_or_default();
    let children =
        if all().count() == 1 { "a child process that holds a rank's" } else { "child processes that hold the ranks'" };
    Explanation {
        details: all().map(line).collect(),
        ..Explanation::new(
            format!("The ranks have ended, but {launcher} waits for {children} output open."),
            "end that process, and the job ends. In the program, wait for it, or redirect its output and error to a file.",
        )
    }
}
