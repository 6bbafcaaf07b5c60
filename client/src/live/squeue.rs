//! Asks Slurm which of the user's jobs and steps still run, and for how long they may.

use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use mpitask_protocol::slurm::{self, SlurmId};
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

/// For all questions together.
const TIME: Duration = Duration::from_millis(2500);
/// After the wait for a silent node, so that the answer still comes within 3 s.
const SHORT_TIME: Duration = Duration::from_millis(600);

/// Good for one look at the jobs. However many jobs have ended, Slurm is asked once.
pub struct SlurmQueue {
    deadline: Instant,
    /// Once Slurm has been asked: `None` if Slurm did not say.
    jobs: Option<Option<HashSet<u32>>>,
}

/// Of a running job, in seconds. Both are infinite if the job has no limit.
#[derive(Clone, Copy)]
pub struct TimeLeft {
    pub left: f64,
    pub limit: f64,
}

impl SlurmQueue {
    pub fn new(is_in_a_hurry: bool) -> Self {
        Self { deadline: Instant::now() + if is_in_a_hurry { SHORT_TIME } else { TIME }, jobs: None }
    }

    /// `None` if Slurm does not say.
    pub async fn has(&mut self, id: SlurmId) -> Option<bool> {
        if self.jobs.is_none() {
            let listed = self.squeue(&["--format=%A", &format!("--user={}", nix::unistd::geteuid())]).await;
            self.jobs = Some(listed.map(|listed| listed.split_whitespace().flat_map(str::parse).collect()));
        }
        match (self.jobs.as_ref()?.as_ref()?.contains(&id.job), id.step) {
            (true, Some(step)) => {
                let listed = self.squeue(&["--steps", "--format=%i", &format!("--jobs={}", id.job)]).await?;
                Some(listed.split_whitespace().any(|it| it.ends_with(&format!(".{step}"))))
            }
            (is_listed, _) => Some(is_listed),
        }
    }

    pub async fn time_left(&self, job: u32) -> Option<TimeLeft> {
        let listed = self.squeue(&["--format=%A %L %l", &format!("--jobs={job}")]).await?;
        // The id of an array's last member also stands for the whole array.
        let (left, limit) =
            listed.lines().find_map(|line| line.trim().strip_prefix(&format!("{job} "))?.split_once(' '))?;
        let seconds = |text| if text == "UNLIMITED" { Some(f64::INFINITY) } else { slurm::seconds(text) };
        Some(TimeLeft { left: seconds(left)?, limit: seconds(limit)? })
    }

    async fn squeue(&self, options: &[&str]) -> Option<String> {
        let mut squeue = Command::new("squeue");
        squeue.args(["--noheader", "--all"]).args(options).stdin(Stdio::null()).kill_on_drop(true);
        // The user's defaults could hide a job.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
            squeue.env_remove(name);
        }
        let output = timeout_at(self.deadline, squeue.output()).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
