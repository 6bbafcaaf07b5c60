//! The program's MPI library, and the function behind each wrapper.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::abi::{Abi, HandleSource, PredefinedHandle};
use mpitask_protocol::calls::{CALLS, Function};

use super::elf::{find_in_modules, with_module_at};

/// Which of a function's two names was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Via {
    Mpi = 0,
    Pmpi = 1,
}

impl Via {
    /// Which name `symbol` is, of which function.
    pub fn of_symbol(symbol: &[u8]) -> Option<(Self, Function)> {
        let (via, name) = symbol.strip_prefix(b"P").map_or((Self::Mpi, symbol), |name| (Self::Pmpi, name));
        Some((via, Function::named(str::from_utf8(name).ok()?)?))
    }

    #[inline(always)]
    pub fn of_frame(frame: usize) -> Self {
        if frame & 1 == 0 { Self::Mpi } else { Self::Pmpi }
    }
}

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

/// Whether the library has `function`, and it is wrapped.
pub fn is_wrapped(function: Function) -> bool {
    next(function, Via::Pmpi) != missing as *const ()
}

/// # Safety
/// `address` must be the library's function of that name, or stand in for it: [`next`] gives it out to be called.
pub unsafe fn set_next(function: Function, via: Via, address: usize) {
    if let Some(next) = NEXT.get(usize::from(function.id())).and_then(|names| names.get(via as usize)) {
        next.store(address as *mut (), Relaxed);
    }
}

pub fn shim_range() -> Range<usize> {
    static RANGE: OnceLock<Range<usize>> = OnceLock::new();
    RANGE.get_or_init(|| with_module_at((&raw const RANGE).addr(), |shim| shim.range()).unwrap_or(0..0)).clone()
}

/// A module and those that it needs, for `dlsym` to look in.
#[derive(Clone, Copy)]
pub struct Scope(usize);

impl Scope {
    /// Opens a module that is already loaded, which keeps it so.
    pub fn of_loaded(path: &CStr) -> Option<Self> {
        // SAFETY: with `RTLD_NOLOAD` this loads nothing. `dlerror` keeps our misses from the program.
        let handle = unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
            handle
        };
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    pub fn find(self, name: &[u8]) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is open. `dlerror` keeps our misses from the program.
        let address = unsafe {
            let address = libc::dlsym(self.0 as *mut c_void, name.as_ptr());
            libc::dlerror();
            address as usize
        };
        (address != 0).then_some(address)
    }
}

pub struct Library {
    scope: Scope,
    pub file_name: String,
    pub range: Range<usize>,
}

/// `None` until the program starts MPI.
pub fn library() -> Option<&'static Library> {
    LIBRARY.get()
}

/// Takes the module at `address` for the program's MPI, unless there is one already, and keeps it loaded.
pub fn open_library(address: usize) -> Option<&'static Library> {
    let (path, range) = with_module_at(address, |module| (module.path.to_owned(), module.range()))?;
    let scope = Scope::of_loaded(&path)?;
    let file_name = path.to_string_lossy().rsplit('/').next().unwrap_or_default().to_owned();
    Some(LIBRARY.get_or_init(|| Library { scope, file_name, range }))
}

impl Library {
    /// One of the library's own symbols, and never its wrapper.
    pub fn function(&self, name: &str) -> Option<usize> {
        let address = self.scope.find(name.as_bytes())?;
        if !shim_range().contains(&address) {
            return Some(address);
        }
        Via::of_symbol(name.as_bytes()).map(|(via, function)| next(function, via).addr())
    }

    pub fn handle(&self, abi: Abi, handle: PredefinedHandle) -> Option<u64> {
        match abi.handle(handle)? {
            HandleSource::Value(value) => Some(value.into()),
            // The executable may have its own copy of the object, which the library then uses too.
            HandleSource::AddressOf(symbol) => {
                let copy = find_in_modules(|executable| Some(executable.address_of(symbol))).flatten();
                copy.or_else(|| self.function(symbol)).map(|at| at as u64)
            }
        }
    }
}
