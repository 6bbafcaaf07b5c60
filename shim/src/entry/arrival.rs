//! Notices when an MPI library is loaded, before any code has used it.
//!
//! The shim exports no MPI function, so a program finds those, and only those, that it finds without the shim.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;

use super::{launch_agent, redirect, unknown};
use crate::loader::elf::{LoadedModule, find_in_modules};
use crate::loader::{library, shim_range};
use crate::rank::Rank;
use crate::{callers, children, fatal_signals, startup};

/// The start-up code that glibc links into every module calls this function of gprof's, if it exists. So the function runs when
/// the linker has relocated all that it is loading, and before their constructors. A wrapper for `dlopen` would come
/// later, and would change where `dlopen` searches, which depends on its caller.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    look_at_new_modules();
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = at_start;

extern "C" fn at_start() {
    let errno = Errno::last_raw();
    // An executable that is built for gprof has the function above itself.
    look_at_new_modules();
    children::prepare();
    fatal_signals::prepare();
    startup::watch_exit();
    launch_agent::offer();
    Errno::set_raw(errno);
}

fn look_at_new_modules() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

    let is_news = |loads: u64| LOADS_SEEN.swap(loads, Relaxed) != loads;
    if find_in_modules(|module| Some(module.loads)).is_some_and(is_news) {
        let errno = Errno::last_raw();
        if library().is_none() {
            look_for_mpi();
        } else if let Some(rank) = Rank::get() {
            callers::look_for_replacements(rank);
        }
        Errno::set_raw(errno);
    }
}

/// The linker is at work, so nothing here may call `dlopen` or `dlsym`.
fn look_for_mpi() {
    if startup::has_obstacle() || find_in_modules(|module| is_mpi(module).then_some(())).is_none() {
        return;
    }
    if mpitask_protocol::environment::is_disabled() {
        return;
    }
    if let Some(obstacle) = startup::obstacle_at_load() {
        startup::note_obstacle(obstacle);
    } else if !redirect_first(is_known_mpi, redirect::all_functions) {
        redirect_first(is_mpi, unknown::redirect_init);
    }
}

/// There is one set of wrappers, so a second library keeps its own functions. False if no library is wanted.
fn redirect_first(is_wanted: fn(&LoadedModule) -> bool, redirect: fn(&LoadedModule)) -> bool {
    let is_redirected =
        |module: &LoadedModule| module.address_of("PMPI_Init").is_some_and(|at| shim_range().contains(&at));
    find_in_modules(|module| (is_wanted(module) && is_redirected(module)).then_some(()))
        .or_else(|| find_in_modules(|module| is_wanted(module).then(|| redirect(module))))
        .is_some()
}

/// A profiler may define `PMPI_Init` too, but has no use for the second. An executable calls its own functions directly.
fn is_mpi(module: &LoadedModule) -> bool {
    !module.is_executable() && ["PMPI_Init", "PMPI_Comm_rank"].iter().all(|name| module.address_of(name).is_some())
}

fn is_known_mpi(module: &LoadedModule) -> bool {
    let marks = ["ompi_mpi_comm_world", "MPIR_Dup_fn", "PMPI_Abi_get_version"];
    // A library may keep its core in a second one.
    is_mpi(module) && marks.iter().any(|name| module.address_of(name).is_some() || module.imports(name))
}
