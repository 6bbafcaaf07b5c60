//! What a snapshot at [`Level::Diagnosis`] leaves out, and is fetched only if it is needed.

use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::diagnose;
use mpitask_protocol::ids::Gps;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Process;

use super::cluster::Cluster;
use crate::cluster_snapshot::ClusterSnapshot;
use crate::job_source::Details;

const LOST_HISTORIES: &str = "some ranks' earlier calls could not be fetched, so a finding may be wrong; try again";

impl Cluster {
    /// Until the diagnoses read no history that is cut short. `stall` is in seconds.
    pub(super) fn fetch_histories(&mut self, snapshot: &mut ClusterSnapshot, stall: f64) {
        let mut asked = Details::default();
        while snapshot.processes().flat_map(|process| &process.books.threads).any(|thread| thread.is_history_cut) {
            let histories = snapshot.with_joined_system(|system| {
                system.jobs.iter().for_each(|job| _ = diagnose(system, job, stall, &SourceMap::default()));
                system.jobs.iter().flat_map(|job| job.missed_histories()).collect()
            });
            match asked.add(Details { histories, profiles: false }) {
                Some(wanted) => self.fetch_details(snapshot, &wanted),
                None => return,
            }
        }
    }

    pub(super) fn fetch_details(&mut self, snapshot: &mut ClusterSnapshot, Details { histories, profiles }: &Details) {
        if !histories.is_empty() {
            let is_wanted = |gps| histories.contains(&gps);
            self.fetch(snapshot, Level::History, is_wanted, |known, later| known.adopt_histories(&later));
            let is_cut = |process: &Process| process.books.threads.iter().any(|thread| thread.is_history_cut);
            if snapshot.processes_mut().any(|(gps, process)| is_wanted(gps) && is_cut(process)) {
                snapshot.advice.retain(|advice| advice != LOST_HISTORIES);
                snapshot.advice.push(LOST_HISTORIES.to_owned());
            }
        }
        if *profiles {
            self.fetch(snapshot, Level::Profile, |_| true, Process::adopt_profile);
        }
    }

    /// Lets each wanted process `adopt` what a new look finds of it. Those of a node that does not answer stay as they are.
    fn fetch(
        &mut self,
        ClusterSnapshot { nodes, contacts, .. }: &mut ClusterSnapshot,
        level: Level,
        is_wanted: impl Fn(Gps) -> bool,
        adopt: impl Fn(&mut Process, Process),
    ) {
        let wanted = nodes.iter_mut().filter(|node| {
            node.snapshot.processes.iter().any(|process| is_wanted(Gps { node: node.id, index: process.index }))
        });
        let (listings, mut nodes): (Vec<_>, Vec<_>) =
            wanted.filter_map(|node| Some((&contacts.get(&node.id)?.listing, node))).unzip();
        self.ask_each(&listings, level.into(), |position, (answer, _)| {
            let (node, known) = (nodes[position].id, &mut nodes[position].snapshot.processes);
            let found = answer.into_iter().flat_map(|answer| answer.processes);
            for later in found.filter(|later| is_wanted(Gps { node, index: later.index })) {
                match known.binary_search_by_key(&later.index, |process| process.index) {
                    Ok(at) if (known[at].pid, known[at].books.base) == (later.pid, later.books.base) => {
                        adopt(&mut known[at], later)
                    }
                    _ => {}
                }
            }
        });
    }
}
