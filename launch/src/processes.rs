//! What `/proc` says of a launcher's processes.

use std::fs;

use mpitask_protocol::fingerprint;

/// A field of the file `stat`, as proc(5) numbers them.
fn field(pid: u32, number: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before the fields may itself hold spaces and parentheses.
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse().ok()
}

/// A hash that differs for a later process with the same pid.
pub fn identity(pid: u32) -> u64 {
    fingerprint((nix::unistd::gethostname().ok(), pid, field(pid, 22)))
}

/// `pid`, its parent, and so on.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| field(*pid, 4)?.try_into().ok())
}

/// The children of `pid`, in the order in which they were started.
pub fn children(pid: u32) -> Option<Vec<u32>> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    Some(children.split_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}

/// The word after `name` in the command line.
pub fn option(pid: u32, name: &str) -> Option<Vec<u8>> {
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    command.split(|byte| *byte == 0).skip_while(|word| *word != name.as_bytes()).nth(1).map(<[u8]>::to_vec)
}
