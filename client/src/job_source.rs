//! The one interface to live jobs, a saved file and a kept job.

use anyhow::Result;
use mpitask_analysis::select::Selector;
use mpitask_protocol::level::Level;

use crate::cluster_snapshot::ClusterSnapshot;
use crate::symbols::Symbols;

pub trait JobSource {
    /// The jobs, and the source lines of their sites. A recording gives all that it has, whatever the purpose.
    fn read(&mut self, purpose: Purpose) -> Result<(ClusterSnapshot, Symbols)>;

    /// Adds what [`Purpose::Diagnose`] has left out, since only the report on a job that progresses needs it.
    fn add_profiles(&mut self, _: &mut ClusterSnapshot) {}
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
