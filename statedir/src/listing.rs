//! What a daemon says of itself in the state directory. Everything is in the names of empty files, so one read of a
//! job's folder finds every node, and a listing needs no block on a full file system.

use std::collections::HashMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use mpitask_protocol::group::{Group, Run};
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::slurm::SlurmId;
use serde::{Deserialize, Serialize};

use crate::daemon_id::DaemonId;
use crate::directory::{StateDirectory, names};

const LONGEST_NAME: usize = 255;
/// The most ranks in one fact.
const MOST_RANKS: u32 = 1 << 16;
/// The most runs of ranks that are written at once.
const MOST_RUNS: usize = 24;
/// Facts are written just before their daemon's file. Facts that are this old and have no such file are left over.
const ABANDONED: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub daemon: DaemonId,
    pub addresses: Vec<SocketAddr>,
    /// Ascending. Some or all may be left out.
    pub ranks: Vec<WorldRank>,
    pub slurm: Option<SlurmId>,
    /// A client once wrongly took the daemon for ended: something else refuses connections at its address.
    pub was_misjudged: bool,
    /// The last part of each file's name.
    files: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fact {
    Address(SocketAddr),
    Ranks(Run),
    Slurm(SlurmId),
    Misjudged,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => write!(f, "at={address}"),
            Self::Ranks(Run { first, step, length }) => {
                write!(f, "ranks={}+{step}x{length}", first.map_or(0, |it| it.0))
            }
            Self::Slurm(id) => write!(f, "slurm={id:#}"),
            Self::Misjudged => write!(f, "misjudged="),
        }
    }
}

impl Fact {
    pub fn of_ranks(ranks: impl IntoIterator<Item = WorldRank>) -> Vec<Self> {
        let group: Group = ranks.into_iter().map(Some).collect();
        group.runs().iter().take(MOST_RUNS).copied().map(Self::Ranks).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once('=')? {
            ("at", address) => Self::Address(address.parse().ok()?),
            ("ranks", run) => {
                let (first, rest) = run.split_once('+')?;
                let (step, length) = rest.split_once('x')?;
                let length = length.parse().ok().filter(|length| *length <= MOST_RANKS)?;
                Self::Ranks(Run { first: Some(WorldRank(first.parse().ok()?)), step: step.parse().ok()?, length })
            }
            ("slurm", id) => Self::Slurm(id.parse().ok()?),
            ("misjudged", _) => Self::Misjudged,
            _ => return None,
        })
    }
}

impl Listing {
    pub fn new(daemon: DaemonId) -> Self {
        Self { daemon, addresses: Vec::new(), ranks: Vec::new(), slurm: None, was_misjudged: false, files: Vec::new() }
    }

    fn add_file(&mut self, facts: &str) {
        for fact in facts.split(',').filter_map(Fact::parse) {
            match fact {
                Fact::Address(address) => self.addresses.push(address),
                Fact::Ranks(run) => self.ranks.extend((0..run.length).filter_map(|offset| run.nth(offset))),
                Fact::Slurm(id) => self.slurm = Some(id),
                Fact::Misjudged => self.was_misjudged = true,
            }
        }
        self.ranks.sort_unstable();
        self.ranks.dedup();
        self.files.push(facts.to_owned());
    }

    fn path_of(&self, facts: &str) -> PathBuf {
        format!("{}@{facts}", self.daemon.path().display()).into()
    }
}

impl StateDirectory {
    pub fn daemons(&self) -> io::Result<Vec<DaemonId>> {
        Ok(self.listings()?.into_iter().map(|listing| listing.daemon).collect())
    }

    pub fn listings(&self) -> io::Result<Vec<Listing>> {
        let jobs = names(&self.path().join("jobs"))?.into_iter().filter_map(|name| name.parse().ok());
        Ok(jobs.map(|job| self.listings_of(job)).collect::<io::Result<Vec<_>>>()?.concat())
    }

    pub fn listings_of(&self, job: JobId) -> io::Result<Vec<Listing>> {
        let folder = self.path().join(format!("jobs/{job}"));
        let names = names(&folder)?;
        let mut listings: HashMap<&str, Listing> =
            names.iter().filter_map(|name| Some((name.as_str(), Listing::new(DaemonId::parse(job, name)?)))).collect();
        for name in names.iter().filter(|name| name.matches('@').count() == 3) {
            let (daemon, facts) = name.rsplit_once('@').unwrap_or_default();
            let age = || folder.join(name).metadata().ok()?.modified().ok()?.elapsed().ok();
            match listings.get_mut(daemon) {
                Some(listing) => listing.add_file(facts),
                None if age().is_some_and(|age| age > ABANDONED) => {
                    let _ = fs::remove_file(folder.join(name)).and_then(|()| fs::remove_dir(&folder));
                }
                None => {}
            }
        }
        Ok(listings.into_values().collect())
    }

    /// Makes the daemon's own file. False if that file was there already.
    pub fn announce(&self, daemon: &DaemonId) -> io::Result<bool> {
        self.create(daemon.job, &daemon.path())
    }

    pub fn is_listed(&self, daemon: &DaemonId) -> bool {
        self.path().join(daemon.path()).exists()
    }

    fn create(&self, job: JobId, file: &Path) -> io::Result<bool> {
        let create = || self.make(format!("jobs/{job}")).and_then(|_| File::create_new(self.path().join(file)));
        // The job's last daemon elsewhere may remove the directory between the two steps.
        match create().or_else(|_| create()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true),
        }
    }

    /// Writes `facts` in as few files as will hold them.
    pub fn publish(&self, listing: &mut Listing, facts: &[Fact]) -> io::Result<()> {
        let room = LONGEST_NAME - listing.path_of("").file_name().map_or(0, |name| name.len());
        let mut files: Vec<String> = Vec::new();
        for fact in facts.iter().map(Fact::to_string) {
            match files.last_mut() {
                Some(file) if file.len() + 1 + fact.len() <= room => *file += &format!(",{fact}"),
                _ => files.push(fact),
            }
        }
        for facts in files {
            self.create(listing.daemon.job, &listing.path_of(&facts))?;
            listing.add_file(&facts);
        }
        Ok(())
    }

    /// Whether the daemon's file, and the one with its addresses, are still there.
    pub fn is_intact(&self, listing: &Listing) -> bool {
        // A file system that does not answer has removed nothing.
        let exists = |path: PathBuf| self.path().join(path).try_exists().unwrap_or(true);
        exists(listing.daemon.path()) && listing.files.first().is_none_or(|facts| exists(listing.path_of(facts)))
    }

    pub fn retract_facts(&self, listing: &Listing) {
        listing.files.iter().for_each(|facts| _ = fs::remove_file(self.path().join(listing.path_of(facts))));
    }

    /// Removes all files of a daemon, and its job's folder if no other daemon is left in it.
    pub fn prune(&self, listing: &Listing) {
        // The daemon's own file goes first, so that no client finds a daemon without an address.
        let _ = fs::remove_file(self.path().join(listing.daemon.path()));
        self.retract_facts(listing);
        let _ = fs::remove_dir(self.path().join(format!("jobs/{}", listing.daemon.job)));
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::wire::DaemonKey;

    use super::*;

    #[test]
    fn facts_that_need_several_files_are_read_back_and_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(scratch.path()).unwrap();
        let mut listing = Listing::new(DaemonId::here(JobId(1), DaemonKey(1)).unwrap());
        listing.daemon.host.name = "x".repeat(64);
        let addresses =
            (0..8).map(|last| format!("[fd00:1111:2222:3333:4444:5555:6666:{last}]:40000").parse().unwrap());
        let ranks: Vec<WorldRank> = (3..4000).step_by(16).chain([5000, 5001, 5007]).map(WorldRank).collect();
        let facts = [
            addresses.map(Fact::Address).collect(),
            Fact::of_ranks(ranks.clone()),
            vec![Fact::Slurm("7.1".parse().unwrap())],
        ];
        directory.publish(&mut listing, &facts.concat()).unwrap();
        assert_eq!(directory.listings().unwrap(), []);

        directory.announce(&listing.daemon).unwrap();
        let [read] = &directory.listings().unwrap()[..] else { panic!("not one listing") };
        assert_eq!((read.addresses.len(), &read.ranks, read.slurm), (8, &ranks, listing.slurm));
        directory.prune(read);
        assert_eq!(names(&scratch.path().join("jobs")).unwrap(), [""; 0]);
    }
}
