//! Runs libFuzzer on each target of `tests/fuzz/`. That needs a C++ compiler, and no nightly Rust.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::workspace::{cargo, host_triple, root, target};

pub const TARGETS: [&str; 4] = ["region", "wire", "saved", "selectors"];
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table";

/// Runs each of `wanted`, or else every target, for so many `seconds`.
pub fn run(sh: &Shell, seconds: u32, wanted: &[String]) -> Result<()> {
    let (host, folder, seconds) = (host_triple(sh)?, target().join("fuzz"), seconds.to_string());
    let build = cargo(sh, "build --locked --profile=fuzz --package=mpitask-fuzz --features=libfuzzer-sys --target");
    build.arg(&host).env("RUSTFLAGS", COVERAGE).env("CARGO_TARGET_DIR", &folder).run()?;
    for name in TARGETS.into_iter().filter(|name| wanted.is_empty() || wanted.iter().any(|word| word == name)) {
        let corpus = sh.create_dir(folder.join("corpus").join(name))?;
        let found = sh.create_dir(root().join("tests/fuzz/found").join(name))?;
        cmd!(sh, "{folder}/{host}/fuzz/fuzz {corpus} {found} -max_total_time={seconds} -artifact_prefix={found}/")
            .args(["-timeout=5", "-close_fd_mask=2", "-verbosity=0", "-print_final_stats=1"])
            .env("FUZZ_TARGET", name)
            .env("FUZZ_SEEDS", &corpus)
            .run()
            .with_context(|| format!("`cargo test -p mpitask-fuzz` replays the input now in {}", found.display()))?;
    }
    Ok(())
}
