//! Ends a job whose launcher is not ours. A daemon takes no such order, so this goes through Slurm or ssh.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::JobId;

use super::gateway::Gateway;
use super::via::Via;
use super::{Cluster, stale};

impl Cluster {
    pub fn end_elsewhere(&mut self, job: JobId) -> Result<()> {
        let listings = self.listings()?.remove(&job).unwrap_or_default();
        let slurm = stale::slurm_id(listings.iter());
        if let Some(step) = slurm.filter(|slurm| slurm.step.is_some()) {
            let scancel = Command::new("scancel").arg(step.to_string()).stdin(Stdio::null()).output();
            let output = scancel.context("cannot run scancel")?;
            ensure!(output.status.success(), "{}", printable(String::from_utf8_lossy(&output.stderr).trim()));
            return Ok(());
        }
        // An mpirun ends all ranks once those of one node are gone.
        let Some(entry) = listings.iter().map(|listing| &listing.entry).find(|entry| entry.place != self.here) else {
            return Ok(());
        };
        let via = Via::to(&entry.place.host, slurm.map(|slurm| slurm.job));
        self.runtime.block_on(async {
            let mut gateway = Gateway::start(&via, &self.directory, false).await?;
            // Slurm may end the gateway along with the job.
            let _ = gateway.end(vec![entry.key]).await;
            gateway.close().await;
            Ok(())
        })
    }
}
