//! The `mpitask` command: its arguments, and the wiring of each command.
#![forbid(unsafe_code)]

mod check;
mod children;
pub mod cli;
mod demo;
mod doctor;
mod ended;
mod keeper;
mod notes;
mod over_ssh;
mod own_failures;
mod profile;
mod progress;
mod remembered;
mod run;
mod save;
mod shell_settings;
mod shim_file;
mod small_job;
mod times;
mod top;
mod views;
mod watch;

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use clap::CommandFactory;
use mpitask_client::saved::SavedFile;
use mpitask_client::{Cluster, JobSource, KeptJobs};
use mpitask_statedir::{DaemonId, StateDirectory};
use nix::sys::signal::{SigSet, Signal};

use crate::cli::{Cli, Command, JobChoice};
use crate::views::View;

const DONE: u8 = 0;
const FAILED: u8 = 1;
const HUNG: u8 = 3;

/// Gives the exit status.
pub fn main() -> u8 {
    let cli = cli::parse(std::env::args_os());
    if let Some(Command::Run { command }) = cli.command {
        return run::execute(&command);
    }
    match execute(cli, io::stdout()) {
        Ok(status) => status,
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {
            DONE
        }
        Err(error) => {
            note(format_args!("{error:#}"));
            FAILED
        }
    }
}

/// Any command but `run`. Gives the exit status.
pub fn execute(cli: Cli, out: impl Write) -> Result<u8> {
    // A closed pipe or socket is then an error that can be handled.
    SigSet::from(Signal::SIGPIPE).thread_block()?;
    let mut out = BufWriter::new(progress::Output(out));
    let status = match cli.command {
        None => views::show(&mut *source(&cli.scope.choice)?, &cli.scope, View::Tasks(cli.layout), &mut out)?,
        Some(Command::Jobs { ended: true, scope }) => {
            ended::list(&KeptJobs::new(directory()?, scope.choice.job)?, scope.json, &mut out)?
        }
        Some(Command::Env { shell, lib }) => shell_settings::print(shell, lib.as_deref(), &mut out).map(|()| DONE)?,
        Some(Command::Keeper { job, key, errand }) => {
            keeper::run(directory()?, &DaemonId::here(job, key)?, errand, &mut out).map(|()| DONE)?
        }
        Some(Command::Jobs { scope, .. }) => views::show(&mut *source(&scope.choice)?, &scope, View::Jobs, &mut out)?,
        Some(Command::Nodes { long, scope }) => {
            views::show(&mut *source(&scope.choice)?, &scope, View::Nodes { long }, &mut out)?
        }
        Some(Command::Stack(options)) => views::stack::show(&mut *source(&options.scope.choice)?, &options, &mut out)?,
        Some(Command::Tracer) => {
            mpitask_tracer::run().context("the tracer starts by itself; see `mpitask stack`").map(|()| DONE)?
        }
        Some(Command::Msg { gps, long, scope }) => {
            let layout = cli::Layout { gps, long, ..cli::Layout::default() };
            views::show(&mut *source(&scope.choice)?, &scope, View::Messages(layout), &mut out)?
        }
        Some(Command::Why(options)) => views::why::show(&mut *source(&options.scope.choice)?, &options, &mut out)?,
        Some(Command::Traffic(options)) => {
            views::traffic::show(&mut *source(&options.scope.choice)?, &options, &mut out)?
        }
        Some(Command::Profile(options)) => profile::run(&options, &mut out)?,
        Some(Command::Top(options)) => top::run(options)?,
        Some(Command::Watch(options)) => watch::run(&directory()?, &options, None)?,
        Some(Command::Check(options)) => check::run(&directory()?, &options)?,
        Some(Command::Save { file, choice }) => save::run(&mut *source(&choice)?, &file)?,
        Some(Command::Gateway) => mpitask_client::serve_gateway(io::stdin().lock(), &mut out).map(|()| DONE)?,
        Some(Command::Surveyor { node }) => {
            mpitask_client::unmonitored::serve_survey(&directory()?, node, io::stdin().lock(), &mut out)
                .map(|()| DONE)?
        }
        Some(Command::Doctor(options)) => doctor::examine(directory()?, &options, &mut out)?,
        Some(Command::Demo) => demo::show(&mut out)?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mpitask", &mut script);
            out.write_all(&script).map(|()| DONE)?
        }
        // Nothing has opened a descriptor so far, as the daemon requires.
        Some(Command::Agentd { job, key }) => {
            mpitask_agentd::run(&directory()?, job, key, shim_file::NAME).map(|()| DONE)?
        }
        Some(Command::Run { .. }) => anyhow::bail!("`run` keeps the signal mask, so `main` handles it"),
    };
    match out.flush() {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(status),
    }
}

fn directory() -> Result<StateDirectory> {
    StateDirectory::from_environment().context("cannot find the state directory")
}

fn source(JobChoice { job, from, last, via }: &JobChoice) -> Result<Box<dyn JobSource>> {
    Ok(match from {
        Some(path) => Box::new(SavedFile { path: path.clone(), wanted: job.clone() }),
        None if *last => Box::new(ended::Last(KeptJobs::new(directory()?, job.clone())?)),
        None => {
            let cluster = Cluster::new(directory()?, job.clone(), via.clone())?;
            progress::show(cluster.progress());
            Box::new(cluster)
        }
    })
}

/// Writes to stderr, which may be closed.
fn note(text: impl std::fmt::Display) {
    progress::end();
    let _ = writeln!(io::stderr(), "mpitask: {text}");
}
