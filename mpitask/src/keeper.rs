//! `mpitask keeper`: the errands of a daemon that keeps its job.

use std::io::Write;

use anyhow::Result;
use mpitask_client::{Cluster, Symbols};
use mpitask_protocol::ids::NodeId;
use mpitask_protocol::snapshot::Node;
use mpitask_statedir::kept::KeptNode;
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::sys::resource::{Resource, setrlimit};

use crate::cli::Errand;

/// Beside a job that may live on, a look-up that needs more memory than this fails.
const SPARING_BYTES: u64 = 64 << 20;

pub fn run(directory: StateDirectory, daemon: &DaemonId, errand: Errand, out: &mut impl Write) -> Result<()> {
    match errand {
        Errand::Lines { sparing } => {
            // This process shares the job's memory limit, and must be the first to go.
            let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            if sparing {
                let _ = setrlimit(Resource::RLIMIT_DATA, SPARING_BYTES, SPARING_BYTES);
            }
            let files = KeptNode::new(&directory, daemon);
            let nodes = [Node { id: NodeId(0), snapshot: files.read()? }];
            files.write_lines(Symbols::of_this_machine().of_all(&nodes).resolved())?;
        }
        Errand::Alert { occasion } => Cluster::new(directory, None, None)?.alert(daemon, occasion)?,
        Errand::TimeLeft { slurm_job } => {
            let answer = Cluster::new(directory, None, None)?.time_left(slurm_job);
            answer.iter().try_for_each(|time| writeln!(out, "{}", time.left))?;
        }
    }
    Ok(())
}
