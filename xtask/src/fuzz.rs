//! Runs libFuzzer on each target of `tests/fuzz/`. It needs a C++ compiler, and no nightly Rust.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, read, root, run, target};

const TARGETS: [&str; 4] = ["region", "wire", "saved", "selectors"];
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table";

/// `words` are the seconds for each target, and then the targets.
pub fn each(words: &[String]) -> Result<()> {
    let seconds: u32 =
        words.first().map_or(Ok(300), |word| word.parse()).context("give the seconds for each target")?;
    ensure!(
        words.iter().skip(1).all(|name| TARGETS.contains(&name.as_str())),
        "the targets are: {}",
        TARGETS.join(", ")
    );
    let host = read(Command::new("rustc").arg("--print=host-tuple"))?.trim().to_owned();
    let folder = target().join("fuzz");
    let mut build = cargo();
    build.args([
        "build",
        "--locked",
        "--profile=fuzz",
        "--package=mpitask-fuzz",
        "--features=libfuzzer-sys",
        "--target",
        &host,
    ]);
    run(build.env("RUSTFLAGS", COVERAGE).env("CARGO_TARGET_DIR", &folder))?;
    for name in TARGETS.into_iter().filter(|name| words.len() < 2 || words[1..].iter().any(|word| word == name)) {
        let (corpus, found) = (folder.join("corpus").join(name), root().join("tests/fuzz/found").join(name));
        fs::create_dir_all(&corpus).and_then(|()| fs::create_dir_all(&found))?;
        let mut fuzzer = Command::new(folder.join(&host).join("fuzz/fuzz"));
        fuzzer.args([&corpus, &found]).args(["-timeout=5", "-close_fd_mask=2", "-verbosity=0", "-print_final_stats=1"]);
        fuzzer.args([format!("-max_total_time={seconds}"), format!("-artifact_prefix={}/", found.display())]);
        run(fuzzer.env("FUZZ_TARGET", name).env("FUZZ_SEEDS", &corpus)).with_context(|| {
            format!("`cargo test -p mpitask-fuzz` replays the input that is now in {}", found.display())
        })?;
    }
    Ok(())
}
