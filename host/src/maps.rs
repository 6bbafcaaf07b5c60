//! A process's address space, and the files behind it.
//!
//! `procfs` gives up on a process that has mapped any file whose path is not UTF-8.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mpitask_protocol::machine::Part;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedRange {
    pub addresses: Range<u64>,
    pub is_code: bool,
    pub is_writable: bool,
    /// Where the range begins in the file.
    pub offset: u64,
    pub file: FileId,
    /// The file's path, or a name such as `[vdso]`, or empty.
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: (u64, u64),
    inode: u64,
}

/// The ranges of `pid`, in order of address.
pub fn of(pid: u32) -> io::Result<Vec<MappedRange>> {
    Ok(fs::read(format!("/proc/{pid}/maps"))?.split(|byte| *byte == b'\n').filter_map(parse).collect())
}

fn parse(line: &[u8]) -> Option<MappedRange> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let ((start, end), permissions, offset) = (field()?.split_once('-')?, field()?, field()?);
    let ((major, minor), inode) = (field()?.split_once(':')?, field()?.parse().ok()?);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    Some(MappedRange {
        addresses: hex(start)?..hex(end)?,
        is_code: permissions.contains('x'),
        is_writable: permissions.contains('w'),
        offset: hex(offset)?,
        file: FileId { device: (hex(major)?, hex(minor)?), inode },
        path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
    })
}

impl MappedRange {
    pub fn file_name(&self) -> &str {
        self.path.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }

    pub fn library(&self) -> Option<Part> {
        Part::of_library(self.file_name()).filter(|_| self.is_code)
    }

    /// The very file that `pid` has mapped, also in a container. Of replaced files, only the executable can be had.
    pub fn open(&self, pid: u32) -> Option<File> {
        let process = Path::new("/proc").join(pid.to_string());
        let names = [process.join("root").join(self.path.strip_prefix("/").ok()?), process.join("exe")];
        let is_same_file = |name: &PathBuf| name.metadata().is_ok_and(|it| it.is_file() && it.ino() == self.file.inode);
        File::open(names.into_iter().find(is_same_file)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_have_spaces_and_need_not_be_text() {
        let mapping = parse(b"7f00-8f00 r-xp 00002000 fe:01 42     /my \xff libs/libmpi.so.40 (deleted)").unwrap();
        assert_eq!(mapping.path.as_os_str().as_bytes(), b"/my \xff libs/libmpi.so.40");
        assert_eq!((mapping.library(), mapping.offset, mapping.addresses), (Some(Part::Mpi), 0x2000, 0x7f00..0x8f00));
    }
}
