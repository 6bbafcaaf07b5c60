//! Finds the program's MPI library, and the function behind each wrapper.

use std::ffi::{CString, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::abi::{Abi, HandleSource, PredefinedHandle};
use mpitask_protocol::calls::{CALLS, Function};

use super::elf::{each_module, with_module_at};

/// Which of a function's two names was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Via {
    Mpi = 0,
    Pmpi = 1,
}

impl Via {
    #[inline(always)]
    pub fn of_frame(frame: usize) -> Self {
        if frame & 1 == 0 { Self::Mpi } else { Self::Pmpi }
    }
}

/// Is given the addresses of the library, and points what the shim does not export at the wrappers.
type Redirect = fn(&Range<usize>) -> Option<()>;

/// `MPI_ERR_OTHER` or its neighbour, in every ABI.
const NO_SUCH_FUNCTION: c_int = 16;

extern "C" fn missing() -> c_int {
    NO_SUCH_FUNCTION
}

static NEXT: [[AtomicPtr<()>; 2]; CALLS.len()] =
    [const { [const { AtomicPtr::new(missing as *mut ()) }; 2] }; CALLS.len()];
static LIBRARY: OnceLock<Library> = OnceLock::new();

#[inline(always)]
pub fn next(function: Function, via: Via) -> *const () {
    let names = NEXT.get(usize::from(function.id()));
    names.and_then(|names| names.get(via as usize)).map_or(missing as *const (), |next| next.load(Relaxed))
}

pub fn set_next(function: Function, via: Via, address: usize) {
    if let Some(next) = NEXT.get(usize::from(function.id())).and_then(|names| names.get(via as usize)) {
        next.store(address as *mut (), Relaxed);
    }
}

pub fn shim_range() -> Range<usize> {
    static RANGE: OnceLock<Range<usize>> = OnceLock::new();
    RANGE.get_or_init(|| with_module_at((&raw const RANGE).addr(), |shim| shim.range()).unwrap_or(0..0)).clone()
}

/// Where `dlsym` looks.
#[derive(Clone, Copy)]
struct Scope(usize);

impl Scope {
    fn new(handle: *mut c_void) -> Self {
        Self(handle as usize)
    }

    /// Opens a module that is already loaded, which keeps it so.
    fn of_loaded(path: &CString) -> Option<Self> {
        // SAFETY: with `RTLD_NOLOAD` this loads nothing and runs no constructor.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Self::new(handle))
    }

    fn close(self) {
        // SAFETY: this undoes `of_loaded`; whoever loaded the module still holds it.
        unsafe { libc::dlclose(self.0 as *mut c_void) };
    }

    /// The address of `name`, unless it is the shim's own.
    fn find(self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is open or a pseudo-handle. `dlerror` keeps our misses from the program.
        let address = unsafe {
            let address = libc::dlsym(self.0 as *mut c_void, name.as_ptr());
            libc::dlerror();
            address as usize
        };
        (address != 0 && !shim_range().contains(&address)).then_some(address)
    }
}

pub struct Library {
    scope: Scope,
    pub file_name: String,
    pub range: Range<usize>,
    /// Addresses inside other PMPI tools.
    pub tools: Vec<usize>,
    /// Whether the functions that the shim does not export reach it too.
    pub redirected: bool,
}

pub fn library() -> Option<&'static Library> {
    LIBRARY.get()
}

/// Fills in the functions behind the wrappers, once. False while no MPI is loaded.
pub fn bind(redirect: Redirect) -> bool {
    if LIBRARY.get().is_some() {
        return true;
    }
    let after_shim = Scope::new(libc::RTLD_NEXT);
    if after_shim.find("MPI_Init").is_some() {
        return bind_in(after_shim, redirect).is_some();
    }
    // A plugin, such as mpi4py, has loaded MPI into a scope of its own.
    let mut paths = Vec::new();
    each_module(|module| {
        paths.push(module.path.to_owned());
        ControlFlow::<()>::Continue(())
    });
    paths.iter().filter(|path| !path.is_empty()).filter_map(Scope::of_loaded).any(|plugin| {
        let bound = bind_in(plugin, redirect).is_some();
        plugin.close();
        bound
    })
}

fn bind_in(scope: Scope, redirect: Redirect) -> Option<&'static Library> {
    let init = scope.find("PMPI_Init").or_else(|| scope.find("MPI_Init"))?;
    let (path, range) = with_module_at(init, |module| (module.path.to_owned(), module.range()))?;
    let own_scope = Scope::of_loaded(&path)?;
    Some(LIBRARY.get_or_init(|| {
        let mut tools = Vec::new();
        for function in Function::all().filter(|function| !function.spec().optional) {
            let found = [(Via::Mpi, ""), (Via::Pmpi, "P")].map(|(via, prefix)| {
                scope.find(&[prefix, function.name()].concat()).inspect(|address| set_next(function, via, *address))
            });
            let before_shim = Scope::new(libc::RTLD_DEFAULT).find(function.name());
            tools.extend(found.into_iter().chain([before_shim]).flatten().filter(|address| !range.contains(address)));
        }
        let file_name = path.to_string_lossy().rsplit('/').next().unwrap_or_default().to_owned();
        let redirected = redirect(&range).is_some();
        Library { scope: own_scope, file_name, range, tools, redirected }
    }))
}

/// Whether an MPI that has sessions is loaded already.
pub fn has_sessions() -> bool {
    Scope::new(libc::RTLD_NEXT).find("PMPI_Session_init").is_some()
}

impl Library {
    /// One of the library's own symbols that the shim does not wrap.
    pub fn function(&self, name: &str) -> Option<usize> {
        self.scope.find(name)
    }

    pub fn handle(&self, abi: Abi, handle: PredefinedHandle) -> Option<u64> {
        match abi.handle(handle)? {
            HandleSource::Value(value) => Some(value.into()),
            // The executable may have its own copy of the object, which the library then uses too.
            HandleSource::AddressOf(symbol) => {
                Scope::new(libc::RTLD_DEFAULT).find(symbol).or_else(|| self.scope.find(symbol)).map(|at| at as u64)
            }
        }
    }
}
