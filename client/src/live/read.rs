//! What the live jobs are asked, for each purpose.

use anyhow::Result;
use mpitask_analysis::select::Selector;
use mpitask_protocol::level::Level;

use super::cluster::Cluster;
use super::pause_choice::PauseChoice;
use crate::cluster_snapshot::ClusterSnapshot;
use crate::job_source::{JobSource, Purpose};
use crate::symbols::Symbols;
use crate::unmonitored::{self, Wanted};

impl JobSource for Cluster {
    fn read(&mut self, purpose: Purpose) -> Result<(ClusterSnapshot, Symbols)> {
        self.connect()?;
        let symbols = Symbols::of_this_machine();
        let snapshot = match purpose {
            Purpose::Show(level) => self.gather(level, &|_| true)?,
            Purpose::Nodes { long } => {
                self.search_this_host();
                if long { self.examine(&|_| true)? } else { self.gather(Level::Placement, &|_| true)? }
            }
            Purpose::Diagnose { selectors, stall } => {
                let mut snapshot = self.examine_whatever_runs(selectors)?;
                let chosen = self.choose(&snapshot, selectors).jobs;
                let wanted = snapshot.worth_tracing(stall, &symbols, |job| chosen.contains(&job));
                self.trace(&mut snapshot, |gps| wanted.contains(&gps));
                snapshot
            }
            Purpose::Stacks { selectors } => {
                let mut snapshot = self.gather(Level::Sites, &|_| true)?;
                self.add_unmonitored(&mut snapshot, Wanted::All);
                let choice = self.choose(&snapshot, selectors);
                self.trace(&mut snapshot, |gps| choice.selected.contains(&gps));
                ClusterSnapshot { passed_over: choice.passed_over, ..snapshot }
            }
            Purpose::Save => {
                let mut snapshot = self.examine_whatever_runs(&[])?;
                // An unmonitored job has its stacks already.
                if !snapshot.contacts.is_empty() {
                    let choice = self.choose(&snapshot, &[]);
                    self.trace_jobs(&mut snapshot, &choice.jobs);
                    snapshot.passed_over = choice.passed_over;
                }
                snapshot
            }
        };
        snapshot.require(self.wanted.as_deref())?;
        Ok((snapshot, symbols))
    }
}

impl Cluster {
    fn choose(&self, snapshot: &ClusterSnapshot, selectors: &[Selector]) -> PauseChoice {
        PauseChoice::of(snapshot, self.wanted.is_some(), selectors)
    }

    /// An unmonitored job is not paused in place of one that runs under another build.
    fn add_unmonitored(&self, snapshot: &mut ClusterSnapshot, wanted: Wanted) {
        if snapshot.other_builds.is_empty() || !snapshot.nodes.is_empty() {
            unmonitored::add(snapshot, &self.directory, wanted, self.wanted.as_deref());
        }
    }

    /// As [`Self::examine_until_settled`]. If no job is monitored, gives this host's unmonitored job, with its stacks.
    fn examine_whatever_runs(&mut self, selectors: &[Selector]) -> Result<ClusterSnapshot> {
        let mut snapshot = self.examine_until_settled()?;
        if snapshot.job_ids().is_empty() {
            self.add_unmonitored(&mut snapshot, Wanted::Bare);
            let PauseChoice { jobs, passed_over, .. } = self.choose(&snapshot, selectors);
            snapshot.left_out =
                snapshot.nodes.extract_if(.., |node| passed_over.contains(&node.snapshot.job)).collect();
            snapshot.passed_over = passed_over;
            self.trace_twice(&mut snapshot, &jobs);
        }
        Ok(snapshot)
    }
}
