//! Asks Slurm which of the user's jobs and steps still run, and for how long they may.

use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use mpitask_protocol::slurm::{self, SlurmId};
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

/// For all questions together.
const TIME: Duration = Duration::from_millis(2500);
/// After the wait for a silent node, so that the answer still comes within 3 s.
const SHORT_TIME: Duration = Duration::from_millis(600);

const LONG_TIME: Duration = Duration::from_secs(20);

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

/// One of the user's.
pub struct RunningJob {
    pub number: u32,
    /// As Slurm shows it: for a member of an array, such as `12_3`.
    pub id: String,
    pub time: String,
    /// Such as `node[01-04]`.
    pub nodes: String,
    pub name: String,
}

/// Empty also if there is no Slurm, or it does not say.
pub fn running_in_slurm() -> Vec<RunningJob> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.ok().and_then(|runtime| runtime.block_on(SlurmQueue::new(false).running())).unwrap_or_default()
}

impl SlurmQueue {
    /// For a job that cannot be looked at without Slurm.
    pub fn patient() -> Self {
        Self { deadline: Instant::now() + LONG_TIME, jobs: None }
    }

    pub async fn running(&self) -> Option<Vec<RunningJob>> {
        let user = format!("--user={}", nix::unistd::geteuid());
        let job = |line: &str| {
            let [number, id, time, nodes, name] = line.trim().splitn(5, ' ').map(str::to_owned).collect_array()?;
            Some(RunningJob { number: number.parse().ok()?, id, time, nodes, name })
        };
        Some(
            self.squeue(&["--states=RUNNING", "--format=%A %i %M %N %j", &user])
                .await?
                .lines()
                .filter_map(job)
                .collect(),
        )
    }

    pub async fn nodes(&self, job: &RunningJob) -> Option<Vec<String>> {
        let names = self.output(Command::new("scontrol").args(["show", "hostnames", &job.nodes])).await?;
        Some(names.split_whitespace().map(str::to_owned).collect())
    }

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
        squeue.args(["--noheader", "--all"]).args(options);
        // The user's defaults could hide a job.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
            squeue.env_remove(name);
        }
        self.output(&mut squeue).await
    }

    async fn output(&self, command: &mut Command) -> Option<String> {
        let output =
            timeout_at(self.deadline, command.stdin(Stdio::null()).kill_on_drop(true).output()).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
