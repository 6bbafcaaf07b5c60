//! What a snapshot at [`Level::Diagnosis`] or [`Level::Overview`] leaves out, and is fetched only if it is needed.

use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::diagnose;
use mpitask_analysis::{Job, System};
use mpitask_protocol::ids::Gps;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Process;

use super::cluster::Cluster;
use crate::cluster_snapshot::ClusterSnapshot;
use crate::job_source::Details;

const LOST_HISTORIES: &str = "some ranks' earlier calls could not be fetched, so a finding may be wrong; try again";

impl Cluster {
    /// What `analyze` makes of `snapshot` and its joined system, once each cut history that it reads has been asked for.
    pub fn with_needed_histories<T>(
        &mut self,
        snapshot: &mut ClusterSnapshot,
        analyze: impl Fn(&ClusterSnapshot, &System) -> T,
    ) -> T {
        let mut asked = Details::default();
        loop {
            let (result, histories) = snapshot.with_joined_system(|system| {
                (analyze(snapshot, system), system.jobs.iter().flat_map(Job::missed_histories).collect())
            });
            match asked.add(Details { histories, profiles: false }) {
                Some(missed) => self.add_histories(snapshot, |gps| missed.histories.contains(&gps)),
                None => return result,
            }
        }
    }

    /// Fetches the histories that a diagnosis of each job would read. `stall` is in seconds.
    pub fn add_needed_histories(&mut self, snapshot: &mut ClusterSnapshot, stall: f64) {
        if snapshot.processes().any(Process::is_history_cut) {
            self.with_needed_histories(snapshot, |_, system| {
                system.jobs.iter().for_each(|job| _ = diagnose(system, job, stall, &SourceMap::default()));
            });
        }
    }

    pub fn add_histories(&mut self, snapshot: &mut ClusterSnapshot, is_wanted: impl Fn(Gps) -> bool) {
        let is_missed = |gps, process: &Process| process.is_history_cut() && is_wanted(gps);
        self.fetch(snapshot, Level::History, is_missed, |known, later| known.adopt_histories(&later));
        if snapshot.processes_mut().any(|(gps, process)| is_missed(gps, process)) {
            snapshot.advice.retain(|advice| advice != LOST_HISTORIES);
            snapshot.advice.push(LOST_HISTORIES.to_owned());
        }
    }

    pub fn add_profiles(&mut self, snapshot: &mut ClusterSnapshot) {
        self.fetch(snapshot, Level::Profile, |_, process| process.books.profile.is_none(), Process::adopt_profile);
    }

    /// Lets each wanted process `adopt` what a new look finds of it. Those of a node that does not answer stay as they are.
    fn fetch(
        &mut self,
        ClusterSnapshot { nodes, contacts, .. }: &mut ClusterSnapshot,
        level: Level,
        is_wanted: impl Fn(Gps, &Process) -> bool,
        adopt: impl Fn(&mut Process, Process),
    ) {
        let wanted = nodes.iter_mut().filter(|node| {
            node.snapshot
                .processes
                .iter()
                .any(|process| is_wanted(Gps { node: node.id, index: process.index }, process))
        });
        let (listings, mut nodes): (Vec<_>, Vec<_>) =
            wanted.filter_map(|node| Some((&contacts.get(&node.id)?.listing, node))).unzip();
        self.ask_each(&listings, level.into(), |position, (answer, _)| {
            let (node, known) = (nodes[position].id, &mut nodes[position].snapshot.processes);
            let found = answer.into_iter().flat_map(|answer| answer.processes);
            for later in found {
                let Ok(at) = known.binary_search_by_key(&later.index, |process| process.index) else { continue };
                let is_same = (known[at].pid, known[at].books.base) == (later.pid, later.books.base);
                if is_same && is_wanted(Gps { node, index: later.index }, &known[at]) {
                    adopt(&mut known[at], later);
                }
            }
        });
    }
}
