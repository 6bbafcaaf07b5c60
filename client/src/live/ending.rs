//! Ends a job whose launcher is not a child of this process. A daemon takes no such order, so this goes through Slurm
//! or ssh.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use mpitask_analysis::text::printable;
use mpitask_protocol::ids::JobId;
use mpitask_protocol::slurm::SlurmId;

use super::cluster::Cluster;
use super::stale;
use crate::transport::gateway::client::Gateway;
use crate::transport::via::Via;

impl Cluster {
    pub fn end_elsewhere(&mut self, job: JobId) -> Result<()> {
        let (listings, others): (Vec<_>, Vec<_>) =
            self.directory.listings()?.into_iter().partition(|it| it.daemon.job == job);
        let slurm = stale::slurm_id(listings.iter());
        // A step may also be a script or a shell, with other jobs in it, and this process.
        let is_own = |name, number: u32| std::env::var(name).is_ok_and(|own| own == number.to_string());
        let is_the_jobs_alone = |slurm: &SlurmId| {
            slurm.step.is_some_and(|step| !(is_own("SLURM_JOB_ID", slurm.job) && is_own("SLURM_STEP_ID", step)))
                && others.iter().all(|other| other.slurm != Some(*slurm))
                && listings.iter().map(|listing| listing.ranks.len()).sum::<usize>() != 1
        };
        if let Some(step) = slurm.filter(is_the_jobs_alone) {
            let scancel = Command::new("scancel").arg(step.to_string()).stdin(Stdio::null()).output();
            let output = scancel.context("cannot run scancel")?;
            ensure!(output.status.success(), "{}", printable(String::from_utf8_lossy(&output.stderr).trim()));
            return Ok(());
        }
        // An mpirun ends all ranks once those of one node are gone.
        let Some(daemon) = listings.iter().map(|listing| &listing.daemon).find(|daemon| daemon.host != self.here)
        else {
            return Ok(());
        };
        let via = Via::to(&daemon.host.name, slurm.map(|slurm| slurm.job));
        self.runtime.block_on(async {
            let mut gateway = Gateway::start(&via, &self.directory, false).await?;
            // Slurm may end the gateway along with the job.
            let _ = gateway.end(vec![daemon.key]).await;
            gateway.close().await;
            Ok(())
        })
    }
}
