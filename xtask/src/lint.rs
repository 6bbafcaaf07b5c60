//! The checks of style and formatting.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;
use crate::workspace::cargo;

pub fn run(sh: &Shell, with_clippy: bool) -> Result<()> {
    install::require_packages(sh, &["shellcheck", "mandoc"])?;
    cargo(sh, "fmt --all --check").run()?;
    if with_clippy {
        cargo(sh, "clippy --locked --workspace --all-targets -- --deny=warnings").run()?;
    }
    cmd!(sh, "shellcheck .ci/run .ci/rustc-then-clippy tests/cluster/testbed tests/jobs/isolate").run()?;
    let ruff = install::wheels(sh, "ruff", &["ruff==0.17.8"])?.join("ruff");
    cmd!(sh, "{ruff} check --quiet --no-cache tests").run()?;
    cmd!(sh, "{ruff} format --check --quiet --no-cache tests").run()?;
    let pages = sh.read_dir("man")?.into_iter().filter(|path| path.is_file());
    Ok(cmd!(sh, "mandoc -T lint -W error {pages...}").quiet().run()?)
}
