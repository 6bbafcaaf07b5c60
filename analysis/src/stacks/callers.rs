//! How a rank has come to the call that it waits in.

use itertools::Itertools;
use mpitask_protocol::ids::Site;
use mpitask_protocol::libraries::is_one_of;
use mpitask_protocol::snapshot::Process;
use mpitask_protocol::stack::{Frame, Stack};

use super::frames::{Owner, StackFrame};
use super::own::{current_stacks, steps_to_call};
use super::ownership;
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::sources::Sources;

/// How many of the user's frames above the call's own are worth showing.
const MOST_CALLERS: usize = 3;

/// Code that runs at a moment which the program has not chosen, and so seldom on all ranks at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detour {
    /// Python's `__del__`.
    Finalizer,
    /// With the destructor's name, if the stack shows it.
    Unwinding(Option<String>),
    Destructor(String),
    ExitHandler,
    /// The call is another thread's, which keeps the process alive.
    MainThreadEnded,
}

impl Detour {
    /// Whether this alone shows that the rank has left the common path. Destructors and exit handlers run on that path too.
    pub fn is_telling(&self) -> bool {
        matches!(self, Self::Finalizer | Self::Unwinding(_) | Self::MainThreadEnded)
    }
}

pub struct Callers {
    /// The user's frames above the one that made the call, the innermost first.
    pub sites: Vec<Site>,
    pub detour: Option<Detour>,
}

impl Callers {
    /// Nothing is known unless the rank is still in the call.
    pub fn of(call_ref: &CallRef, sources: &dyn Sources) -> Self {
        let steps = steps_to_call(call_ref, sources).unwrap_or_default();
        let function =
            |is_it: fn(&str) -> bool| steps.iter().rev().filter_map(|it| it.function.clone()).find(|it| is_it(it));
        let destructor = function(|name| name.starts_with('~') || name.contains("::~"));
        let threads = &call_ref.at.process.vitals.threads;
        let detour = if call_ref.note.is_none() && threads.iter().any(|thread| thread.is_unwinding) {
            Some(Detour::Unwinding(destructor))
        } else {
            (function(|name| name.rsplit('.').next() == Some("__del__")).map(|_| Detour::Finalizer))
                .or(function(|name| name == "exit").map(|_| Detour::ExitHandler))
                .or(destructor.map(Detour::Destructor))
                .or_else(|| has_script_ended(call_ref.at).then_some(Detour::MainThreadEnded))
        };
        let is_own = |step: &&StackFrame| step.owner == Owner::Program && step.line.is_some();
        let mut sites: Vec<Site> = steps.iter().rev().filter(is_own).map(|step| step.site).collect();
        // Functions that were inlined into one another have one site, which shows as the innermost.
        sites.dedup();
        Self { sites: sites.into_iter().skip(1).take(MOST_CALLERS).collect(), detour }
    }
}

/// The program's frames on `stack`, the innermost first: those with a line, or without debug information all.
pub fn own_sites(at: Located, stack: &Stack, sources: &dyn Sources) -> Vec<Site> {
    let mut own = super::frames::steps(at, stack, false, sources);
    own.retain(|step| step.owner == Owner::Program);
    let has_lines = own.iter().any(|step| step.line.is_some());
    own.iter().rev().filter(|step| step.line.is_some() || !has_lines).map(|step| step.site).dedup().collect()
}

/// Whether Python's main thread has left the script, and waits for the other threads before the process ends.
fn has_script_ended(at: Located) -> bool {
    let is_shutdown = |frame: &Frame| {
        let is_threading = at.books().module_of(frame.site).is_some_and(|it| it.path.ends_with(b"/threading.py"));
        is_threading && frame.symbol.as_deref() == Some("_shutdown")
    };
    current_stacks(at).first().is_some_and(|main| main.frames.iter().any(is_shutdown))
}

/// If the thread `tid` holds the lock of Python's interpreter: the lines of the threads that wait for that lock.
pub fn kept_from_gil(at: Located, tid: u32, sources: &dyn Sources) -> Vec<Site> {
    let stacks = current_stacks(at);
    // Python's own locks and events wait on semaphores, and its sleep in another call.
    let is_condition =
        |frame: &Frame| frame.symbol.as_ref().is_some_and(|name| name.starts_with("pthread_cond_timedwait"));
    let is_held = stacks.iter().any(|stack| stack.tid == tid && stack.holds_gil);
    let waiting = stacks.iter().filter(|stack| is_held && stack.tid != tid && stack.frames.iter().any(is_condition));
    let own_line = |stack| {
        let steps = super::frames::steps(at, stack, false, sources);
        steps.iter().rfind(|step| step.owner == Owner::Program && step.line.is_some()).map(|step| step.site)
    };
    waiting.filter_map(own_line).collect()
}

/// A thread that was seen in an OpenMP runtime, with no code of the program's on its stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worker {
    /// It spins until it is given work.
    Idle,
    /// It may have been between two tasks.
    SeeminglyIdle,
}

pub fn idle_worker(process: &Process, tid: u32) -> Option<Worker> {
    /// GCC's runtime has no symbols for these: a thread's main function, and the barrier. Running tasks takes a third.
    const IDLE_GOMP_FRAMES: usize = 2;
    let stack = process.stacks().iter().find(|stack| stack.tid == tid && !stack.is_cut)?;
    let path = |frame: &Frame| process.books.module_of(frame.site).map(|it| String::from_utf8_lossy(&it.path));
    let paths = || stack.frames.iter().map(path);
    let is_in_runtime = paths().flatten().any(|path| ownership::is_openmp(&path))
        && paths()
            .all(|path| path.is_some_and(|path| ownership::is_openmp(&path) || ownership::is_below_openmp(&path)));
    let is_at_barrier =
        (1..=IDLE_GOMP_FRAMES).contains(&paths().flatten().filter(|path| is_one_of(path, "gomp")).count());
    is_in_runtime.then_some(if is_at_barrier { Worker::Idle } else { Worker::SeeminglyIdle })
}
