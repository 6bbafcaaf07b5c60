//! Stops one thread for a moment.
//!
//! `PTRACE_SEIZE` sends no signal, and the kernel resumes a thread when its tracer ends for whatever reason. Each pause
//! has a tracing thread of its own, so ending that thread is the way out of every case that is not the usual one. Nothing
//! here waits for the thread with `wait`, which would take a signal that is on its way to it.

use std::io;
use std::thread::{Builder, scope, sleep};
use std::time::{Duration, Instant};

use framehop::UnwindRegsNative;
use nix::errno::Errno;
use nix::libc::{PTRACE_EVENT_STOP, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;

/// A thread stops only once it has a CPU. Until then it is not held up by us.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(50);
/// Another mpitask may have the thread paused just now.
const ATTEMPTS: u32 = 10;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    /// The frame pointer and the link register, or 0 if they are not known.
    pub frame: u64,
    pub link: u64,
    /// By their numbers in DWARF, if the thread was stopped.
    pub general: Option<[u64; 32]>,
}

/// `copy` runs while thread `tid` is stopped, and must not wait for anything.
pub fn briefly<T: Send>(tid: u32, copy: impl FnOnce(Registers) -> T + Send) -> io::Result<T> {
    let thread = Pid::from_raw(tid as i32);
    let trace = move || {
        seize(thread)?;
        ptrace::interrupt(thread)?;
        let registers = await_stop(thread)?;
        let is_ours = ptrace::getsiginfo(thread).is_ok_and(|stop| stop.si_code >> 8 == PTRACE_EVENT_STOP);
        #[cfg(target_arch = "x86_64")]
        resume_interrupted_call(thread, registers);
        let copied = copy(Registers::from(registers));
        if is_ours {
            let _ = ptrace::detach(thread, None);
        }
        Ok(copied)
    };
    scope(|scope| Builder::new().spawn_scoped(scope, trace)?.join().map_err(|_| io::ErrorKind::Other)?)
}

fn seize(thread: Pid) -> nix::Result<()> {
    for _ in 1..ATTEMPTS {
        match ptrace::seize(thread, ptrace::Options::empty()) {
            Err(Errno::EPERM) => sleep(BETWEEN_ATTEMPTS),
            outcome => return outcome,
        }
    }
    ptrace::seize(thread, ptrace::Options::empty())
}

fn await_stop(thread: Pid) -> io::Result<user_regs_struct> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match ptrace::getregs(thread) {
            Err(Errno::ESRCH) if Instant::now() < deadline => sleep(POLL),
            Err(Errno::ESRCH) => return Err(io::ErrorKind::TimedOut.into()),
            outcome => return Ok(outcome?),
        }
    }
}

/// A thread that was running may have entered one of the calls that a stop makes fail. The thread is made to repeat the call,
/// unless a handler runs first, as the kernel does for the others.
#[cfg(target_arch = "x86_64")]
fn resume_interrupted_call(thread: Pid, registers: user_regs_struct) {
    use nix::libc::*;
    const ERESTARTNOHAND: i64 = 514;
    let failing = [
        [SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_semop, SYS_semtimedop, SYS_rt_sigtimedwait],
        [SYS_io_getevents, SYS_accept, SYS_accept4, SYS_read, SYS_readv, SYS_recvfrom],
        [SYS_recvmsg, SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_io_uring_enter],
    ];
    if registers.rax as i64 == -i64::from(EINTR) && failing.as_flattened().contains(&(registers.orig_rax as i64)) {
        let _ = ptrace::setregs(thread, user_regs_struct { rax: -ERESTARTNOHAND as u64, ..registers });
    }
}

impl From<user_regs_struct> for Registers {
    #[cfg(target_arch = "x86_64")]
    fn from(all: user_regs_struct) -> Self {
        let user_regs_struct {
            rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip, ..
        } = all;
        let listed = [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip];
        let general = Some(std::array::from_fn(|number| listed.get(number).copied().unwrap_or(0)));
        Self { instruction: rip, stack: rsp, frame: rbp, link: 0, general }
    }

    #[cfg(target_arch = "aarch64")]
    fn from(all: user_regs_struct) -> Self {
        let general = Some(std::array::from_fn(|number| all.regs.get(number).copied().unwrap_or(all.sp)));
        Self { instruction: all.pc, stack: all.sp, frame: all.regs[29], link: all.regs[30], general }
    }
}

impl From<Registers> for UnwindRegsNative {
    fn from(Registers { instruction, stack, frame, link, .. }: Registers) -> Self {
        Self::new(if cfg!(target_arch = "aarch64") { link } else { instruction }, stack, frame)
    }
}
