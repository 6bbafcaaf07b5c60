//! Reads the kernel's files, and hands them to the parsers of `procfs`.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use procfs::FromRead;

/// Longer than any `stat`, `io` or `schedstat`.
const SHORT_FILE: usize = 1280;

/// Bytes that are not UTF-8 are replaced first. `procfs` would give up on the whole file, and a process's name may
/// have such bytes, if only because the kernel has cut the name within a character.
pub fn parse<T: FromRead>(path: impl AsRef<Path>) -> Option<T> {
    T::from_read(String::from_utf8_lossy(&fs::read(path).ok()?).as_bytes()).ok()
}

/// For the files that the daemon reads at each sample: one `open` and one `read`, and no look for the file's end.
pub fn parse_short<T: FromRead>(path: impl AsRef<Path>) -> Option<T> {
    let mut buffer = [0; SHORT_FILE];
    let length = File::open(path).ok()?.read(&mut buffer).ok()?;
    T::from_read(&buffer[..length]).ok()
}

/// The names in `folder` that are text. A folder that cannot be read is empty.
pub fn names<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = String> + use<P> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

/// The names in `folder` that are numbers, such as those of processes and threads.
pub fn numbers<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = u32> + use<P> {
    names(folder).filter_map(|name| name.parse().ok())
}

/// Each descriptor of `pid`: a path that opens it, and the name of what it is open on, if that name is text.
///
/// `procfs` takes four system calls for a descriptor, and a rank may have a socket to every other rank.
pub fn descriptors(pid: u32) -> impl Iterator<Item = (PathBuf, String)> {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().filter_map(|descriptor| {
        let path = descriptor.path();
        let target = fs::read_link(&path).ok()?.into_os_string().into_string().ok()?;
        Some((path, target))
    })
}
