//! What a view lacks, and why.

use mpitask_analysis::Job;
use mpitask_analysis::text::printable;
use mpitask_host::addresses::Listen;
use mpitask_report::gaps::gaps;
use mpitask_report::ranges;
use mpitask_statedir::{DaemonId, StateDirectory};

use crate::picture::Picture;

pub fn about(directory: &StateDirectory, picture: &Picture, shown: &[&Job]) -> Vec<String> {
    let mut notes = gaps(shown, &picture.silent);
    notes.extend(picture.advice.iter().chain(picture.pruned.values().flatten()).chain(&picture.passed_over).cloned());
    notes.extend(out_of_reach(directory, &picture.elsewhere));
    notes.extend(Listen::from_environment().err().filter(|_| picture.is_live));
    if picture.is_live && picture.nodes.is_empty() {
        notes.extend(crate::run::check(directory).err().map(|problem| format!("jobs run unmonitored: {problem}")));
        notes.extend(crate::unseen::explanations(directory));
        notes.extend(crate::unmonitored::notes(directory));
    }
    notes
}

pub fn out_of_reach(directory: &StateDirectory, elsewhere: &[DaemonId]) -> Option<String> {
    let (first, hosts) = (elsewhere.first()?, ranges::hosts(elsewhere.iter().map(|entry| entry.host.name.as_str())));
    let folder = directory.path().join(format!("jobs/{}", first.job));
    Some(printable(&format!(
        "jobs on {hosts} are not shown, as their daemons do not listen for other hosts; run mpitask there, or add --via ssh:{}. If job {} has ended, remove {}",
        first.host.name,
        first.job,
        folder.display()
    )))
}
