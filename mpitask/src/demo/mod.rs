//! `mpitask demo`: a small job that really hangs, in a state directory of its own.

use std::io::Write;

use anyhow::{Result, bail};
use mpitask_client::Cluster;
use mpitask_protocol::environment;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Activity;
use mpitask_statedir::StateDirectory;

use crate::DONE;
use crate::cli::Command;
use crate::small_job::{self, LAUNCH_TIME, Mpi, RunningJob, wait_until};
use crate::views::{self, View};

/// The call that each rank ends up in.
const HUNG_IN: [&str; 3] = ["MPI_Barrier", "MPI_Ssend", "MPI_Recv"];

const TOUR: [(&str, &str); 5] = [
    ("mpitask", "One line for each rank: the call that it waits in."),
    ("mpitask -l", "-l adds where each process is, and the source line of its call."),
    ("mpitask -c r2", "-c describes the communicator; r2 selects rank 2."),
    ("mpitask -d r2", "-d describes the datatype."),
    ("mpitask why", "why names the cause."),
];

pub fn show(out: &mut impl Write) -> Result<u8> {
    small_job::defer_interrupts()?;
    let mpi = Mpi::find(None)?;
    let scratch = tempfile::Builder::new().prefix("mpitask-demo-").tempdir()?;
    let directory = StateDirectory::at(&scratch.path().join("state"))?;
    crate::shim_file::check(&directory).map_err(|_| {
        anyhow::anyhow!("cannot run programs in {}; set TMPDIR to another directory", scratch.path().display())
    })?;

    writeln!(out, "$ {} -g ring.c -o ring", mpi.compiler)?;
    out.flush()?;
    mpi.compile(scratch.path(), "ring", include_str!("ring.c"))?;
    writeln!(out, "$ {} -n {} mpitask run ./ring &", mpi.launcher, HUNG_IN.len())?;
    out.flush()?;
    let mut command = mpi.launch(HUNG_IN.len());
    command.arg(std::env::current_exe()?).args(["run", "./ring"]);
    command.current_dir(scratch.path()).env(environment::DIR, directory.path()).env(environment::LISTEN, "off");
    let mut cluster = Cluster::new(directory, None, None)?;
    let toured = tour(RunningJob::start(&mut command, scratch.path())?, &mut cluster, out);
    // The daemon writes in the directory until it has gone.
    wait_until(LAUNCH_TIME, || Ok(cluster.gather(Level::Calls, &|_| true)?.nodes.is_empty()))?;
    toured?;
    writeln!(out, "\nThe job has been ended. Start your own with: {} -n 4 mpitask run ./your-program", mpi.launcher)?;
    Ok(DONE)
}

fn tour(mut job: RunningJob, cluster: &mut Cluster, out: &mut impl Write) -> Result<()> {
    if !wait_until(LAUNCH_TIME, || Ok(job.has_ended()? || is_hung(cluster)?))? || job.has_ended()? {
        bail!("the job did not reach its hang; its launcher said:\n{}", job.output());
    }
    for (command, remark) in TOUR {
        let cli = crate::cli::parse(command.split(' ').map(Into::into));
        writeln!(out, "\n# {remark}\n$ {command}")?;
        match cli.command {
            Some(Command::Why(options)) => views::why::show(cluster, &options, out)?,
            _ => views::show(cluster, &cli.scope, View::Tasks(cli.layout), out)?,
        };
    }
    Ok(())
}

fn is_hung(cluster: &mut Cluster) -> Result<bool> {
    let nodes = cluster.gather(Level::Calls, &|_| true)?.nodes;
    let threads = nodes.iter().flat_map(|node| &node.snapshot.processes).flat_map(|process| &process.books.threads);
    let settled = threads.filter(|thread| thread.seconds >= 0.3).filter_map(|thread| match &*thread.activity {
        Activity::Inside(call) => Some(call.function.name()),
        _ => None,
    });
    Ok(settled.eq(HUNG_IN))
}
