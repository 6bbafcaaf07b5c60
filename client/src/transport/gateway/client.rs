//! Starts a gateway and talks to it.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use mpitask_analysis::text::printable;
use mpitask_protocol::wire::{DaemonKey, Encoding, Query, SCHEMA};
use mpitask_report::text::join;
use mpitask_statedir::StateDirectory;
use mpitask_statedir::listing::Listing;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::{Envelope, GREETING, Opening, Request};
use crate::gather::ask::{Failure, Reply, read_frame};
use crate::gather::via::Via;

const START_TIME: Duration = Duration::from_secs(20);
const START_TIME_WITH_PASSWORD: Duration = Duration::from_secs(120);
/// Longer than the gateway waits for any daemon, or for ranks to end.
const REPLY_TIME: Duration = Duration::from_secs(10);
const LEAVING_TIME: Duration = Duration::from_secs(1);
/// In bytes: what a shell may print before the greeting, and what is quoted of its errors.
const MOST_CHATTER: u64 = 1 << 20;
const MOST_QUOTED: u64 = 400;

pub struct Gateway {
    via: Via,
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    errors: File,
}

impl Gateway {
    pub async fn start(via: &Via, directory: &StateDirectory, may_prompt: bool) -> Result<Self> {
        let may_prompt = may_prompt && io::stdin().is_terminal();
        let (mut command, errors) =
            (Command::from(via.command(may_prompt)?), File::from(memfd_create("errors", MemfdFlags::CLOEXEC)?));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?).kill_on_drop(true);
        let program = command.as_std().get_program().display().to_string();
        let mut child = command.spawn().with_context(|| format!("--via {via} needs {program}"))?;
        let (requests, replies) =
            child.stdin.take().zip(child.stdout.take().map(BufReader::new)).context("there is no pipe")?;
        let mut gateway = Self { via: via.clone(), child, requests, replies, errors };
        let opening = Opening { directory: directory.path().as_os_str().as_encoded_bytes().to_vec(), schema: SCHEMA };
        let greeted =
            timeout(if may_prompt { START_TIME_WITH_PASSWORD } else { START_TIME }, gateway.greet(&opening)).await;
        match greeted.map_err(io::Error::from).flatten() {
            Ok(()) => Ok(gateway),
            Err(error) => Err(gateway.explain(error.into()).await),
        }
    }

    async fn greet(&mut self, opening: &Opening) -> io::Result<()> {
        self.send(opening).await?;
        let (mut chatter, mut start) = (Vec::new(), (&mut self.replies).take(MOST_CHATTER));
        while !chatter.ends_with(GREETING) {
            if start.read_until(b'\n', &mut chatter).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    async fn send(&mut self, request: &impl Serialize) -> io::Result<()> {
        let line = [serde_json::to_vec(request)?, vec![b'\n']].concat();
        timeout(REPLY_TIME, self.requests.write_all(&line)).await?
    }

    /// As `Direct::ask_all`. After an error, the gateway is of no more use.
    pub async fn ask_all(
        &mut self,
        listings: &[&Listing],
        query: Query,
        mut take: impl FnMut(usize, Result<Reply, Failure>),
    ) -> Result<()> {
        self.send(&Request::Ask(query, listings.iter().copied().cloned().collect())).await?;
        for _ in listings {
            let Envelope { position, outcome } =
                Encoding::Json.decode(&read_frame(&mut self.replies, REPLY_TIME).await?)?;
            ensure!(position < listings.len(), "it answers what was not asked");
            let answer = match outcome {
                Ok(delivery) => {
                    let encoding = if delivery.is_json { Encoding::Json } else { Encoding::Binary };
                    Ok(Reply {
                        encoding,
                        body: read_frame(&mut self.replies, REPLY_TIME).await?,
                        address: delivery.address,
                    })
                }
                Err(failure) => Err(failure),
            };
            take(position, answer);
        }
        Ok(())
    }

    pub async fn end(&mut self, keys: Vec<DaemonKey>) -> Result<()> {
        self.send(&Request::End(keys)).await?;
        Ok(read_frame(&mut self.replies, REPLY_TIME).await.map(drop)?)
    }

    /// Closes it, and gives what ssh or srun said in place of `error`, if anything.
    pub async fn explain(self, error: anyhow::Error) -> anyhow::Error {
        let (via, errors) = (self.via.clone(), self.errors.try_clone());
        self.close().await;
        let read = |file: File| {
            let length = file.metadata()?.len();
            let mut end = vec![0; length.min(MOST_QUOTED) as usize];
            file.read_exact_at(&mut end, length.saturating_sub(MOST_QUOTED)).map(|()| end)
        };
        let said = String::from_utf8_lossy(&errors.and_then(read).unwrap_or_default()).into_owned();
        let said = join(said.lines().map(str::trim).filter(|line| !line.is_empty()).map(printable), "; ");
        let why = if said.is_empty() { format!("it does not answer ({error})") } else { said };
        let needs = if matches!(via, Via::Ssh(_)) { "a login there" } else { "the job to be running" };
        anyhow!("--via {via} failed; it needs {needs}, and this mpitask at the same path: {why}")
    }

    /// Killing srun would leave its step behind for a while, so it gets time to see the end of its input.
    pub async fn close(self) {
        let Self { mut child, requests, .. } = self;
        drop(requests);
        let _ = timeout(LEAVING_TIME, child.wait()).await;
    }
}
