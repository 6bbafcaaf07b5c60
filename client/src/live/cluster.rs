//! Finds the user's daemons on all hosts, and asks them all at once.

mod ask;
mod backoff;
mod crashed;
mod dial;
mod direct;
mod ending;
mod examine;
pub mod gateway;
mod numbering;
mod replace;
mod route;
pub mod squeue;
mod stacks;
mod stale;
pub mod via;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use mpitask_protocol::ids::JobId;
use mpitask_protocol::saved::{Node, Silent};
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::Query;
use mpitask_statedir::listing::Listing;
use mpitask_statedir::node_ids::NodeIdClaims;
use mpitask_statedir::{DaemonId, HostId, StateDirectory};
use tokio::runtime::Runtime;
use tokio::task::LocalSet;

use self::ask::Failure;
use self::route::Route;
use self::squeue::{Queue, TimeLeft};
use self::stale::{Fate, Inquest};
use self::via::Via;
use crate::picture::{Picture, Reach};

struct Answer {
    listing: Listing,
    snapshot: Result<NodeSnapshot, Failure>,
    address: Option<SocketAddr>,
}

/// The user's jobs, wherever they run. It keeps its connections from one look to the next.
pub struct Cluster {
    pub directory: StateDirectory,
    /// The jobs that the latest look found in the directory, whether or not it asked them.
    pub listed: Vec<JobId>,
    here: HostId,
    /// What `--job` names.
    wanted: Option<String>,
    route: Route,
    claims: NodeIdClaims,
    inquest: Inquest,
    has_searched: bool,
    /// Daemons of this host that could not be listed, as when the home directory is full.
    unlisted: Vec<Listing>,
    runtime: Runtime,
}

impl Cluster {
    pub fn new(directory: StateDirectory, wanted: Option<String>, via: Option<Via>) -> Result<Self> {
        let here = HostId::here()?;
        Ok(Self {
            route: Route::new(&directory, &here, via),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            claims: NodeIdClaims::default(),
            inquest: Inquest::default(),
            listed: Vec::new(),
            has_searched: false,
            unlisted: Vec::new(),
            directory,
            here,
            wanted,
        })
    }

    /// Starts the gateway now, if there is to be one.
    pub fn connect(&mut self) -> Result<()> {
        self.runtime.block_on(self.route.open())
    }

    /// Looks in `/proc` for ranks of this host whose entry is missing.
    pub fn search_this_host(&mut self) {
        self.has_searched = true;
        let missing =
            self.directory.daemons_of_local_ranks().into_iter().filter(|entry| !self.directory.is_listed(entry));
        self.unlisted = missing.map(Listing::new).collect();
    }

    /// The daemons of the jobs that `--job` allows, by job.
    fn listings(&mut self) -> Result<BTreeMap<JobId, Vec<Listing>>> {
        let unreadable = || format!("cannot read {}", self.directory.path().display());
        let mut listings = self.directory.listings().with_context(unreadable)?;
        // A search takes longer than all the rest, so it is left out where there is a job to show anyway.
        if !self.has_searched && listings.iter().all(|listing| listing.daemon.host != self.here) {
            self.search_this_host();
        }
        self.unlisted.retain(|unlisted| listings.iter().all(|listing| listing.daemon != unlisted.daemon));
        listings.extend(self.unlisted.iter().cloned());
        let mut jobs: BTreeMap<JobId, Vec<Listing>> = BTreeMap::new();
        listings.into_iter().for_each(|listing| jobs.entry(listing.daemon.job).or_default().push(listing));
        if let Some(wanted) = &self.wanted {
            jobs.retain(|id, job| crate::picture::is_named(*id, stale::slurm_id(job.iter()), wanted));
        }
        self.listed = jobs.keys().copied().collect();
        Ok(jobs)
    }

    /// The entries of all daemons, whatever `--job` names.
    pub fn entries(&self) -> Result<Vec<DaemonId>> {
        let unlisted = self.unlisted.iter().map(|listing| listing.daemon.clone());
        Ok(self.directory.daemons()?.into_iter().chain(unlisted).collect())
    }

    /// `None` if Slurm does not say.
    pub fn time_left(&self, slurm_job: u32) -> Option<TimeLeft> {
        self.runtime.block_on(Queue::new(false).time_left(slurm_job))
    }

    pub fn gather(&mut self, query: Query, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Picture> {
        let answers = self.ask_jobs(query, is_wanted)?;
        Ok(self.assemble(answers))
    }

    fn ask_jobs(&mut self, query: Query, is_wanted: &dyn Fn(JobId) -> bool) -> Result<Vec<Answer>> {
        // The gateway may list daemons again. Without it, a job that has ended must still be seen to have.
        let connected = self.connect();
        let listings: Vec<Listing> =
            self.listings()?.into_values().flatten().filter(|it| is_wanted(it.daemon.job)).collect();
        if listings.iter().any(|listing| listing.daemon.host != self.here) {
            connected?;
        }
        Ok(self.ask(listings, query))
    }

    fn ask(&mut self, listings: Vec<Listing>, query: Query) -> Vec<Answer> {
        LocalSet::new().block_on(&self.runtime, self.route.ask(listings, query))
    }

    fn has_ended(&self, Answer { listing, snapshot, .. }: &Answer) -> bool {
        match snapshot {
            Ok(snapshot) => snapshot.processes.is_empty(),
            Err(Failure::Ended) => true,
            // It has withdrawn since the directory was read.
            Err(_) => listing.daemon.host != self.here && !self.directory.is_listed(&listing.daemon),
        }
    }

    /// `answers` are in order of job.
    fn assemble(&mut self, answers: Vec<Answer>) -> Picture {
        let mut picture = Picture { this_host: self.here.name.clone(), is_live: true, ..Picture::default() };
        let mut jobs: Vec<Vec<Answer>> = Vec::new();
        for answer in answers {
            match jobs.last_mut() {
                _ if self.has_ended(&answer) => self.unlisted.retain(|it| it.daemon != answer.listing.daemon),
                Some(job) if job[0].listing.daemon.job == answer.listing.daemon.job => job.push(answer),
                _ => jobs.push(vec![answer]),
            }
        }
        let mut queue = Queue::new(self.route.has_waited());
        let answering: Vec<_> =
            jobs.iter().filter_map(|job| job.iter().find(|it| it.snapshot.is_ok())?.listing.slurm).collect();
        jobs.retain(|job| {
            match self.runtime.block_on(self.inquest.fate(job, &answering, &mut queue)) {
                Fate::Open
                    if job
                        .iter()
                        .all(|answer| answer.snapshot.as_ref().is_err_and(|it| *it == Failure::NotListening)) =>
                {
                    picture.elsewhere.extend(job.iter().map(|answer| answer.listing.daemon.clone()));
                    return false;
                }
                Fate::Open => return true,
                Fate::Presumed(note) => picture.pruned.insert(job[0].listing.daemon.job, Some(note)),
                Fate::Ended => picture.pruned.insert(job[0].listing.daemon.job, None),
            };
            job.iter().for_each(|answer| self.directory.prune(&answer.listing));
            false
        });

        jobs.iter_mut().for_each(|job| _ = crashed::add_nodes(&self.directory, job));
        let mut ids = numbering::ids(&mut jobs, &mut self.claims, &self.directory).into_iter();
        for job in jobs {
            picture.advice.extend(stale::advice(&self.directory, &job, self.route.has_gateway()));
            for (Answer { listing, snapshot, address }, id) in job.into_iter().zip(&mut ids) {
                let Listing { daemon: entry, ranks, slurm, addresses, .. } = listing.clone();
                let address = if snapshot.is_ok() { address } else { addresses.first().copied() };
                picture.reach.insert(id, Reach { address, slurm, listing });
                match snapshot {
                    Ok(snapshot) => picture.nodes.push(Node { id, snapshot }),
                    Err(failure) => {
                        let reason = failure.to_string();
                        picture.silent.push(Silent { node: id, job: entry.job, host: entry.host.name, reason, ranks });
                    }
                }
            }
        }
        picture
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.runtime.block_on(self.route.close());
    }
}
