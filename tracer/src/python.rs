//! Puts a script's frames in the place of its interpreter's. The script's frames are read from memory, without a pause.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mpitask_host::process;
use mpitask_protocol::ids::Site;
use mpitask_protocol::libraries::{is_python_binding, is_python_library};
use mpitask_protocol::recovered::RecoveredCall;
use mpitask_protocol::snapshot::Module;
use mpitask_protocol::stack::{Frame, MOST_FRAMES, Stack, script};
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use crate::address_space::AddressSpace;

/// An interpreter that runs may change its frames under us.
const ATTEMPTS: usize = 5;

/// Gives the modules that stand for the scripts.
pub fn add_frames(space: &AddressSpace, stacks: &mut [Stack]) -> Vec<Module> {
    let is_interpreter = |name: &str| name.starts_with("python") || name.starts_with("libpython");
    let is_in_interpreter =
        |frame: &Frame| space.mapping(frame.site.0 - 1).is_some_and(|it| is_interpreter(it.file_name()));
    let has_interpreter = space.mappings.iter().any(|mapping| mapping.is_code && is_interpreter(mapping.file_name()));
    let traces = has_interpreter.then(|| traces(space.pid)).flatten().unwrap_or_default();
    let mut scripts = Scripts { pid: space.pid, names: Vec::new(), modules: Vec::new() };
    for stack in stacks {
        let by_id = traces.iter().find(|trace| trace.os_thread_id == Some(stack.tid.into()));
        // Before 3.11, Python does not know the ids of its threads. The main one is the oldest, and so the last.
        let main = || traces.last().filter(|trace| trace.os_thread_id.is_none() && stack.tid == space.pid);
        let Some(trace) = by_id.or_else(main).filter(|trace| !trace.frames.is_empty()) else { continue };
        let is_evaluating = |frame: &Frame| frame.symbol.as_ref().is_some_and(|name| name.contains("PyEval_EvalFrame"));
        let inner = stack.frames.iter().position(is_evaluating).or(stack.frames.iter().rposition(is_in_interpreter));
        stack.frames.truncate(inner.unwrap_or(usize::MAX));
        stack.frames.retain(|frame| !is_in_interpreter(frame));
        stack.frames.extend(trace.frames.iter().take(MOST_FRAMES).map(|frame| scripts.frame(frame)));
        (stack.is_cut, stack.holds_gil) = (trace.frames.len() > MOST_FRAMES, trace.owns_gil);
    }
    scripts.modules
}

/// Gives a call that mpi4py has made the line of the user's script, as the shim does.
pub fn move_to_script(
    space: &AddressSpace,
    stacks: &[Stack],
    scripts: &[Module],
    found: &mut RecoveredCall,
) -> Option<()> {
    let call = found.call.as_mut()?;
    space.mapping(call.site.0 - 1).filter(|mapping| is_python_binding(&mapping.path.to_string_lossy()))?;
    let lines = stacks.iter().find(|stack| stack.tid == found.tid)?.frames.iter().filter_map(|frame| {
        let script = scripts.iter().find(|script| (script.start..script.end).contains(&frame.site.0))?;
        Some((is_python_library(&String::from_utf8_lossy(&script.path)), frame.site))
    });
    call.site = lines.min_by_key(|(is_library, _)| *is_library)?.1;
    Some(())
}

fn traces(pid: u32) -> Option<Vec<StackTrace>> {
    let config = Config { blocking: LockingStrategy::NonBlocking, collect_thread_names: false, ..Config::default() };
    let read = || {
        let traces = PythonSpy::new(pid as i32, &config).and_then(|mut spy| {
            (1..ATTEMPTS).find_map(|_| spy.get_stack_traces().ok()).map_or_else(|| spy.get_stack_traces(), Ok)
        });
        traces.inspect_err(|error| log::warn!("cannot read the Python frames of pid {pid}: {error:#}")).ok()
    };
    // The other frames are worth having even if the interpreter is one that py-spy trips over.
    std::panic::catch_unwind(read).ok()?
}

struct Scripts {
    pid: u32,
    /// As Python has them, in the order of `modules`.
    names: Vec<String>,
    modules: Vec<Module>,
}

impl Scripts {
    fn frame(&mut self, frame: &py_spy::Frame) -> Frame {
        let number = self.names.iter().position(|name| *name == frame.filename).unwrap_or_else(|| {
            self.modules.push(self.module(&frame.filename));
            self.names.push(frame.filename.clone());
            self.names.len() - 1
        });
        Frame { site: Site(self.modules[number].start + frame.line.max(0) as u64), symbol: Some(frame.name.clone()) }
    }

    /// A script's build id is the time of its last change, unless that change was after the process began.
    fn module(&self, name: &str) -> Module {
        let folder = process::working_directory(self.pid).filter(|_| !name.starts_with('<'));
        let path: PathBuf = folder.unwrap_or_default().join(name).components().collect();
        let started = process::status(self.pid).and_then(|status| status.started());
        let changed = Path::metadata(&path).ok().map(|file| file.mtime()).filter(|it| Some(*it as f64) <= started);
        Module {
            build_id: changed.map(|time| time.to_le_bytes().to_vec()).unwrap_or_default(),
            ..script(self.modules.len() as u16, path.into_os_string().into_encoded_bytes())
        }
    }
}
