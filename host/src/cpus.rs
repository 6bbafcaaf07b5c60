//! The CPUs that a process may use.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use procfs::{ProcessCGroup, ProcessCGroups};

use crate::files;

pub type Cpus = Vec<RangeInclusive<u32>>;

/// The CPUs that `pid` is bound to.
pub fn affinity(pid: u32) -> Cpus {
    let Ok(allowed) = sched_getaffinity(Pid::from_raw(pid as i32)) else { return Vec::new() };
    let cpus: Vec<u32> = (0..CpuSet::count() as u32).filter(|cpu| allowed.is_set(*cpu as usize) == Ok(true)).collect();
    cpus.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// The CPUs that the cgroup of `pid` allows.
pub fn cpuset(pid: u32) -> Cpus {
    let groups = files::parse(format!("/proc/{pid}/cgroup"));
    let limit = groups.and_then(|groups| nearest_cpuset(Path::new("/sys/fs/cgroup"), &groups));
    let online = || fs::read_to_string("/sys/devices/system/cpu/online").ok();
    limit.or_else(online).and_then(|list| parse(&list)).unwrap_or_default()
}

/// In version 2 of cgroups, a group has a cpuset only where the controller is enabled.
fn nearest_cpuset(root: &Path, groups: &ProcessCGroups) -> Option<String> {
    let of_group = |ProcessCGroup { controllers, pathname, .. }: &ProcessCGroup| {
        let file = match &controllers[..] {
            [] => "cpuset.cpus.effective",
            _ if controllers.iter().any(|controller| controller == "cpuset") => "cpuset.effective_cpus",
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(controllers.join(",")).join(group).join(file)).ok();
        Path::new(pathname.strip_prefix('/')?).ancestors().find_map(read)
    };
    groups.0.iter().find_map(of_group)
}

fn parse(list: &str) -> Option<Cpus> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').map(range).collect()
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;

    use super::*;

    #[test]
    fn the_nearest_cpuset_counts_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        for (file, list) in [
            ("cpuset.cpus.effective", "0-63\n"),
            ("job_7/cpuset.cpus.effective", "4-7,36\n"),
            ("cpuset/slurm/job_8/cpuset.effective_cpus", "2\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), list).unwrap();
        }
        let cpus = |groups: &str| {
            let groups = ProcessCGroups::from_read(groups.as_bytes()).unwrap();
            parse(&nearest_cpuset(root.path(), &groups).unwrap()).unwrap()
        };
        assert_eq!(cpus("0::/job_7/step_0/task_1\n"), [4..=7, 36..=36]);
        assert_eq!(cpus("5:cpu,cpuacct:/\n4:cpuset:/slurm/job_8\n0::/\n"), [2..=2]);
    }
}
