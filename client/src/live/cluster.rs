//! Finds the user's daemons on all hosts, and asks them all at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::level::Level;
use mpitask_protocol::wire::{Occasion, Query};
use mpitask_statedir::listing::Listing;
use mpitask_statedir::node_ids::NodeIdClaims;
use mpitask_statedir::{DaemonId, HostId, StateDirectory};
use tokio::runtime::Runtime;
use tokio::task::LocalSet;

use super::squeue::{SlurmQueue, TimeLeft};
use super::stale::{self, EndDetector};
use crate::cluster_snapshot::is_named;
use crate::transport::decoding::Outcome;
use crate::transport::progress::Progress;
use crate::transport::reply::NodeReply;
use crate::transport::route::Route;
use crate::transport::via::Via;
use crate::unmonitored::survey::Survey;

/// The user's jobs, wherever they run. Connections are kept from one look to the next.
pub struct Cluster {
    pub directory: StateDirectory,
    /// The jobs that the latest look found in the directory, whether or not they were asked.
    pub listed: Vec<JobId>,
    pub(super) here: HostId,
    /// What `--job` names.
    pub(crate) wanted: Option<String>,
    pub(super) route: Route,
    pub(super) claims: NodeIdClaims,
    pub(super) end_detector: EndDetector,
    has_searched: bool,
    /// Daemons of this host that could not be listed, as when the home directory is full.
    pub(super) unlisted: Vec<Listing>,
    /// The surveyors of a job without the shim, while it is being looked at.
    pub(super) survey: Option<Survey>,
    pub(super) runtime: Runtime,
}

impl Cluster {
    pub fn new(directory: StateDirectory, wanted: Option<String>, via: Option<Via>) -> Result<Self> {
        let here = HostId::here()?;
        Ok(Self {
            route: Route::new(&directory, &here, via),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            claims: NodeIdClaims::default(),
            end_detector: EndDetector::default(),
            listed: Vec::new(),
            has_searched: false,
            unlisted: Vec::new(),
            survey: None,
            directory,
            here,
            wanted,
        })
    }

    pub fn progress(&self) -> Arc<Progress> {
        Arc::clone(&self.route.progress)
    }

    /// Starts the gateway now, if there is to be one.
    pub fn connect(&mut self) -> Result<()> {
        self.runtime.block_on(self.route.open())
    }

    /// Looks in `/proc` for ranks of this host whose daemon is not listed.
    pub(super) fn search_this_host(&mut self) {
        self.has_searched = true;
        let missing =
            self.directory.daemons_of_local_ranks().into_iter().filter(|daemon| !self.directory.is_listed(daemon));
        self.unlisted = missing.map(Listing::new).collect();
    }

    /// The daemons of the jobs that `--job` allows, by job.
    pub(super) fn listings(&mut self) -> Result<BTreeMap<JobId, Vec<Listing>>> {
        let unreadable = || format!("cannot read {}", self.directory.path().display());
        let mut listings = self.directory.listings().with_context(unreadable)?;
        // A search takes longer than all the rest, so it is skipped if this host has a listed job.
        if !self.has_searched && listings.iter().all(|listing| listing.daemon.host != self.here) {
            self.search_this_host();
        }
        self.unlisted.retain(|unlisted| listings.iter().all(|listing| listing.daemon != unlisted.daemon));
        listings.extend(self.unlisted.iter().cloned());
        let mut jobs: BTreeMap<JobId, Vec<Listing>> = BTreeMap::new();
        listings.into_iter().for_each(|listing| jobs.entry(listing.daemon.job).or_default().push(listing));
        if let Some(wanted) = &self.wanted {
            jobs.retain(|id, job| is_named(*id, stale::slurm_id(job.iter()), wanted));
        }
        self.listed = jobs.keys().copied().collect();
        Ok(jobs)
    }

    /// All daemons, whatever `--job` names.
    pub fn daemons(&self) -> Result<Vec<DaemonId>> {
        let unlisted = self.unlisted.iter().map(|listing| listing.daemon.clone());
        Ok(self.directory.daemons()?.into_iter().chain(unlisted).collect())
    }

    /// Has all daemons of the job of `own` but that one write their nodes, and waits for them.
    pub fn alert(&mut self, own: &DaemonId, occasion: Occasion) -> Result<()> {
        let mut others = self.directory.listings_of(own.job)?;
        others.retain(|listing| listing.daemon != *own);
        self.ask(others, Query { keep: Some(occasion), ..Level::Calls.into() });
        Ok(())
    }

    /// `None` if Slurm does not say.
    pub fn time_left(&self, slurm_job: u32) -> Option<TimeLeft> {
        self.runtime.block_on(SlurmQueue::new(false).time_left(slurm_job))
    }

    /// The replies are in order of job.
    pub(super) fn ask_jobs(&mut self, query: Query, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Vec<NodeReply>> {
        // The gateway may list daemons again. Without the gateway, a job that has ended must still be seen to have.
        let connected = self.connect();
        let listings: Vec<Listing> =
            self.listings()?.into_values().flatten().filter(|it| is_wanted(it.daemon.job)).collect();
        if listings.iter().any(|listing| listing.daemon.host != self.here) {
            connected?;
        }
        Ok(self.ask(listings, query))
    }

    /// The replies are in the order of `listings`.
    pub(super) fn ask(&mut self, listings: Vec<Listing>, query: Query) -> Vec<NodeReply> {
        let mut outcomes = Vec::new();
        self.ask_each(&Vec::from_iter(&listings), query, |position, outcome| outcomes.push((position, outcome)));
        outcomes.sort_unstable_by_key(|(position, _)| *position);
        let reply = |(listing, (_, (snapshot, address)))| NodeReply { listing, snapshot, address };
        listings.into_iter().zip(outcomes).map(reply).collect()
    }

    /// For answers that need not all be held at once. `take` gets each as it comes, with the position of its listing.
    pub(super) fn ask_each(&mut self, listings: &[&Listing], query: Query, take: impl FnMut(usize, Outcome)) {
        LocalSet::new().block_on(&self.runtime, self.route.ask(listings, query, take));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.runtime.block_on(self.route.close());
    }
}
