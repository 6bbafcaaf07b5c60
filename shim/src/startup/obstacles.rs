//! The processes that cannot be monitored, or not without harm.

use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::obstacle::Obstacle;
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::wait::{Id, WaitPidFlag, waitid};

use super::launch::tell_batch_job;
use crate::loader::elf::{LoadedModule, find_in_modules};

static HAS_OBSTACLE: AtomicBool = AtomicBool::new(false);

pub fn has_obstacle() -> bool {
    HAS_OBSTACLE.load(Relaxed)
}

/// The obstacles that are known before the library is patched.
pub fn obstacle_at_load() -> Option<Obstacle> {
    let sanitizer = find_in_modules(|module| is_wary_sanitizer(module).then_some(()));
    // Every orphan of a pid namespace goes to its first process.
    sanitizer.map(|()| Obstacle::Sanitizer).or((std::process::id() == 1).then_some(Obstacle::Reaper))
}

/// These sanitizers see the shim's calls of libc, but neither its locks nor its stores, and take its `clone` for a `fork`.
fn is_wary_sanitizer(module: &LoadedModule) -> bool {
    let defines = |name| module.address_of(name).is_some();
    // GCC's `-static-libtsan` exports only what stands in for other libraries' functions.
    let is_static = module.is_executable() && defines("__tls_get_addr") && defines("pthread_barrier_wait");
    defines("__tsan_init") || defines("__msan_init") || is_static
}

/// A subreaper stops being one while it starts the daemon. That would let an orphan of its own slip past it.
pub fn obstacle_at_init() -> Option<Obstacle> {
    let only_look = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    let has_children = || waitid(Id::All, only_look) != Err(Errno::ECHILD);
    (prctl::get_child_subreaper() == Ok(true) && has_children()).then_some(Obstacle::Reaper)
}

pub fn note_obstacle(obstacle: Obstacle) {
    HAS_OBSTACLE.store(true, Relaxed);
    tell_batch_job(obstacle);
    if let Ok(mark) = mpitask_shm::create_memfd(obstacle.mark()) {
        // SAFETY: this makes a new mapping, which nothing can access.
        unsafe { libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, mark.as_raw_fd(), 0) };
    }
}
