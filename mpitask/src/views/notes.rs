//! What a view lacks, and why.

use std::collections::BTreeSet;

use mpitask_agentd::directory::StateDirectory;
use mpitask_analysis::Job;
use mpitask_analysis::describe::gaps;
use mpitask_analysis::text::{join, printable};

use crate::picture::Picture;

pub fn about(directory: &StateDirectory, picture: &Picture, shown: &[&Job]) -> Vec<String> {
    let mut notes = gaps(shown, &picture.silent);
    let hosts: BTreeSet<_> = picture.elsewhere.iter().map(|entry| printable(&entry.place.host)).collect();
    if !hosts.is_empty() {
        notes.push(format!("jobs on other hosts are not shown; run mpitask on {}", join(hosts, ", ")));
    }
    if picture.is_live && picture.nodes.is_empty() {
        notes.extend(crate::run::check(directory).err().map(|problem| format!("jobs run unmonitored: {problem}")));
        notes.extend(crate::unseen::explanations(directory));
    }
    notes
}
