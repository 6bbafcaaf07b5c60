//! From the addresses on a stack to named frames, each with its owner.

use mpitask_protocol::ids::Site;
use mpitask_protocol::libraries::{is_framework, is_python_binding};
use mpitask_protocol::snapshot::{Books, Module};
use mpitask_protocol::source::{InlineScope, Source};
use mpitask_protocol::stack::{Frame, MOST_FRAMES, Stack};

use super::{names, ownership};
use crate::process::Located;
use crate::sources::Sources;
use crate::text::file_name;

/// Of the functions that were inlined at one site.
const MOST_SCOPES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Program,
    Library,
    /// The entry of an MPI function, by the name that C has for it.
    Mpi,
    Marker(Marker),
}

/// What stands in a stack in the place of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    /// The frame before repeats.
    Recursion,
    /// The frames that follow are not of the main thread.
    OtherThread,
    CallersUnknown,
    /// Some stacks end where others go on.
    Here,
}

/// One function on a stack.
#[derive(Clone, Debug)]
pub struct StackFrame {
    pub owner: Owner,
    /// Demangled.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The path of its executable, library or script.
    pub module: String,
    /// In the module. `None` where ranks at different offsets count as in the same place.
    pub offset: Option<u64>,
    pub site: Site,
}

/// As much as tells one place in the code from another, with files and modules by their last name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CodeLocation {
    Line(String, u32),
    Offset(String, u64),
    Module(String),
}

impl StackFrame {
    /// A frame that lies in no module.
    pub(super) fn bare(owner: Owner) -> Self {
        Self { owner, function: None, file: None, line: None, module: String::new(), offset: None, site: Site(0) }
    }

    pub(super) fn marker(&self) -> Option<Marker> {
        if let Owner::Marker(marker) = self.owner { Some(marker) } else { None }
    }

    pub fn code_location(&self) -> CodeLocation {
        match (&self.file, self.line, self.offset) {
            (Some(file), Some(line), _) => CodeLocation::Line(file_name(file).to_owned(), line),
            (.., Some(offset)) => CodeLocation::Offset(file_name(&self.module).to_owned(), offset),
            _ => CodeLocation::Module(file_name(&self.module).to_owned()),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct FrameDetail {
    /// Libraries get their source lines too.
    is_whole: bool,
    /// The executable is installed with the system, so a library there that is not known may be the application's own.
    is_packaged: bool,
}

/// The outermost first. Libraries get their source lines only if `is_whole`.
pub fn steps(at: Located, stack: &Stack, is_whole: bool, sources: &dyn Sources) -> Vec<StackFrame> {
    let books = at.books();
    let current = books.threads.iter().find(|thread| thread.tid == stack.tid).and_then(|it| it.activity.calls().next());
    let is_packaged =
        books.modules.iter().any(|it| ownership::is_packaged_application(&String::from_utf8_lossy(&it.path)));
    let (detail, mut steps) = (FrameDetail { is_whole, is_packaged }, Vec::<StackFrame>::new());
    for (depth, frame) in stack.frames.iter().take(2 * MOST_FRAMES).enumerate().rev() {
        steps.extend(steps_of(books, frame, depth == 0, detail, sources));
    }
    // The entry of the call may have left no frame, or the thread may be in the shim.
    if let Some(call) = current
        && let site = at.module_offset(books.path_of(call).map_or(call.site, |path| path.inner))
        && let Some(caller) =
            steps.iter().rposition(|step| at.module_offset(step.site) == site).filter(|it| it + 1 < steps.len())
        && steps[caller..].iter().all(|step| step.owner != Owner::Mpi)
    {
        steps.insert(
            caller + 1,
            StackFrame { function: Some(call.function.name().to_owned()), ..StackFrame::bare(Owner::Mpi) },
        );
    }
    steps.retain(|step| !file_name(&step.module).starts_with("libmpitask"));
    // An MPI that is linked statically lies in the program's own module.
    if let Some(entry) = steps.iter().position(|step| step.owner == Owner::Mpi) {
        let module = steps[entry].module.clone();
        let inside = steps[entry..].iter_mut().filter(|step| step.owner == Owner::Program && step.module == module);
        inside.for_each(|step| step.owner = Owner::Library);
    }
    steps
}

pub(super) fn steps_of(
    books: &Books,
    frame: &Frame,
    is_innermost: bool,
    FrameDetail { is_whole, is_packaged }: FrameDetail,
    sources: &dyn Sources,
) -> Vec<StackFrame> {
    let module = books.module_of(frame.site);
    let path = module.map(|module| String::from_utf8_lossy(&module.path).into_owned()).unwrap_or_default();
    let is_library = if is_packaged { ownership::is_known_library(&path) } else { ownership::is_library(&path) };
    let is_script = module.is_some_and(Module::is_script);
    let Source { file, line, mut scopes, .. } =
        if is_whole || is_script || !is_library { sources.source(books, frame.site) } else { Source::default() };
    if scopes.is_empty() {
        scopes.push(InlineScope { function: None, file, line });
    }
    let step = |(depth, InlineScope { function, file, line }): (usize, InlineScope)| {
        let symbol = function.or_else(|| frame.symbol.clone().filter(|_| depth == 0));
        let call = symbol.as_deref().filter(|_| !is_script).and_then(|symbol| names::mpi_call(symbol, is_library));
        let owner = match &call {
            Some(_) => Owner::Mpi,
            None if is_library || ownership::is_library_code(symbol.as_deref(), file.as_deref()) => Owner::Library,
            None => Owner::Program,
        };
        let function = call.or(symbol.map(|it| if is_script { it } else { names::demangled(&it, file.as_deref()) }));
        let offset = module.map(|module| frame.site.0.wrapping_sub(module.bias));
        let offset =
            offset.filter(|_| line.is_none() && !is_innermost && (owner == Owner::Program || function.is_none()));
        StackFrame { owner, function, file, line, module: path.clone(), offset, site: frame.site }
    };
    scopes.into_iter().rev().take(MOST_SCOPES).enumerate().map(step).collect()
}

/// Leaves of each run of library frames the one that the program called, the entry of a library such as HDF5, and the
/// MPI call. What only starts the program is left out, and so are repeats of a frame.
pub fn folded(steps: &[StackFrame]) -> Vec<StackFrame> {
    let is_start_up =
        |step: &StackFrame| step.function.as_ref().is_some_and(|name| name.starts_with("__libc_start_main"));
    let started = steps.iter().position(is_start_up).unwrap_or(0);
    let start = (started..steps.len()).find(|depth| steps[*depth].owner == Owner::Program).unwrap_or(0);
    let mut kept = Vec::new();
    for run in steps[start..].chunk_by(|a, b| (a.owner == Owner::Program) == (b.owner == Owner::Program)) {
        if run[0].owner == Owner::Program {
            for same in run.chunk_by(|a, b| (a.site, &a.function) == (b.site, &b.function)) {
                kept.push(same[0].clone());
                kept.extend((same.len() > 1).then(|| StackFrame::bare(Owner::Marker(Marker::Recursion))));
            }
            continue;
        }
        let call = run.iter().position(|step| step.owner == Owner::Mpi);
        let before = &run[..call.unwrap_or(run.len())];
        // A decorator's wrapper in Python stands before the function that the user knows.
        let is_wrapper = |step: &&StackFrame| step.function.as_ref().is_some_and(|name| name.contains(".<locals>."));
        let called = before
            .iter()
            .find(|step| !is_wrapper(step))
            .or(before.first())
            .filter(|first| !is_python_binding(&first.module) || call.is_none());
        let entry = framework_entry(before).filter(|entry| called.is_none_or(|called| !std::ptr::eq(called, *entry)));
        kept.extend(called.into_iter().chain(entry).map(|step| StackFrame { offset: None, ..step.clone() }));
        kept.extend(call.map(|call| StackFrame {
            module: String::new(),
            file: None,
            line: None,
            offset: None,
            ..run[call].clone()
        }));
    }
    kept
}

pub(super) fn framework_entry(run: &[StackFrame]) -> Option<&StackFrame> {
    run.iter().find(|step| step.function.is_some() && is_framework(&step.module))
}
