//! What a daemon says of itself in the state directory. It is all in the names of empty files, so one read of a
//! job's folder finds every node, and a full file system needs no block for it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs, io};

use mpitask_protocol::group::{Group, Run};
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::slurm::SlurmId;
use serde::{Deserialize, Serialize};

use crate::directory::{Entry, StateDirectory, names};

const LONGEST_NAME: usize = 255;
/// In one fact.
const MOST_RANKS: u32 = 1 << 16;
/// Of ranks, written at once.
const MOST_RUNS: usize = 24;
/// Facts are written just before their entry, so ones that have none for this long have lost it.
const ABANDONED: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub entry: Entry,
    pub addresses: Vec<SocketAddr>,
    /// Ascending. Some or all may be left out.
    pub ranks: Vec<WorldRank>,
    pub slurm: Option<SlurmId>,
    /// A client once took it for ended, wrongly: something refuses connections in its name.
    pub was_misjudged: bool,
    /// The last part of each file's name.
    files: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fact {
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
    pub fn new(entry: Entry) -> Self {
        Self { entry, addresses: Vec::new(), ranks: Vec::new(), slurm: None, was_misjudged: false, files: Vec::new() }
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
        format!("{}@{facts}", self.entry.path().display()).into()
    }
}

impl StateDirectory {
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        Ok(self.listings()?.into_iter().map(|listing| listing.entry).collect())
    }

    pub fn listings(&self) -> io::Result<Vec<Listing>> {
        let jobs = names(&self.path().join("jobs"))?.into_iter().filter_map(|name| name.parse().ok());
        Ok(jobs.map(|job| self.listings_of(job)).collect::<io::Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn listings_of(&self, job: JobId) -> io::Result<Vec<Listing>> {
        let folder = self.path().join(format!("jobs/{job}"));
        let names = names(&folder)?;
        let mut listings: HashMap<&str, Listing> =
            names.iter().filter_map(|name| Some((name.as_str(), Listing::new(Entry::parse(job, name)?)))).collect();
        for name in names.iter().filter(|name| name.matches('@').count() == 3) {
            let (entry, facts) = name.rsplit_once('@').unwrap_or_default();
            let age = || folder.join(name).metadata().ok()?.modified().ok()?.elapsed().ok();
            match listings.get_mut(entry) {
                Some(listing) => listing.add_file(facts),
                None if age().is_some_and(|age| age > ABANDONED) => {
                    let _ = fs::remove_file(folder.join(name)).and_then(|()| fs::remove_dir(&folder));
                }
                None => {}
            }
        }
        Ok(listings.into_values().collect())
    }

    /// Writes `facts` in as few files as will hold them.
    pub(crate) fn publish(&self, listing: &mut Listing, facts: &[Fact]) -> io::Result<()> {
        let room = LONGEST_NAME - listing.path_of("").file_name().map_or(0, |name| name.len());
        let mut files: Vec<String> = Vec::new();
        for fact in facts.iter().map(Fact::to_string) {
            match files.last_mut() {
                Some(file) if file.len() + 1 + fact.len() <= room => *file += &format!(",{fact}"),
                _ => files.push(fact),
            }
        }
        for facts in files {
            self.create(listing.entry.job, &listing.path_of(&facts))?;
            listing.add_file(&facts);
        }
        Ok(())
    }

    /// Whether the entry and its addresses are still there.
    pub(crate) fn has(&self, listing: &Listing) -> bool {
        // A file system that does not answer has removed nothing.
        let exists = |path: PathBuf| self.path().join(path).try_exists().unwrap_or(true);
        exists(listing.entry.path()) && listing.files.first().is_none_or(|facts| exists(listing.path_of(facts)))
    }

    pub(crate) fn retract_facts(&self, listing: &Listing) {
        listing.files.iter().for_each(|facts| _ = fs::remove_file(self.path().join(listing.path_of(facts))));
    }

    /// As [`Self::withdraw`], with the facts.
    pub fn prune(&self, listing: &Listing) {
        // The entry goes first, so that no client finds it without an address, and the folder last.
        let _ = fs::remove_file(self.path().join(listing.entry.path()));
        self.retract_facts(listing);
        self.withdraw(&listing.entry);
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
        let mut listing = Listing::new(Entry::here(JobId(1), DaemonKey(1)).unwrap());
        listing.entry.place.host = "x".repeat(64);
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

        directory.announce(&listing.entry).unwrap();
        let [read] = &directory.listings().unwrap()[..] else { panic!("not one listing") };
        assert_eq!((read.addresses.len(), &read.ranks, read.slurm), (8, &ranks, listing.slurm));
        directory.prune(read);
        assert_eq!(names(&scratch.path().join("jobs")).unwrap(), [""; 0]);
    }
}
