//! The gateway's own end.

use std::ffi::OsStr;
use std::io::{BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mpitask_host::regions;
use mpitask_protocol::wire::frames::frame;
use mpitask_protocol::wire::{DaemonKey, SCHEMA};
use mpitask_statedir::{HostId, StateDirectory};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::task::LocalSet;

use super::messages::{AnswerHeader, GatewayRequest, Opening, greeting};
use crate::transport::ask::EncodedAnswer;
use crate::transport::direct::Direct;
use crate::transport::reply::Failure;

/// The time for ranks to act on SIGTERM.
const RANKS_TIME: Duration = Duration::from_secs(3);

pub fn serve_gateway(input: impl BufRead, out: &mut impl Write) -> Result<()> {
    let mut lines = input.lines();
    let usage = "the gateway starts by itself; see --via";
    let opening: Opening = serde_json::from_str(&lines.next().context(usage)??).context(usage)?;
    if opening.schema != SCHEMA {
        out.write_all(greeting().as_bytes()).and_then(|()| out.flush())?;
        bail!("the mpitask on this host is another build than the one that started it");
    }
    let directory = StateDirectory::at(Path::new(OsStr::from_bytes(&opening.directory)))?;
    ensure!(directory.path().is_dir(), "this host does not have {}", directory.path().display());
    directory.daemons_of_local_ranks().iter().for_each(|daemon| _ = directory.announce(daemon));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let direct = Direct::new(directory, HostId::here()?);
    out.write_all(greeting().as_bytes())?;
    out.flush()?;

    for line in lines {
        match serde_json::from_str(&line?)? {
            GatewayRequest::Ask(query, listings) => {
                let mut written = Ok(());
                let pass_on = |position, answer| {
                    written = std::mem::replace(&mut written, Ok(())).and_then(|()| deliver(position, answer, out))
                };
                let listings: Vec<_> = listings.iter().collect();
                LocalSet::new().block_on(&runtime, direct.ask_all(&listings, query, pass_on));
                written?;
            }
            GatewayRequest::End(keys) => {
                end_ranks(&keys);
                out.write_all(&frame(&[])?)?;
                out.flush()?;
            }
        }
    }
    Ok(())
}

fn deliver(position: usize, answer: Result<EncodedAnswer, Failure>, out: &mut impl Write) -> Result<()> {
    let outcome = answer.as_ref().map(|answer| answer.address).map_err(Failure::clone);
    out.write_all(&frame(&serde_json::to_vec(&AnswerHeader { position, outcome })?)?)?;
    if let Ok(answer) = answer {
        out.write_all(&frame(&answer.body)?)?;
    }
    Ok(out.flush()?)
}

/// Ends the ranks that the daemons `keys` have on this host.
fn end_ranks(keys: &[DaemonKey]) {
    let ranks = || regions::of_daemons(keys).map(|(_, pid, _)| Pid::from_raw(pid as i32));
    ranks().for_each(|pid| _ = [Signal::SIGTERM, Signal::SIGCONT].map(|signal| kill(pid, signal)));
    let deadline = Instant::now() + RANKS_TIME;
    while ranks().next().is_some() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    ranks().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
}
