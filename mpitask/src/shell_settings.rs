//! `mpitask env`: the settings that monitor every job of a shell, or of all who load a module.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use mpitask_protocol::environment::{self, AGENT, ANY_LINK_ORDER};
use mpitask_statedir::StateDirectory;

use crate::{run, shim_file};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Syntax {
    #[value(alias = "bash", alias = "zsh", alias = "ksh", alias = "dash")]
    Sh,
    #[value(alias = "tcsh")]
    Csh,
    Fish,
    /// A modulefile for Environment Modules or Lmod
    Tcl,
    /// A modulefile for Lmod
    Lua,
    /// The output of a Slurm TaskProlog
    Prolog,
}

/// That of the user's login shell.
fn usual_syntax() -> Syntax {
    let name = |shell: &Path| Syntax::from_str(shell.file_name()?.to_str()?, false).ok();
    env::var_os("SHELL").and_then(|shell| name(shell.as_ref())).unwrap_or(Syntax::Sh)
}

/// `site` is a folder that all users can read, in which the shim is put if it is not there.
pub fn print(syntax: Option<Syntax>, site: Option<&Path>, out: &mut impl Write) -> Result<()> {
    let shim = site.map(shim_file::install_for_all).transpose()?.or_else(shim_file::beside_binary);
    let lines = match syntax.unwrap_or_else(usual_syntax) {
        syntax @ (Syntax::Tcl | Syntax::Lua) => modulefile(syntax, shim.as_deref())?,
        syntax => assignments(syntax, shim.as_deref())?,
    };
    Ok(out.write_all(lines.as_bytes())?)
}

fn assignments(syntax: Syntax, shim: Option<&Path>) -> Result<String> {
    let before: BTreeMap<OsString, OsString> = env::vars_os().collect();
    let mut after = before.clone();
    let shim = shim.map_or_else(shim_file::install_for_user, |shim| Ok(shim.to_owned()))?;
    StateDirectory::from_environment().iter().for_each(|directory| directory.mark_shim_as_used(shim_file::NAME));
    run::preload(&mut after, &shim, "mpirun".as_ref())?;
    let is_wanted = |name: &OsString| ["LD_PRELOAD", "ASAN_OPTIONS", AGENT].iter().any(|it| name == it);
    let changed = after.iter().filter(|(name, value)| is_wanted(name) || before.get(*name) != Some(value));
    let line = |(name, value): (&OsString, &OsString)| {
        let name = name.display();
        let value = value.to_str().filter(|value| !value.contains(char::is_control));
        let value = value.with_context(|| format!("{name} would not be plain text, so it cannot be printed"))?;
        // These shells have no escapes between single quotes, except as below.
        let quoted = value.replace('\'', r"'\''");
        Ok(match syntax {
            Syntax::Csh => format!("setenv {name} '{}';\n", quoted.replace('!', r"\!")),
            Syntax::Fish => format!("set -gx {name} '{}';\n", value.replace('\\', r"\\").replace('\'', r"\'")),
            Syntax::Prolog => format!("export {name}={value}\n"),
            _ => format!("export {name}='{quoted}';\n"),
        })
    };
    changed.map(line).collect()
}

/// A modulefile is read by others and later, so it adds to the variables as they are then.
fn modulefile(syntax: Syntax, shim: Option<&Path>) -> Result<String> {
    let shim = shim
        .ok_or_else(|| anyhow!("a modulefile needs a library that all users can read; name its folder with --lib"))?;
    let binary = env::current_exe()?;
    let [shim, binary] = [shim, &binary].map(|path| path.display().to_string());
    let is_plain = |path: &String| path.chars().all(|it| it.is_alphanumeric() || "/._-+@,=".contains(it));
    ensure!(
        is_plain(&shim) && is_plain(&binary),
        "a modulefile cannot hold {shim} or {binary}; install to a plainer path"
    );
    let about = format!("Monitors every MPI job with mpitask; {}=1 opts out", environment::DISABLE);
    Ok(match syntax {
        Syntax::Lua => format!(
            "whatis(\"{about}\")\nprepend_path(\"LD_PRELOAD\", \"{shim}\")\nappend_path(\"ASAN_OPTIONS\", \"{ANY_LINK_ORDER}\")\nsetenv(\"{AGENT}\", \"{binary}\")\n"
        ),
        _ => format!(
            "#%Module1.0\nmodule-whatis \"{about}\"\nprepend-path LD_PRELOAD {shim}\nappend-path ASAN_OPTIONS {ANY_LINK_ORDER}\nsetenv {AGENT} {binary}\n"
        ),
    })
}
