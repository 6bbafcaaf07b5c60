//! Stacks, as named frames: whose code each is, which of them matter, and where ranks part.

mod names;
mod own;
pub mod ownership;
mod places;
mod tree;

use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::{Books, Module};
use mpitask_protocol::source::{InlineScope, Source};
use mpitask_protocol::stack::{Frame, MOST_FRAMES, Stack};

pub use self::own::{OwnFrame, Whereabouts, made_in_library, position_outside, positions_outside};
pub use self::places::{Place, has_changed_call, places};
pub use self::tree::{Branch, Path, Tree};
use crate::Located;
use crate::sources::Sources;
use crate::text::{file_name, printable};

/// Of the functions that were inlined at one site.
const MOST_SCOPES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Program,
    Library,
    /// The entry of an MPI function, by the name that C has for it.
    Mpi,
    /// Not a frame, but a remark in the place of one.
    Nobody,
}

/// One function on a stack.
#[derive(Clone, Debug)]
pub struct Step {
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

impl Step {
    fn remark(text: &str) -> Self {
        let (function, module) = (Some(text.to_owned()), String::new());
        Self { owner: Owner::Nobody, function, file: None, line: None, module, offset: None, site: Site(0) }
    }

    pub fn name(&self) -> String {
        printable(self.function.as_deref().unwrap_or("?"))
    }

    /// Such as `halo.c:12`, `halo+0x11f2` or `libc.so.6`.
    pub fn location(&self) -> String {
        printable(&match (&self.file, self.line, self.offset) {
            (Some(file), Some(line), _) => format!("{}:{line}", file_name(file)),
            (.., Some(offset)) => format!("{}+{offset:#x}", file_name(&self.module)),
            _ => file_name(&self.module).to_owned(),
        })
    }
}

/// The outermost first. Libraries get their source lines only if `is_whole`.
pub fn steps(at: Located, stack: &Stack, is_whole: bool, sources: &dyn Sources) -> Vec<Step> {
    let books = at.books();
    let current = books.threads.iter().find(|thread| thread.tid == stack.tid).and_then(|it| it.activity.calls().next());
    let mut steps: Vec<Step> = Vec::new();
    for (depth, frame) in stack.frames.iter().take(2 * MOST_FRAMES).enumerate().rev() {
        steps.extend(steps_of(books, frame, depth == 0, is_whole, sources));
    }
    // The entry of the call may have left no frame, or the thread may be in the shim.
    if let Some(call) = current
        && let Some(caller) = steps.iter().rposition(|step| step.site == call.site).filter(|it| it + 1 < steps.len())
        && steps[caller..].iter().all(|step| step.owner != Owner::Mpi)
    {
        steps.insert(caller + 1, Step { owner: Owner::Mpi, ..Step::remark(call.function.name()) });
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

fn steps_of(books: &Books, frame: &Frame, is_innermost: bool, is_whole: bool, sources: &dyn Sources) -> Vec<Step> {
    let module = books.module_of(frame.site);
    let path = module.map(|module| String::from_utf8_lossy(&module.path).into_owned()).unwrap_or_default();
    let (is_library, is_script) = (ownership::is_library(&path), module.is_some_and(Module::is_script));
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
        Step { owner, function, file, line, module: path.clone(), offset, site: frame.site }
    };
    scopes.into_iter().rev().take(MOST_SCOPES).enumerate().map(step).collect()
}

/// Leaves of each run of library frames the one that the program called, the entry of a library such as HDF5, and the
/// MPI call. What only starts the program is left out, and so are repeats of a frame.
pub fn folded(steps: &[Step]) -> Vec<Step> {
    let is_start_up = |step: &Step| step.function.as_ref().is_some_and(|name| name.starts_with("__libc_start_main"));
    let started = steps.iter().position(is_start_up).unwrap_or(0);
    let start = (started..steps.len()).find(|depth| steps[*depth].owner == Owner::Program).unwrap_or(0);
    let mut kept = Vec::new();
    for run in steps[start..].chunk_by(|a, b| (a.owner == Owner::Program) == (b.owner == Owner::Program)) {
        if run[0].owner == Owner::Program {
            for same in run.chunk_by(|a, b| (a.site, &a.function) == (b.site, &b.function)) {
                kept.push(same[0].clone());
                kept.extend((same.len() > 1).then(|| Step::remark("(recursively)")));
            }
            continue;
        }
        let call = run.iter().position(|step| step.owner == Owner::Mpi);
        let before = &run[..call.unwrap_or(run.len())];
        let called = before.first().filter(|first| !ownership::is_binding(&first.module) || call.is_none());
        let entry = framework_entry(before).filter(|entry| called.is_none_or(|called| !std::ptr::eq(called, *entry)));
        kept.extend(called.into_iter().chain(entry).map(|step| Step { offset: None, ..step.clone() }));
        kept.extend(call.map(|call| Step {
            module: String::new(),
            file: None,
            line: None,
            offset: None,
            ..run[call].clone()
        }));
    }
    kept
}

fn framework_entry(run: &[Step]) -> Option<&Step> {
    run.iter().find(|step| step.function.is_some() && ownership::is_framework(&step.module))
}
