//! The gateway's own end.

use std::ffi::OsStr;
use std::io::{BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mpitask_host::regions;
use mpitask_protocol::wire::{DaemonKey, Encoding, SCHEMA};
use mpitask_statedir::{HostId, StateDirectory};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::task::LocalSet;

use super::{Delivery, Envelope, GREETING, Opening, Request};
use crate::gather::ask::{Failure, Question, Reply};
use crate::gather::direct::Direct;

/// For ranks to act on SIGTERM.
const RANKS_TIME: Duration = Duration::from_secs(3);

pub fn serve(input: impl BufRead, out: &mut impl Write) -> Result<()> {
    let mut lines = input.lines();
    let usage = "the gateway starts by itself; see --via";
    let opening: Opening = serde_json::from_str(&lines.next().context(usage)??).context(usage)?;
    let directory = StateDirectory::at(Path::new(OsStr::from_bytes(&opening.directory)))?;
    ensure!(directory.path().is_dir(), "this host does not have {}", directory.path().display());
    let encoding = if opening.schema == SCHEMA { Encoding::Binary } else { Encoding::Json };
    directory.daemons_of_local_ranks().iter().for_each(|entry| _ = directory.announce(entry));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let direct = Direct::new(directory, HostId::here()?);
    out.write_all(GREETING)?;
    out.flush()?;

    for line in lines {
        match serde_json::from_str(&line?)? {
            Request::Ask(query, listings) => {
                let mut written = Ok(());
                let pass_on = |position, answer| {
                    written = std::mem::replace(&mut written, Ok(())).and_then(|()| deliver(position, answer, out))
                };
                let listings: Vec<_> = listings.iter().collect();
                LocalSet::new().block_on(&runtime, direct.ask_all(&listings, Question { query, encoding }, pass_on));
                written?;
            }
            Request::End(keys) => {
                end_ranks(&keys);
                out.write_all(&Encoding::Json.frame_of(&[])?)?;
                out.flush()?;
            }
        }
    }
    Ok(())
}

fn deliver(position: usize, answer: Result<Reply, Failure>, out: &mut impl Write) -> Result<()> {
    let delivery = |reply: &Reply| Delivery { is_json: reply.encoding == Encoding::Json, address: reply.address };
    out.write_all(
        &Encoding::Json
            .frame(&Envelope { position, outcome: answer.as_ref().map(delivery).map_err(Failure::clone) })?,
    )?;
    if let Ok(reply) = answer {
        out.write_all(&reply.encoding.frame_of(&reply.body)?)?;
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
