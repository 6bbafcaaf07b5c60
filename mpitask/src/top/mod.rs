//! `mpitask top`: gives the live view its jobs, and saves for it.

mod feed;
mod source_files;
mod stacks;

use std::env;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mpitask_protocol::saved::Saved;
use mpitask_statedir::StateDirectory;
use mpitask_tui::Settings;

use self::feed::{Live, Recording};
use crate::cli::Top;
use crate::gather::Cluster;
use crate::picture::Picture;
use crate::{DONE, saved};

pub fn run(directory: StateDirectory, Top { stall, interval, ascii, origin, selectors }: Top) -> Result<u8> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let instead = "`mpitask why` and `mpitask -l` print the same as text";
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "top needs a terminal, as from `ssh -t` or `srun --pty`; {instead}"
    );
    ensure!(variable("TERM").as_deref() != Some("dumb"), "top cannot draw on a terminal with TERM=dumb; {instead}");
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable).unwrap_or_default();
    let settings = Settings {
        color: variable("NO_COLOR").is_none(),
        unicode: !ascii && locale.to_lowercase().replace('-', "").contains("utf8"),
        interval,
        stall,
        recording: origin.from.as_ref().map(|_| "saved file").or(origin.last.then_some("last crash")),
        wanted: origin.job.clone(),
        filter: selectors.join(" "),
    };
    let store = |saved: &Saved, path: &Path| store(saved, path).map_err(|error| format!("Not saved: {error:#}."));
    let mut cluster = Cluster::new(directory, origin.job.clone(), origin.via.clone())?;
    let signal = if settings.recording.is_some() {
        let (picture, symbols) = Picture::obtain(&origin, &mut cluster, Cluster::examine_until_settled)?;
        ensure!(picture.nodes.iter().any(|node| !node.snapshot.processes.is_empty()), "the file holds no job");
        mpitask_tui::run(settings, Recording(Some((picture, symbols))), &store)
    } else {
        // ssh may ask for a password, so this comes before the screen is taken.
        cluster.connect()?;
        mpitask_tui::run(settings, Live::new(cluster, origin.job, stall), &store)
    };
    Ok(signal.context("cannot use the terminal")?.map_or(DONE, |signal| 128 + signal as u8))
}

/// A name is typed blind here, so no file is replaced.
fn store(saved: &Saved, path: &Path) -> Result<()> {
    let in_home = path.strip_prefix("~").ok().zip(env::home_dir()).map(|(rest, home)| home.join(rest));
    let path = in_home.as_deref().unwrap_or(path);
    ensure!(path.symlink_metadata().is_err(), "{} exists; give another name", path.display());
    saved::store(saved, path)
}
