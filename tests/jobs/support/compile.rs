//! Compiles each program once, for all the processes of a run and for later runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::{hash, repository};

/// The text of `source`, and of the headers that it includes in quotes from one of `folders`.
fn texts(source: &Path, folders: &[&Path], found: &mut Vec<Vec<u8>>) {
    let text = fs::read(source).unwrap_or_else(|error| panic!("cannot read {}: {error}", source.display()));
    if found.contains(&text) {
        return;
    }
    found.push(text.clone());
    for line in String::from_utf8_lossy(&text).lines() {
        let Some((name, _)) = line.strip_prefix("#include \"").and_then(|rest| rest.split_once('"')) else { continue };
        let mut candidates = source.parent().iter().chain(folders).map(|it| it.join(name)).collect::<Vec<_>>();
        candidates.retain(|path| path.exists());
        candidates.iter().take(1).for_each(|header| texts(header, folders, found));
    }
}

/// What `compiler SOURCE -o NAME FLAGS` makes. Its folder is named after all that went into it.
pub fn cached(compiler: &Path, source: &Path, name: &str, flags: &[&str]) -> PathBuf {
    let folders: Vec<&Path> = flags.iter().filter_map(|flag| flag.strip_prefix("-I")).map(Path::new).collect();
    let mut inputs = Vec::new();
    texts(source, &folders, &mut inputs);
    let installed: Option<SystemTime> = fs::metadata(compiler).and_then(|it| it.modified()).ok();
    let key = hash((compiler, installed, source, flags, inputs));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs/{key:016x}"));
    fs::create_dir_all(&folder).unwrap();

    // Only a test that wants this very program waits here.
    let lock = File::open(&folder).unwrap();
    lock.lock().unwrap();
    let (program, unfinished) = (folder.join(name), folder.join("unfinished"));
    if !program.exists() {
        let mut command = Command::new(compiler);
        let compiled =
            command.current_dir(&folder).arg(source).arg("-o").arg(&unfinished).args(flags).output().unwrap();
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
        fs::rename(unfinished, &program).unwrap();
    }
    program
}

pub fn package_flags(package: &str) -> String {
    String::from_utf8(Command::new("pkg-config").args(["--cflags", "--libs", package]).output().unwrap().stdout)
        .unwrap()
}

/// The library of `tests/programs/naps.c`. Its name makes its frames count as the runtime's, and not as the program's.
pub fn nap_library() -> PathBuf {
    cached(
        Path::new("cc"),
        &repository("tests/programs/naps.c"),
        "libpthread_naps.so",
        &["-O2", "-shared", "-fPIC", "-ldl"],
    )
}
