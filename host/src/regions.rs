//! Finds the regions of this user's live ranks among their descriptors, without the help of a daemon.

use std::fs::File;

use mpitask_protocol::wire::DaemonKey;

use crate::{files, process};

/// Each region, after the key of its daemon and the pid of its rank.
pub fn all() -> impl Iterator<Item = (DaemonKey, u32, File)> {
    process::own_pids().filter_map(|pid| {
        files::descriptors(pid).find_map(|(path, target)| {
            let name = target.strip_prefix("/memfd:")?.trim_end_matches(" (deleted)");
            let key = DaemonKey::from_name(name.split_once('.')?.0).filter(|key| key.region_name(pid) == name)?;
            Some((key, pid, File::open(path).ok()?))
        })
    })
}

/// As [`all`], for the daemons that have one of `keys`.
pub fn of_daemons(keys: &[DaemonKey]) -> impl Iterator<Item = (DaemonKey, u32, File)> {
    all().filter(|(key, ..)| keys.contains(key))
}
