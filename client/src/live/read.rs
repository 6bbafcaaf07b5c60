//! What the live jobs are asked, for each purpose.

use anyhow::Result;
use mpitask_analysis::select::Selector;
use mpitask_analysis::why::may_need_stacks;
use mpitask_protocol::level::Level;

use super::cluster::Cluster;
use super::pause_choice::PauseChoice;
use crate::cluster_snapshot::ClusterSnapshot;
use crate::job_source::{Details, JobSource, Purpose};
use crate::symbols::Symbols;
use crate::unmonitored::{self, Depth, Wanted};

impl JobSource for Cluster {
    fn read(&mut self, purpose: Purpose) -> Result<(ClusterSnapshot, Symbols)> {
        let symbols = Symbols::of_this_machine();
        let unprepared = match purpose {
            Purpose::Show(_) | Purpose::Nodes { .. } => None,
            Purpose::Tasks { selectors, .. } => self.unprepared(selectors, Depth::Calls)?,
            Purpose::Stacks { selectors } => self.unprepared(selectors, Depth::Stacks)?,
            Purpose::Diagnose { selectors, .. } => self.unprepared(selectors, Depth::Motion)?,
            Purpose::Save => self.unprepared(&[], Depth::Motion)?,
        };
        if let Some(snapshot) = unprepared {
            return Ok((snapshot, symbols));
        }
        self.connect()?;
        let snapshot = match purpose {
            Purpose::Show(level) | Purpose::Tasks { level, .. } => self.gather(level, &|_| true)?,
            Purpose::Nodes { long } => {
                self.search_this_host();
                if long {
                    self.examine(Level::Diagnosis, &|_| true)?
                } else {
                    self.gather(Level::Placement, &|_| true)?
                }
            }
            Purpose::Diagnose { selectors, stall } => {
                let mut snapshot = self.examine_whatever_runs(Level::Diagnosis, selectors)?;
                if may_need_stacks(snapshot.processes(), &symbols) {
                    // The findings decide whose stacks are taken.
                    self.add_needed_histories(&mut snapshot, stall);
                    let chosen = self.choose(&snapshot, selectors).jobs;
                    let wanted = snapshot.worth_tracing(stall, &symbols, |job| chosen.contains(&job));
                    self.trace(&mut snapshot, |gps| wanted.contains(&gps));
                }
                snapshot
            }
            Purpose::Stacks { selectors } => {
                let mut snapshot = self.gather(Level::Sites, &|_| true)?;
                if snapshot.other_builds.is_empty() || !snapshot.nodes.is_empty() {
                    unmonitored::add(&mut snapshot, &self.directory, Wanted::All, self.wanted.as_deref());
                }
                let choice = self.choose(&snapshot, selectors);
                self.trace(&mut snapshot, |gps| choice.selected.contains(&gps));
                ClusterSnapshot { passed_over: choice.passed_over, ..snapshot }
            }
            Purpose::Save => {
                let mut snapshot = self.examine_whatever_runs(Level::Everything, &[])?;
                // An unmonitored job has its stacks already.
                if !snapshot.contacts.is_empty() {
                    let choice = self.choose(&snapshot, &[]);
                    self.trace_jobs(&mut snapshot, &choice.jobs);
                    snapshot.passed_over = choice.passed_over;
                }
                snapshot
            }
        };
        snapshot.require(self.wanted.as_deref()).map_err(|error| self.lacks_the_shim(&snapshot).unwrap_or(error))?;
        Ok((snapshot, symbols))
    }

    fn add_details(&mut self, snapshot: &mut ClusterSnapshot, Details { histories, profiles }: &Details) {
        self.add_histories(snapshot, |gps| histories.contains(&gps));
        if *profiles {
            self.add_profiles(snapshot);
        }
    }
}

impl Cluster {
    fn choose(&self, snapshot: &ClusterSnapshot, selectors: &[Selector]) -> PauseChoice {
        PauseChoice::of(snapshot, self.wanted.is_some(), selectors)
    }

    /// As [`Self::examine_until_settled`]. If no job is monitored, gives this host's unmonitored job, with its stacks. That is not
    /// paused in place of one that runs under another build.
    fn examine_whatever_runs(&mut self, level: Level, selectors: &[Selector]) -> Result<ClusterSnapshot> {
        let snapshot = self.examine_until_settled(level)?;
        let is_empty = snapshot.job_ids().is_empty() && snapshot.other_builds.is_empty();
        Ok(if is_empty { self.on_this_host(snapshot, selectors, Depth::Motion) } else { snapshot })
    }
}
