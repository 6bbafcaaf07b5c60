//! What `cargo xtask dist` has put in `dist/`, installed outside the checkout.

mod aarch64;
mod x86_64;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Reply, Site, eventually, line_of, repository};

const TRIVIAL: &str = "lam/programs/trivial.c";

fn package(ending: &str) -> PathBuf {
    let mut files = fs::read_dir(repository("dist")).into_iter().flatten().flatten().map(|file| file.path());
    files.find(|path| path.to_string_lossy().ends_with(ending)).expect("`cargo xtask dist` builds the packages")
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let reply = Reply::from(command.output().unwrap());
    assert_eq!(reply.status, Some(0), "{reply:#?}");
    reply.stdout
}

/// The folder that the tarball has become.
fn unpack(site: &Site, architecture: &str) -> PathBuf {
    output(site.command("tar").arg("-xf").arg(package(&format!("{architecture}-linux.tar.gz"))));
    site.scratch.path().join(format!("mpitask-{}-{architecture}-linux", env!("CARGO_PKG_VERSION")))
}

/// `mpitask` is the command's first words.
#[track_caller]
fn assert_shows_the_hang(site: &Site, mpitask: &[&OsStr]) {
    let why = || Reply::from(site.command(mpitask[0]).args(&mpitask[1..]).arg("why").output().unwrap());
    let report = eventually(why, |reply| reply.status == Some(3)).stdout;
    let line = format!("trivial.c:{}", line_of(TRIVIAL, "MPI_Ssend"));
    assert!(report.contains("rank 0 sends tag 123, rank 1 waits for tag 456") && report.contains(&line), "{report}");
}
