//! Holds a rank that a signal is ending, until its daemon has kept its stack.
//!
//! The shim's handler only ever stands in for the default action. libc's functions that set a handler come through here: they
//! put ours where the program asks for the default, and report the default where ours is. So no handler is displaced, and no
//! runtime finds one to chain to. A runtime that prints a backtrace and raises the signal again comes to ours after that.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use libc::{SIG_DFL, SIG_ERR, sighandler_t};
use mpitask_protocol::wire::LastWords;

use crate::rank::Rank;
use crate::{callers, last_words};

const FAULTS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];

/// A bit for each signal whose default action the handler stands in for.
static WATCHED: AtomicU32 = AtomicU32::new(0);

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// One of libc's functions, or another preloaded library's.
struct Next(&'static CStr, AtomicUsize);

impl Next {
    fn address(&self) -> usize {
        if self.1.load(Relaxed) == 0 {
            // SAFETY: this only asks.
            self.1.store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) }.addr(), Relaxed);
        }
        self.1.load(Relaxed)
    }
}

static SIGACTION: Next = Next(c"sigaction", AtomicUsize::new(0));

fn next_sigaction() -> Sigaction {
    // SAFETY: that is its type.
    unsafe { transmute::<usize, Sigaction>(SIGACTION.address()) }
}

fn is_watched(signal: c_int) -> bool {
    (1..32).contains(&signal) && WATCHED.load(Relaxed) >> signal & 1 == 1
}

fn own_address() -> sighandler_t {
    on_signal as extern "C" fn(_, _, _) as sighandler_t
}

/// With `handler`, and all signals blocked while it runs.
fn action(handler: sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and the set is ours.
    unsafe {
        let mut action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..zeroed() };
        (handler != SIG_DFL).then(|| libc::sigfillset(&raw mut action.sa_mask));
        action
    }
}

fn current_handler(signal: c_int) -> sighandler_t {
    let mut current = action(SIG_DFL, 0);
    // SAFETY: this only asks.
    unsafe { next_sigaction()(signal, ptr::null(), &raw mut current) };
    current.sa_sigaction
}

fn stand_in(signal: c_int) {
    // SAFETY: `on_signal` takes three arguments, and may run at any moment.
    unsafe { next_sigaction()(signal, &action(own_address(), libc::SA_SIGINFO | libc::SA_ONSTACK), ptr::null_mut()) };
}

/// To be called once MPI has started, and has made its own arrangements.
pub fn watch() {
    // A scheduler kills the daemon as soon as SIGTERM has ended the ranks.
    for signal in FAULTS.into_iter().chain(last_words::is_scheduled().then_some(libc::SIGTERM)) {
        WATCHED.fetch_or(1 << signal, Relaxed);
        if current_handler(signal) == SIG_DFL {
            stand_in(signal);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the arguments are the program's, which libc reads and writes in the same way.
    unsafe {
        let wants_default = is_watched(signal) && new.as_ref().is_some_and(|new| new.sa_sigaction == SIG_DFL);
        let code = next_sigaction()(signal, new, old);
        if let Some(old) = old.as_mut().filter(|old| code == 0 && old.sa_sigaction == own_address()) {
            *old = action(SIG_DFL, 0);
        }
        if code == 0 && wants_default {
            stand_in(signal);
        }
        code
    }
}

macro_rules! like_signal {
    ($($name:ident $symbol:literal)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(signal: c_int, new: sighandler_t) -> sighandler_t {
                // SAFETY: the arguments are the program's.
                unsafe { set_handler(&$name::NEXT, signal, new) }
            }

            mod $name {
                pub static NEXT: super::Next = super::Next($symbol, super::AtomicUsize::new(0));
            }
        )*

        /// Looks up libc's functions, while `dlsym` may be called.
        pub fn prepare() {
            [&SIGACTION, $(&$name::NEXT),*].iter().for_each(|next| _ = next.address());
        }
    };
}

// Strict ISO C gets the second.
like_signal!(signal c"signal" __sysv_signal c"__sysv_signal" sigset c"sigset");

/// # Safety
/// `next` must be like `signal`, and `new` fit for it.
unsafe fn set_handler(next: &Next, signal: c_int, new: sighandler_t) -> sighandler_t {
    type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;
    // SAFETY: the caller vouches for both.
    let old = unsafe { transmute::<usize, Signal>(next.address())(signal, new) };
    if old != SIG_ERR && new == SIG_DFL && is_watched(signal) {
        stand_in(signal);
    }
    if old == own_address() { SIG_DFL } else { old }
}

/// The signal is sent again, to arrive as this returns. So the status and the core file are those of the default action.
extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // Only a runtime that has gone past libc can have found this handler. It takes it for one that lets the program live.
    let is_chained = current_handler(signal) != own_address();
    if is_chained && signal == libc::SIGTERM {
        return;
    }
    // SAFETY: the kernel passes this to a handler with `SA_SIGINFO`.
    let context = (!is_chained).then(|| unsafe { &mut *context.cast::<libc::ucontext_t>() });
    let tid = nix::unistd::gettid().as_raw();
    if let (Some(rank), Some(_)) = (Rank::get(), last_words::socket()) {
        // This is all that is known if the stack cannot be taken.
        let address =
            context.as_deref().map(instruction).filter(|it| signal != libc::SIGTERM && callers::is_programs(*it));
        address.into_iter().for_each(|address| rank.region.note_exit(&[address + 1]));
        // SAFETY: this option takes no pointer. Yama would keep the tracer out.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0usize, 0usize, 0usize) };
        last_words::announce(LastWords::Signal { number: signal as u8, tid: tid as u32 });
    }
    // SAFETY: `info` is the kernel's where `context` is.
    unsafe {
        next_sigaction()(signal, &action(SIG_DFL, 0), ptr::null_mut());
        let is_sent = context.is_some_and(|context| {
            // The signal may have come in a call such as `ppoll`, outside of which it is blocked.
            libc::sigdelset(&raw mut context.uc_sigmask, signal);
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), tid, signal, info) == 0
        });
        if !is_sent {
            libc::raise(signal);
        }
    }
}

fn instruction(context: &libc::ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs.get(libc::REG_RIP as usize).map_or(0, |address| *address as usize);
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
}
