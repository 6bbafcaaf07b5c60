//! What a view lacks, and why.

use std::collections::BTreeSet;

use mpitask_agentd::directory::StateDirectory;
use mpitask_agentd::listen::Listen;
use mpitask_analysis::describe::gaps;
use mpitask_analysis::text::printable;
use mpitask_analysis::{Job, ranges};

use crate::picture::Picture;

pub fn about(directory: &StateDirectory, picture: &Picture, shown: &[&Job]) -> Vec<String> {
    let mut notes = gaps(shown, &picture.silent);
    notes.extend(picture.advice.iter().cloned());
    let hosts: BTreeSet<_> = picture.elsewhere.iter().map(|entry| printable(&entry.place.host)).collect();
    if !hosts.is_empty() {
        let why = "their daemons do not listen for other hosts; run mpitask there, or add --via ssh:HOST";
        notes.push(format!("jobs on {} are not shown: {why}", ranges::hosts(hosts.iter().map(String::as_str))));
    }
    notes.extend(Listen::from_environment().err().filter(|_| picture.is_live));
    if picture.is_live && picture.nodes.is_empty() {
        notes.extend(crate::run::check(directory).err().map(|problem| format!("jobs run unmonitored: {problem}")));
        notes.extend(crate::unseen::explanations(directory));
    }
    notes
}
