//! The one interface to live jobs, a saved file and a kept job.

use std::collections::BTreeSet;

use anyhow::Result;
use mpitask_analysis::select::Selector;
use mpitask_protocol::ids::Gps;
use mpitask_protocol::level::Level;

use crate::cluster_snapshot::ClusterSnapshot;
use crate::symbols::Symbols;

pub trait JobSource {
    /// The jobs, and the source lines of their sites. A recording gives all that it has, whatever the purpose.
    fn read(&mut self, purpose: Purpose) -> Result<(ClusterSnapshot, Symbols)>;

    fn add_details(&mut self, _: &mut ClusterSnapshot, _: &Details) {}
}

/// What [`Purpose::Diagnose`] leaves out of a live job, until a diagnosis turns out to need it.
#[derive(Default)]
pub struct Details {
    pub histories: BTreeSet<Gps>,
    pub profiles: bool,
}

impl Details {
    /// Gives what is new in `more`, if anything is.
    pub fn add(&mut self, more: Self) -> Option<Self> {
        let new = Self { histories: &more.histories - &self.histories, profiles: more.profiles && !self.profiles };
        self.histories.extend(&new.histories);
        self.profiles |= new.profiles;
        (new.profiles || !new.histories.is_empty()).then_some(new)
    }
}

/// What the jobs are read for, which decides how much a live job is asked, and which of its ranks are paused for a
/// stack.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// One look, and no pause.
    Show(Level),
    /// As `Show`, except that the selected ranks of a named job that has no shim are paused for their calls.
    Tasks { level: Level, selectors: &'a [Selector] },
    /// All nodes, also one of this host that is not listed; if `long`, with two looks at everything.
    Nodes { long: bool },
    /// Two looks, and the few stacks that add to the diagnosis. `stall` is in seconds.
    Diagnose { selectors: &'a [Selector], stall: f64 },
    /// The stacks of the selected processes, monitored or not.
    Stacks { selectors: &'a [Selector] },
    /// Two looks, and all stacks of the job in question.
    Save,
}
