//! `mpitask top`: gives the live view its jobs, and saves for it.

mod feed;

use std::env;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mpitask_client::unmonitored::Depth;
use mpitask_client::{Cluster, Purpose, saved};
use mpitask_protocol::level::Level;
use mpitask_protocol::saved::Saved;
use mpitask_tui::Settings;

use self::feed::{Live, Recording, Unprepared};
use crate::cli::Top;
use crate::{DONE, directory, source};

pub fn run(Top { stall, interval, ascii, choice, selectors }: Top) -> Result<u8> {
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
        recording: choice.from.as_ref().map(|_| "saved file").or(choice.last.then_some("last crash")),
        wanted: choice.job.clone(),
        filter: selectors.join(" "),
    };
    let store = |saved: &Saved, path: &Path| store(saved, path).map_err(|error| format!("Not saved: {error:#}."));
    let signal = if settings.recording.is_some() {
        let (snapshot, symbols) = source(&choice)?.read(Purpose::Show(Level::Everything))?;
        ensure!(snapshot.nodes.iter().any(|node| !node.snapshot.processes.is_empty()), "the file holds no job");
        mpitask_tui::run(settings, Recording(Some((snapshot, symbols))), &store)
    } else {
        let mut cluster = Cluster::new(directory()?, choice.job.clone(), choice.via.clone())?;
        // ssh may ask for a password, so this comes before the screen is taken.
        if let Some(first) = cluster.unprepared(&[], Depth::Motion)?.filter(|first| !first.nodes.is_empty()) {
            let settings = Settings { interval: interval.max(Unprepared::PERIOD), ..settings };
            mpitask_tui::run(settings, Unprepared::new(cluster, first), &store)
        } else {
            cluster.connect()?;
            mpitask_tui::run(settings, Live::new(cluster, choice.job, stall), &store)
        }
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
