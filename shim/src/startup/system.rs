//! The system calls of start-up that have no safe wrapper.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::ptr;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::loader::Scope;
use crate::loader::elf::find_in_modules;

const STACK_WORDS: usize = 2048;

pub fn after_fork(in_child: extern "C" fn()) -> Option<()> {
    // SAFETY: the handler stays loaded for the life of the process.
    (unsafe { libc::pthread_atfork(None, None, Some(in_child as unsafe extern "C" fn())) } == 0).then_some(())
}

pub fn on_exit(handler: extern "C" fn(c_int, usize)) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    }
    // SAFETY: as in `after_fork`.
    unsafe { on_exit(handler, 0) };
}

/// Does what `exit` does after its last handler. `fflush` would wait for a thread that is blocked reading a stream.
pub fn flush_streams() {
    unsafe extern "C" {
        fn fcloseall() -> c_int;
    }
    // SAFETY: glibc only flushes the streams here, and leaves them open.
    unsafe { fcloseall() };
}

/// The function that gives a thread its record of C++ exceptions. Its library then stays loaded.
pub fn exception_state() -> Option<extern "C" fn() -> usize> {
    // Asking for the runtime by name would search the library path, which may be on NFS.
    let path = find_in_modules(|module| module.address_of("__cxa_get_globals").map(|_| module.path.to_owned()))?;
    let runtime = Scope::of_loaded(&path)?;
    // SAFETY: the C++ ABI declares it so, and lets any thread call it at any time.
    runtime.find(b"__cxa_get_globals").map(|at| unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(at) })
}

/// Naming just the daemon would undo what MPIs set for their single-copy transfers.
pub fn allow_any_tracer() {
    // SAFETY: this option takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0usize, 0usize, 0usize) };
}

/// A socket that the launcher has left open for the library, and the process at its other end.
pub fn launchers_socket() -> Option<(BorrowedFd<'static>, i32)> {
    let descriptor: RawFd = std::env::var("PMI_FD").ok()?.parse().ok()?;
    // SAFETY: if the descriptor is not open, the question below fails. Otherwise it stays open until `MPI_Finalize`.
    let socket = (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) })?;
    let peer = getsockopt(&socket, sockopt::PeerCredentials).ok()?.pid();
    (peer > 0).then_some((socket, peer))
}

struct SpawnPlan {
    command: *const *const c_char,
    variables: *const *const c_char,
    stdin: RawFd,
    stack: *mut c_void,
}

/// Runs `command` as a process that the program cannot notice.
///
/// `fork` would run the program's atfork handlers, and any ordinary child would send it SIGCHLD and
/// turn up in its `wait`. So a helper that shares our memory and has no exit signal starts the
/// command and ends at once, leaving it an orphan.
pub fn spawn_orphan(command: &[CString], variables: &[CString], stdin: BorrowedFd) -> Option<()> {
    const BORROW_MEMORY: c_int = libc::CLONE_VM | libc::CLONE_VFORK;

    extern "C" fn helper(plan: *mut c_void) -> c_int {
        // SAFETY: `plan` is the `SpawnPlan` below, whose owner is suspended until we end.
        unsafe { libc::clone(execute, (*plan.cast::<SpawnPlan>()).stack, BORROW_MEMORY | libc::SIGCHLD, plan) };
        0
    }

    extern "C" fn execute(plan: *mut c_void) -> c_int {
        // SAFETY: as in `helper`. Bare system calls, because the program may have wrapped libc's.
        unsafe {
            let plan = &*plan.cast::<SpawnPlan>();
            libc::syscall(libc::SYS_dup3, plan.stdin, 0, 0);
            libc::syscall(libc::SYS_execve, *plan.command, plan.command, plan.variables);
        }
        127
    }

    let pointers = |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
    let (command, variables): (Vec<_>, Vec<_>) = (pointers(command), pointers(variables));
    let mut stacks = [vec![0u128; STACK_WORDS], vec![0u128; STACK_WORDS]];
    let [helper_stack, stack] = stacks.each_mut().map(|stack| stack.as_mut_ptr_range().end.cast());
    let mut plan =
        SpawnPlan { command: command.as_ptr(), variables: variables.as_ptr(), stdin: stdin.as_raw_fd(), stack };

    // The program's signal handlers must not run in a process that borrows its memory.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).ok()?;
    // The orphan would come back to a subreaper.
    let is_subreaper = prctl::get_child_subreaper() == Ok(true) && prctl::set_child_subreaper(false).is_ok();
    // SAFETY: each child has a stack of its own, and this thread is suspended while they use `plan`.
    let helper = unsafe { libc::clone(helper, helper_stack, BORROW_MEMORY, (&raw mut plan).cast()) };
    let reaped = (helper > 0).then(|| waitpid(Pid::from_raw(helper), Some(WaitPidFlag::__WALL)));
    if is_subreaper {
        let _ = prctl::set_child_subreaper(true);
    }
    mask.thread_set_mask().ok()?;
    reaped?.ok().map(drop)
}
