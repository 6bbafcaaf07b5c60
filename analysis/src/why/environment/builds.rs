//! Ranks that do not run the same code.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::machine::{Build, Part};

use crate::text::{join, printable};
use crate::why::{Finding, Kind, Subject};
use crate::{Job, Located, ranges};

/// By build id.
type Camps<'a> = BTreeMap<&'a str, (&'a Build, Vec<Located<'a>>)>;

pub fn drift<'a>(job: &'a Job<'a>) -> Vec<Finding<'a>> {
    // Executables are compared only under one name: a job may well have several.
    let mut parts: BTreeMap<(Part, &str), Camps> = BTreeMap::new();
    for (node, machine) in &job.machines {
        for build in &machine.builds {
            for at in build.holders.iter().filter_map(|index| job.at(*node, *index)) {
                let name = if build.part == Part::Executable { &at.process.identity.name } else { build.part.name() };
                parts.entry((build.part, name)).or_default().entry(&build.id).or_insert((build, Vec::new())).1.push(at);
            }
        }
    }
    parts.into_iter().filter_map(|((part, name), camps)| finding(part, name, camps)).collect()
}

fn finding<'a>(part: Part, name: &str, camps: Camps<'a>) -> Option<Finding<'a>> {
    let mut camps: Vec<_> = Some(camps).filter(|camps| camps.len() > 1)?.into_values().collect();
    camps.sort_by_key(|(_, ranks)| (ranks.len(), std::cmp::Reverse(ranks[0].rank())));
    let positions = |ranks: &[Located]| ranks.iter().map(|at| at.position).collect::<BTreeSet<_>>();
    // A process may have a second copy that a package has brought along.
    let usual = positions(&camps.last()?.1);
    let mut odd: Vec<Located> = camps.iter().flat_map(|(_, ranks)| ranks).copied().collect();
    odd.retain(|at| !usual.contains(&at.position));
    odd.first()?;

    let subject = Subject::of(odd.iter().copied());
    let (what, advice) = match part {
        Part::Executable => (
            format!("{} another executable called {}", subject.pick("runs", "run"), printable(name)),
            "start the same file on all hosts, and do not rebuild it while the job starts.",
        ),
        _ => (
            format!("{} another build of {name}", subject.pick("has", "have")),
            "load the same modules on all hosts; compare what `ldd` says of the program on each.",
        ),
    };
    let summary = format!("Version drift: {subject} {what} than {}.", Subject::of(camps.last()?.1.iter().copied()));
    let detail = |(build, ranks): &(&Build, Vec<Located>)| {
        let hosts = ranges::hosts(ranks.iter().map(|at| at.host));
        let versions: BTreeSet<_> = ranks.iter().map(|at| &at.process.identity.library).collect();
        let facts = [short_id(build)].into_iter().chain((part == Part::Mpi).then(|| join(versions, ", ")));
        printable(&format!("{} on {hosts}: {} ({})", Subject::of(ranks.iter().copied()), build.path, join(facts, ", ")))
    };
    Some(Finding {
        details: camps.iter().map(detail).collect(),
        ..Finding::new(Kind::VersionDrift, summary, advice, odd, [])
    })
}

/// Such as `build 0a1b2c3d`.
pub fn short_id(build: &Build) -> String {
    if build.id.contains(' ') { build.id.clone() } else { format!("build {:.8}", build.id) }
}
