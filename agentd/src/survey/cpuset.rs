//! The CPUs that a process's cgroup allows it.

use std::fs;
use std::path::Path;

use super::Cpus;

pub fn of(pid: u32) -> Cpus {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let online = || fs::read_to_string("/sys/devices/system/cpu/online").ok();
    limit(Path::new("/sys/fs/cgroup"), &groups).or_else(online).and_then(|list| parse(&list)).unwrap_or_default()
}

/// That of the nearest cgroup that has one. In version 2, only those where the controller is enabled do.
fn limit(root: &Path, groups: &str) -> Option<String> {
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controllers {
            "" => "cpuset.cpus.effective",
            _ if controllers.split(',').any(|controller| controller == "cpuset") => "cpuset.effective_cpus",
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().find_map(read)
    };
    groups.lines().find_map(of_line)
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
        let cpus = |groups| parse(&limit(root.path(), groups).unwrap()).unwrap();
        assert_eq!(cpus("0::/job_7/step_0/task_1\n"), [4..=7, 36..=36]);
        assert_eq!(cpus("5:cpu,cpuacct:/\n4:cpuset:/slurm/job_8\n0::/\n"), [2..=2]);
    }
}
