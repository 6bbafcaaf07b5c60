//! What `/proc` says about ranks.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use mpitask_protocol::snapshot::Liveness;
use mpitask_protocol::wire::DaemonKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub liveness: Liveness,
    /// Tells the process from a later one with the same pid.
    pub start_time: u64,
}

pub fn status(pid: u32) -> Option<Status> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    parse_status(&String::from_utf8_lossy(&buffer[..length]))
}

fn parse_status(stat: &str) -> Option<Status> {
    // The name before the fields may itself hold spaces and parentheses.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').take(20).collect();
    let (state, threads, start_time) = (*fields.first()?, *fields.get(17)?, fields.get(19)?.parse().ok()?);
    let liveness = match state {
        "T" | "t" => Liveness::Stopped,
        // A main thread that has called `pthread_exit` is a zombie while the others run.
        "Z" | "X" if matches!(threads, "0" | "1") => Liveness::Exited,
        _ => Liveness::Alive,
    };
    Some(Status { liveness, start_time })
}

/// The regions of this user's live ranks that belong to one of the daemons `keys`, with their pids.
pub fn regions(keys: &[DaemonKey]) -> impl Iterator<Item = (DaemonKey, u32, File)> {
    let user = nix::unistd::geteuid().as_raw();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |process| {
        let pid: u32 = process.file_name().to_str()?.parse().ok()?;
        process.metadata().ok().filter(|metadata| metadata.uid() == user)?;
        fs::read_dir(process.path().join("fd")).ok()?.flatten().find_map(|descriptor| {
            let target = fs::read_link(descriptor.path()).ok()?;
            let name = target.to_str()?.strip_prefix("/memfd:")?.trim_end_matches(" (deleted)");
            let key = keys.iter().find(|key| key.region_name(pid) == name)?;
            Some((*key, pid, File::open(descriptor.path()).ok()?))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_a_state() {
        let stat = "7 (a) R (b) T 1 7 7 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 4242 2 3";
        assert_eq!(parse_status(stat), Some(Status { liveness: Liveness::Stopped, start_time: 4242 }));
    }

    #[test]
    fn this_process_is_alive() {
        assert_eq!(status(std::process::id()).unwrap().liveness, Liveness::Alive);
    }
}
