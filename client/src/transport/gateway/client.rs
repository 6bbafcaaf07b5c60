//! Starts a gateway and talks to it.

use std::io::{self, ErrorKind, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use mpitask_protocol::wire::frames::{ANSWER_LIMIT, Frame, FrameStream};
use mpitask_protocol::wire::{DaemonKey, Query, SCHEMA};
use mpitask_statedir::StateDirectory;
use mpitask_statedir::listing::Listing;
use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::messages::{AnswerHeader, GREETING_START, GatewayRequest, Opening};
use crate::transport::ask::EncodedAnswer;
use crate::transport::remote::{Complaints, START_TIME, START_TIME_WITH_PASSWORD};
use crate::transport::reply::Failure;
use crate::transport::via::Via;

/// Longer than the gateway waits for any daemon, or for ranks to end.
const REPLY_TIME: Duration = Duration::from_secs(10);
const LEAVING_TIME: Duration = Duration::from_secs(1);
/// In bytes: what a shell may print before the greeting.
const MOST_CHATTER: u64 = 1 << 20;

pub struct Gateway {
    process: GatewayProcess,
    replies: FrameStream<BufReader<ChildStdout>>,
}

/// The ssh or srun at this end.
struct GatewayProcess {
    via: Via,
    child: Child,
    requests: ChildStdin,
    complaints: Complaints,
}

impl Gateway {
    pub async fn start(via: &Via, directory: &StateDirectory, may_prompt: bool) -> Result<Self> {
        let may_prompt = may_prompt && io::stdin().is_terminal();
        let (mut process, mut output) = GatewayProcess::spawn(via, may_prompt)?;
        let opening = Opening { directory: directory.path().as_os_str().as_encoded_bytes().to_vec(), schema: SCHEMA };
        let greet = async {
            process.send(&opening).await?;
            read_greeting(&mut output).await
        };
        let greeted = timeout(if may_prompt { START_TIME_WITH_PASSWORD } else { START_TIME }, greet).await;
        match greeted.map_err(io::Error::from).flatten() {
            Ok(SCHEMA) => Ok(Self { process, replies: FrameStream::new(output, ANSWER_LIMIT, Some(REPLY_TIME)) }),
            Ok(_) => {
                process.close().await;
                bail!(
                    "--via {via} failed: the mpitask at this path is another build there; use the mpitask that started the job, on both hosts, until the job has ended"
                )
            }
            Err(error) => Err(process.explain(error.into()).await),
        }
    }

    /// As `Direct::ask_all`. After an error, the gateway is of no more use.
    pub async fn ask_all(
        &mut self,
        listings: &[&Listing],
        query: Query,
        mut take: impl FnMut(usize, Result<EncodedAnswer, Failure>),
    ) -> Result<()> {
        self.process.send(&GatewayRequest::Ask(query, listings.iter().copied().cloned().collect())).await?;
        for _ in listings {
            let AnswerHeader { position, outcome } = serde_json::from_slice(&self.receive().await?)?;
            ensure!(position < listings.len(), "it answers what was not asked");
            let answer = match outcome {
                Ok(address) => Ok(EncodedAnswer { body: self.receive().await?, address, _room: None }),
                Err(failure) => Err(failure),
            };
            take(position, answer);
        }
        Ok(())
    }

    pub async fn end(&mut self, keys: Vec<DaemonKey>) -> Result<()> {
        self.process.send(&GatewayRequest::End(keys)).await?;
        self.receive().await.map(drop)
    }

    async fn receive(&mut self) -> Result<Bytes> {
        match self.replies.receive().await? {
            Frame::Body(body) => Ok(body),
            // The greeting has shown that the builds are the same.
            Frame::OtherBuild => bail!("its output is garbled"),
        }
    }

    /// Closes the gateway, and gives what ssh or srun said in place of `error`, if anything.
    pub async fn explain(self, error: anyhow::Error) -> anyhow::Error {
        self.process.explain(error).await
    }

    pub async fn close(self) {
        self.process.close().await;
    }
}

/// Gives the schema that the gateway's greeting names.
async fn read_greeting(output: impl AsyncBufRead + Unpin) -> io::Result<u64> {
    let mut lines = output.take(MOST_CHATTER).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        if let Some(Ok(schema)) = line.rsplit_once(GREETING_START).map(|(_, schema)| u64::from_str_radix(schema, 16)) {
            return Ok(schema);
        }
    }
    Err(ErrorKind::UnexpectedEof.into())
}

impl GatewayProcess {
    fn spawn(via: &Via, may_prompt: bool) -> Result<(Self, BufReader<ChildStdout>)> {
        let mut command = Command::from(via.command(may_prompt)?);
        let complaints = Complaints::of(command.as_std_mut())?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let program = command.as_std().get_program().display().to_string();
        let mut child = command.spawn().with_context(|| format!("--via {via} needs {program}"))?;
        let (requests, output) = child.stdin.take().zip(child.stdout.take()).context("there is no pipe")?;
        Ok((Self { via: via.clone(), child, requests, complaints }, BufReader::new(output)))
    }

    async fn send(&mut self, request: &impl Serialize) -> io::Result<()> {
        let line = [serde_json::to_vec(request)?, vec![b'\n']].concat();
        timeout(REPLY_TIME, self.requests.write_all(&line)).await?
    }

    async fn explain(self, error: anyhow::Error) -> anyhow::Error {
        let via = self.via.clone();
        let why = self.close().await.latest().unwrap_or_else(|| format!("it does not answer ({error})"));
        let needs = if matches!(via, Via::Ssh(_)) { "a login there" } else { "the job to be running" };
        anyhow!("--via {via} failed; it needs {needs}, and this mpitask at the same path: {why}")
    }

    /// Killing srun would leave its step behind for a while, so srun gets time to see the end of its input.
    async fn close(self) -> Complaints {
        let Self { mut child, requests, complaints, .. } = self;
        drop(requests);
        let _ = timeout(LEAVING_TIME, child.wait()).await;
        complaints
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::gateway::messages::greeting;

    #[tokio::test]
    async fn the_greeting_names_the_build_whatever_a_shell_has_printed_before() {
        let chatter = format!("Welcome to the mpitask gateway node\nno newline{}frames", greeting());
        let mut output = chatter.as_bytes();
        assert_eq!((read_greeting(&mut output).await.unwrap(), output), (SCHEMA, &b"frames"[..]));
        assert_eq!(read_greeting(&b"mpitask gateway 1\n"[..]).await.unwrap(), 1);
        assert!(read_greeting(&b"command not found\n"[..]).await.is_err());
    }
}
