//! Runs the tracer on processes of this host.
//!
//! The tracer is a process of its own, so that its memory is given back, a file system that hangs holds up nothing else,
//! and killing the tracer frees whatever it has paused. Its own process group keeps Ctrl-Z from stopping it meanwhile.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;

use mpitask_protocol::environment::{LOG, TRACER_SUBCOMMAND};
use mpitask_protocol::snapshot::{Activity, Books, Identity, Thread};
use mpitask_protocol::stack::{Refusal, Target, Trace, Traced};
use mpitask_protocol::wire::TRACING_TIME;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use crate::log_file;

/// Spares the library's own threads, unless they have called MPI.
pub fn target(pid: u32, identity: &Identity, books: &Books) -> Target {
    let mut spared = identity.library_threads.to_vec();
    spared.retain(|tid| books.threads.iter().all(|thread| thread.tid != *tid));
    let is_settled = |thread: &&Thread| matches!(*thread.activity, Activity::Inside(_)) && thread.seconds > 0.0;
    Target {
        pid,
        spared,
        dying: None,
        wants_calls: false,
        in_mpi: books.threads.iter().filter(is_settled).map(|thread| thread.tid).collect(),
    }
}

/// For each of `targets` in order: its stacks, or why there are none.
pub async fn trace(targets: &[Target]) -> Vec<Traced> {
    let mut traces = BTreeMap::new();
    let failure = match timeout(TRACING_TIME, run(targets, &mut traces)).await {
        Err(_) => Refusal::OutOfTime,
        Ok(Err(error)) => Refusal::Failed(format!("the tracer cannot be run: {error}")),
        Ok(Ok(())) => Refusal::Failed("the tracer ended early".to_owned()),
    };
    let refused = |pid| Traced { pid, trace: Trace::Refused(failure.clone()), modules: Vec::new(), recovered: None };
    targets.iter().map(|target| traces.remove(&target.pid).unwrap_or_else(|| refused(target.pid))).collect()
}

async fn run(targets: &[Target], traces: &mut BTreeMap<u32, Traced>) -> io::Result<()> {
    if targets.is_empty() {
        return Ok(());
    }
    // This name holds even after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("mpitask").arg(TRACER_SUBCOMMAND).process_group(0).kill_on_drop(true);
    // A daemon has left the directory that a relative path was meant for.
    command.envs(log_file::path().map(|path| (LOG, path)));
    let mut tracer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut input, output) = tracer.stdin.take().zip(tracer.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(&serde_json::to_vec(targets)?).await?;
    drop(input);
    let mut lines = BufReader::new(output).lines();
    while let Some(line) = lines.next_line().await? {
        let traced: Traced = serde_json::from_str(&line)?;
        traces.insert(traced.pid, traced);
    }
    let status = tracer.wait().await?;
    if !status.success() {
        log::warn!("the tracer has failed, with {status}");
    }
    Ok(())
}
