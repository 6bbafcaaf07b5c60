//! Where a process's threads are.

use serde::{Deserialize, Serialize};

use crate::code::Module;
use crate::ids::Site;
use crate::recovered::Recovered;

/// The most frames that are taken of a thread: the innermost.
pub const MOST_FRAMES: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trace {
    /// The main thread first.
    Stacks(Vec<Stack>),
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub tid: u32,
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// The outermost frames are missing.
    pub is_cut: bool,
    /// The thread holds the lock of Python's interpreter.
    pub holds_gil: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Just past the instruction, as a return address is; or a line of a [`script`].
    pub site: Site,
    /// Mangled, as in the module.
    pub symbol: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Refusal {
    /// By the value of `kernel.yama.ptrace_scope`.
    Yama(u8),
    /// A debugger or profiler is attached; this is its name.
    Traced(String),
    NotDumpable,
    /// For none of the reasons above.
    Forbidden,
    /// The process runs in system calls that a stop could cut short.
    Busy,
    Ended,
    OutOfTime,
    Failed(String),
}

/// Scripts get addresses that no code can have, so that their lines are sites like any other.
const SCRIPTS: u64 = 1 << 62;

/// The module that stands for a process's script number `number`. An offset in the module is a line, and its build id
/// is the time of the script's last change, in seconds and little-endian.
pub fn script(number: u16, path: Vec<u8>) -> Module {
    let start = SCRIPTS | u64::from(number) << 32;
    Module { path, build_id: Vec::new(), start, end: start + (1 << 32), bias: start, function: None }
}

/// As [`script`], for the shim, which numbers its scripts apart from the tracer's.
pub fn recorded_script(number: u16, path: Vec<u8>) -> Module {
    script(number | 1 << 15, path)
}

impl Module {
    pub fn is_script(&self) -> bool {
        self.start >= SCRIPTS
    }
}

/// A process whose stacks are wanted. The tracer reads a list of these, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub pid: u32,
    /// Threads that are left alone.
    pub spared: Vec<u32>,
    /// Threads that are known to be in an MPI call.
    pub in_mpi: Vec<u32>,
    /// The thread that waits in the shim's handler of a fatal signal. Only its stack is wanted, as the signal found it.
    pub dying: Option<u32>,
    /// The process has no books, so its calls are to be read from its frames.
    pub wants_calls: bool,
}

/// What the tracer found of one process, and writes as a line of JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traced {
    pub pid: u32,
    pub trace: Trace,
    /// The modules that the frames lie in.
    pub modules: Vec<Module>,
    /// If its calls were wanted, and its MPI is known.
    pub recovered: Option<Recovered>,
}
