//! Ranks that do not run the same code.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::machine::{Build, Part};

use crate::job::Job;
use crate::process::Located;
use crate::why::cause::Cause;
use crate::why::finding::Finding;

/// By build id.
type RanksByBuild<'a> = BTreeMap<&'a str, (&'a Build, Vec<Located<'a>>)>;

pub fn drift<'a>(job: &'a Job<'a>) -> Vec<Finding<'a>> {
    // Executables are compared only under one name: a job may well have several.
    let mut parts: BTreeMap<(Part, &str), RanksByBuild> = BTreeMap::new();
    for (node, machine) in &job.machines {
        for build in &machine.builds {
            for at in build.holders.iter().filter_map(|index| job.at(*node, *index)) {
                let name = if build.part == Part::Executable { &at.process.identity.name } else { build.part.name() };
                parts.entry((build.part, name)).or_default().entry(&build.id).or_insert((build, Vec::new())).1.push(at);
            }
        }
    }
    parts.into_iter().filter_map(|((part, name), builds)| finding(part, name, builds)).collect()
}

fn finding<'a>(part: Part, name: &'a str, builds: RanksByBuild<'a>) -> Option<Finding<'a>> {
    let mut builds: Vec<_> = Some(builds).filter(|builds| builds.len() > 1)?.into_values().collect();
    builds.sort_by_key(|(_, ranks)| (ranks.len(), std::cmp::Reverse(ranks[0].rank())));
    let positions = |ranks: &[Located]| ranks.iter().map(|at| at.position).collect::<BTreeSet<_>>();
    // A process may have a second copy that a package has brought along.
    let usual = positions(&builds.last()?.1);
    let mut odd: Vec<Located> = builds.iter().flat_map(|(_, ranks)| ranks).copied().collect();
    odd.retain(|at| !usual.contains(&at.position));
    odd.first()?;
    Some(Finding::new(Cause::VersionDrift { part, name, odd: odd.clone(), builds }, odd, []))
}
