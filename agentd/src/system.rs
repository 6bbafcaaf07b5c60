//! Descriptors that arrive from outside, and calls that nix lacks: the only unsafe code of this crate.

use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;

use mpitask_protocol::vitals::ExitStatus;
use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sockopt};
use nix::unistd::{self, Pid};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Cuts every tie to the rank that started us, and takes the listening socket from standard input.
/// A launcher waits for whoever holds one of its pipes, and signals its ranks' process groups.
pub fn detach() -> io::Result<UnixListener> {
    if getsockopt(&io::stdin(), sockopt::AcceptConn) != Ok(true) {
        return Err(io::Error::other("the daemon starts by itself with a job; see `mpitask run`"));
    }
    let _ = unistd::setsid();
    let open: Vec<RawFd> =
        fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process has opened a descriptor yet, so none of these has an owner.
        unsafe { libc::close(descriptor) };
    }
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    unistd::dup2_stderr(&null)?;
    if null.as_raw_fd() <= 2 {
        // The rank had closed that stream, and `null` has become it.
        std::mem::forget(null);
    }
    unistd::chdir("/")?;
    // The rank had all signals blocked when it started us.
    SigSet::from(Signal::SIGPIPE).thread_set_mask()?;

    // The rank's core is busy. The kernel narrows this to the cores that the job may use.
    let mut everywhere = CpuSet::new();
    (0..CpuSet::count()).try_for_each(|cpu| everywhere.set(cpu))?;
    let _ = sched_setaffinity(Pid::from_raw(0), &everywhere);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    Ok(listener)
}

/// Asks for the shortest time slice, with which Linux 6.12 and later give this thread a CPU as soon as it wakes. Its share stays the same.
pub fn wake_promptly() {
    const SHORTEST_SLICE_NANOS: u64 = 100_000;
    // SAFETY: the structure is all integers, and both calls are told its size.
    unsafe {
        let mut settings: libc::sched_attr = std::mem::zeroed();
        let code = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut settings, size_of_val(&settings), 0);
        if code == 0 && settings.sched_policy == libc::SCHED_OTHER as u32 {
            settings.sched_runtime = SHORTEST_SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const settings, 0);
        }
    }
}

/// A connection's first byte, and the descriptor sent with it.
pub fn receive_opening(socket: RawFd) -> io::Result<(u8, Option<File>)> {
    let mut byte = [0];
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let mut control = nix::cmsg_space!(RawFd);
    let message = recvmsg::<()>(socket, &mut buffers, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let mut files = Vec::new();
    for part in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = part {
            // SAFETY: the kernel has just made these descriptors for us.
            files.extend(descriptors.into_iter().map(|descriptor| unsafe { File::from_raw_fd(descriptor) }));
        }
    }
    Ok((byte[0], files.pop()))
}

/// Lets tasks wait until `descriptor` can be read.
pub fn when_readable(descriptor: BorrowedFd<'_>) -> io::Result<AsyncFd<BorrowedFd<'_>>> {
    // SAFETY: the borrow keeps the descriptor open, and the same, for as long as the result lives.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// How the process of `pidfd` ended, once its parent has collected it. Linux keeps that since 6.15.
pub fn collected_status(pidfd: &OwnedFd) -> Option<ExitStatus> {
    // SAFETY: the structure is all integers, and the request states its size.
    let (code, info) = unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = libc::PIDFD_INFO_EXIT.into();
        (libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info), info)
    };
    (code == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then(|| ExitStatus::of_wait(info.exit_code as u16))
}

/// Where a thread keeps the head of its list of robust mutexes, which with glibc is inside its descriptor.
pub fn robust_list(tid: u32) -> Option<u64> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: the kernel writes a pointer and a size, to places of those types.
    let code = unsafe { libc::syscall(libc::SYS_get_robust_list, tid as libc::c_long, &raw mut head, &raw mut length) };
    (code == 0 && head != 0).then_some(head as u64)
}
