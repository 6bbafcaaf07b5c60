//! The jobs that `top` shows: live ones, or those of a recording.

use std::collections::BTreeMap;

use anyhow::Result;
use mpitask_agentd::directory::StateDirectory;
use mpitask_agentd::postmortem;
use mpitask_analysis::describe::Sources;
use mpitask_protocol::ids::JobId;
use mpitask_tui::{Feed, Look, Round};

use super::listings::Listings;
use crate::cli::Origin;
use crate::gather::examine;
use crate::picture::Picture;
use crate::symbols::Symbols;
use crate::views::notes;

/// Takes `job` out of `picture`.
fn look(picture: &mut Picture, job: JobId, symbols: &Symbols, listings: &mut Listings) -> Look {
    let nodes: Vec<_> = picture.nodes.extract_if(.., |node| node.snapshot.job == job).collect();
    let sources = symbols.of_all(&nodes);
    Look {
        this_host: picture.this_host.clone(),
        silent: picture.silent.extract_if(.., |silent| silent.job == job).collect(),
        files: listings.of(&sources),
        source_notes: symbols.take_notes(),
        sources,
        nodes,
    }
}

pub struct Recording(pub Option<(Picture, Symbols)>);

impl Feed for Recording {
    fn look(&mut self, _: &dyn Fn(JobId) -> bool) -> Result<Round, String> {
        let (mut picture, symbols) = self.0.take().ok_or("the recording has been read")?;
        let (running, mut listings) = (picture.job_ids(), Listings::default());
        let looks = running.iter().map(|job| (*job, look(&mut picture, *job, &symbols, &mut listings))).collect();
        Ok(Round { running, looks, notes: Vec::new() })
    }
}

pub struct Live {
    directory: StateDirectory,
    origin: Origin,
    /// Each job has its own, since the next may have been built from changed sources.
    jobs: BTreeMap<JobId, (Symbols, Listings)>,
}

impl Live {
    pub fn new(directory: StateDirectory, origin: Origin) -> Self {
        Self { directory, origin, jobs: BTreeMap::new() }
    }

    fn round(&mut self, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Round> {
        let is_wanted = |job| self.origin.takes(job) && is_wanted(job);
        let mut picture = examine(&self.directory, &is_wanted)?;
        let unasked = self.directory.entries()?.into_iter().map(|entry| entry.job);
        let unasked = unasked.filter(|job| self.jobs.contains_key(job) && !is_wanted(*job));
        let mut round = Round { running: unasked.chain(picture.job_ids()).collect(), ..Round::default() };
        if round.running.is_empty() && self.jobs.is_empty() {
            round.notes = notes::about(&self.directory, &picture, &[]);
        }
        for job in picture.job_ids() {
            let (symbols, listings) =
                self.jobs.entry(job).or_insert_with(|| (Symbols::of_this_machine(), Listings::default()));
            round.looks.insert(job, look(&mut picture, job, symbols, listings));
        }
        for (job, (symbols, mut listings)) in self.jobs.extract_if(.., |job, _| !round.running.contains(job)) {
            if let Some((_, folder)) = postmortem::jobs(&self.directory)?.into_iter().find(|(kept, _)| *kept == job) {
                round.looks.insert(job, look(&mut Picture::of_crash(&folder)?, job, &symbols, &mut listings));
            }
        }
        Ok(round)
    }
}

impl Feed for Live {
    fn look(&mut self, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Round, String> {
        self.round(is_wanted).map_err(|error| format!("{error:#}"))
    }
}
