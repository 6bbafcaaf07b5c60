//! Takes the stacks of processes on this host. The tracer runs as a process of its own: see `mpitask_host::tracer`.
//!
//! A thread is paused only while its registers and the top of its stack are copied. Files are read, and the copy is
//! unwound, after the thread has resumed.

mod address_space;
mod arguments;
mod image;
mod pause;
mod python;
mod refusal;
mod safe_stop;
mod signal_frame;
mod stack_copy;
mod unwind;

use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_host::log_file::{self, LogFile};
use mpitask_host::threads;
use mpitask_protocol::stack::{Refusal, Target, Trace, Traced};
use mpitask_protocol::wire::TRACING_TIME;

use crate::address_space::AddressSpace;
use crate::image::Images;

/// Most of the time goes to watching a thread, or waiting for it to get a CPU, on which it then stops.
const WORKERS: usize = 16;
/// The most threads of one process whose stacks are taken.
const MOST_THREADS: usize = 256;

/// Reads [`Target`]s from standard input, and writes a line for each as it is done.
pub fn run() -> io::Result<()> {
    let _log = log_file::path().and_then(|path| LogFile::start(path, "tracer"));
    trace_targets().inspect_err(|error| log::error!("cannot take stacks: {error}"))
}

fn trace_targets() -> io::Result<()> {
    let targets: Vec<Target> = serde_json::from_reader(io::stdin().lock())?;
    // Whoever started us may not live to end us.
    nix::unistd::alarm::set(TRACING_TIME.as_secs() as u32 + 1);
    let (images, next) = (Images::default(), AtomicUsize::new(0));
    let work = || {
        while let Some(target) = targets.get(next.fetch_add(1, Relaxed)) {
            let refused =
                |why| Traced { pid: target.pid, trace: Trace::Refused(why), modules: Vec::new(), recovered: None };
            let line = serde_json::to_string(&trace(target, &images).unwrap_or_else(refused))? + "\n";
            io::stdout().write_all(line.as_bytes())?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        (1..WORKERS.min(targets.len())).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, work));
        work()
    })
}

fn trace(Target { pid, spared, in_mpi, dying, wants_calls }: &Target, images: &Images) -> Result<Traced, Refusal> {
    let mut space = AddressSpace::of(*pid, images).map_err(|error| refusal::explain(*pid, *pid, &error))?;
    let threads = threads::of(*pid, |tid| dying.map_or(!spared.contains(&tid), |dying| tid == dying));
    let (mut stacks, mut refusal) = (Vec::new(), Refusal::Ended);
    for thread in threads.iter().take(MOST_THREADS) {
        match unwind::stack(&mut space, thread.tid, in_mpi.contains(&thread.tid), dying.is_some()) {
            Ok(stack) => stacks.push(stack),
            Err(Refusal::Ended) => {}
            Err(other) if thread.tid == *pid => return Err(other),
            Err(other) => refusal = other,
        }
    }
    if stacks.is_empty() {
        return Err(refusal);
    }
    let mut recovered = wants_calls.then(|| arguments::recover(&mut space, &stacks)).flatten();
    let scripts = python::add_frames(&space, &mut stacks);
    recovered
        .iter_mut()
        .flat_map(|it| &mut it.calls)
        .for_each(|call| _ = python::move_to_script(&space, &stacks, &scripts, call));
    Ok(Traced {
        pid: *pid,
        trace: Trace::Stacks(stacks),
        modules: space.into_modules().chain(scripts).collect(),
        recovered,
    })
}
