//! What a daemon needs done that takes a client: `mpitask keeper` does it, as a process of its own.

use std::process::Stdio;
use std::time::Duration;

use log::warn;
use mpitask_protocol::environment::KEEPER_SUBCOMMAND;
use mpitask_protocol::wire::Occasion;
use mpitask_statedir::DaemonId;
use tokio::process::Command;
use tokio::time::timeout;

const MOST_TIME: Duration = Duration::from_secs(30);

pub struct Errands {
    daemon: DaemonId,
}

impl Errands {
    pub fn new(daemon: &DaemonId) -> Self {
        Self { daemon: daemon.clone() }
    }

    /// What the errand prints.
    async fn run(&self, words: &[&str]) -> Option<String> {
        // This name holds even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("mpitask").args([KEEPER_SUBCOMMAND, &self.daemon.job.to_string(), &self.daemon.key.name()]);
        match timeout(MOST_TIME, command.args(words).stdin(Stdio::null()).kill_on_drop(true).output()).await {
            Ok(Ok(output)) if output.status.success() => return String::from_utf8(output.stdout).ok(),
            Ok(Ok(output)) => warn!("`{}` has failed: {}", words[0], String::from_utf8_lossy(&output.stderr).trim()),
            Ok(Err(error)) => warn!("cannot start `{}`: {error}", words[0]),
            Err(_) => warn!("`{}` has taken too long", words[0]),
        }
        None
    }

    /// `is_sparing` says that the job may live on, and so must not run out of memory for this.
    pub async fn keep_lines(&self, is_sparing: bool) {
        self.run(if is_sparing { &["lines", "--sparing"] } else { &["lines"] }).await;
    }

    pub async fn alert(&self, occasion: Occasion) {
        self.run(&["alert", &format!("{occasion:?}")]).await;
    }

    /// `None` if Slurm does not say, or sets no limit.
    pub async fn time_left(&self, slurm_job: u32) -> Option<Duration> {
        Duration::try_from_secs_f64(self.run(&["time-left", &slurm_job.to_string()]).await?.trim().parse().ok()?).ok()
    }
}
