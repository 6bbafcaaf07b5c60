//! `MPITASK_LOG`: the file to which the daemon and the tracer append their own failures, having no stderr.
//!
//! A thread of its own writes the lines, since the file may be on a file system that hangs. A line that cannot be
//! written is lost, and nothing else happens.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use std::{env, panic, thread};

use log::{LevelFilter, Log, Metadata, Record};
use mpitask_protocol::environment;
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::sys::signal::SigSet;

/// The most lines that one process writes from one place in the code.
const MOST_REPEATS: u32 = 10;
/// A file of this many bytes is not appended to. Each request for stacks starts a new tracer, with new counts.
const LARGEST_FILE: u64 = 16 << 20;
/// How long an ending process waits for its last lines to be written.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// The file that the environment names. The first call fixes the directory that a relative path starts from.
pub fn path() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::path::absolute(env::var_os(environment::LOG)?).ok());
    PATH.as_deref()
}

/// Dropping this waits briefly for the lines that have not been written yet.
pub struct LogFile(());

impl LogFile {
    /// Sends the warnings and errors of the `log` crate, and panics, to `path`. `writer` says who this process is.
    pub fn start(path: &Path, writer: &str) -> Option<Self> {
        log::set_logger(Box::leak(Box::new(Logger::start(path.to_owned(), writer).ok()?))).ok()?;
        log::set_max_level(LevelFilter::Warn);
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            log::error!("{panic}");
            usual_hook(panic);
        }));
        Some(Self(()))
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        log::logger().flush();
    }
}

enum WriterTask {
    Append(String),
    Confirm(Sender<()>),
}

type SourceLine = (Option<&'static str>, Option<u32>);

struct Logger {
    /// The host, the pid and the writer.
    prefix: String,
    tasks: Sender<WriterTask>,
    /// How many records have come from each place in the code.
    counts: Mutex<BTreeMap<SourceLine, u32>>,
}

impl Logger {
    fn start(path: PathBuf, writer: &str) -> io::Result<Self> {
        let (tasks, inbox) = channel();
        thread::Builder::new().spawn(move || {
            // Past `ulimit -f`, a write would otherwise end the process with SIGXFSZ.
            let _ = SigSet::all().thread_block();
            for task in inbox {
                match task {
                    WriterTask::Append(line) => _ = append(&path, &line),
                    WriterTask::Confirm(waiter) => _ = waiter.send(()),
                }
            }
        })?;
        let prefix = format!("{} pid {} ({writer})", nix::unistd::gethostname()?.display(), std::process::id());
        Ok(Self { prefix, tasks, counts: Mutex::default() })
    }
}

impl Log for Logger {
    /// The libraries that we use log too, and about things that are no failures of ours.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("mpitask")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let count = {
            let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
            let count = counts.entry((record.file_static(), record.line())).or_default();
            *count = count.saturating_add(1);
            *count
        };
        if count <= MOST_REPEATS {
            let time = humantime::format_rfc3339_millis(SystemTime::now());
            let remark = if count == MOST_REPEATS { " (further lines of this kind are left out)" } else { "" };
            let line = format!("{time} {}: {}{remark}", self.prefix, record.args()).replace(char::is_control, " ");
            let _ = self.tasks.send(WriterTask::Append(line + "\n"));
        }
    }

    fn flush(&self) {
        let (waiter, confirmation) = channel();
        let _ = self.tasks.send(WriterTask::Confirm(waiter));
        let _ = confirmation.recv_timeout(FLUSH_TIME);
    }
}

/// One write, so that the lines of several processes do not mix.
fn append(path: &Path, line: &str) -> io::Result<()> {
    // Opening a pipe that has no reader would block.
    let mut file =
        File::options().append(true).create(true).mode(0o600).custom_flags(O_NONBLOCK | O_NOCTTY).open(path)?;
    let metadata = file.metadata()?;
    // Only a regular file will do: `/dev/stdout` is where the tracer writes its stacks.
    if metadata.is_file() && metadata.len() < LARGEST_FILE { file.write_all(line.as_bytes()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Logs `text` from each of the source lines `lines`.
    fn log_to(path: &Path, target: &str, text: &str, lines: impl IntoIterator<Item = u32>) {
        let logger = Logger::start(path.to_owned(), "test").unwrap();
        for line in lines {
            logger.log(&Record::builder().target(target).line(Some(line)).args(format_args!("{text}")).build());
        }
        // Unlike `flush`, this waits however busy the machine is.
        let (waiter, confirmation) = channel();
        logger.tasks.send(WriterTask::Confirm(waiter)).unwrap();
        confirmation.recv_timeout(Duration::from_secs(60)).unwrap();
    }

    #[test]
    fn a_repeating_error_is_cut_off_and_does_not_hide_another() {
        let file = tempfile::NamedTempFile::new().unwrap();
        log_to(file.path(), "mpitask_agentd", "two\nlines", [1; 1000].into_iter().chain([2]));
        let log = fs::read_to_string(&file).unwrap();
        let texts: Vec<&str> = log.lines().map(|line| line.split_once("(test): ").unwrap().1).collect();
        assert_eq!(texts[8..], ["two lines", "two lines (further lines of this kind are left out)", "two lines"]);
    }

    #[test]
    fn a_panic_is_logged_with_its_place() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let _log = LogFile::start(file.path(), "test").unwrap();
        thread::spawn(|| panic!("out of luck")).join().unwrap_err();
        // On a busy machine, one flush may give up before the line is written.
        (0..60).take_while(|_| fs::read(&file).unwrap().is_empty()).for_each(|_| log::logger().flush());
        let log = fs::read_to_string(&file).unwrap();
        assert!(log.contains(file!()) && log.ends_with("out of luck\n"), "{log}");
    }

    #[test]
    fn a_large_file_does_not_grow() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(LARGEST_FILE).unwrap();
        log_to(file.path(), "mpitask_agentd", "error", [1]);
        assert_eq!(file.as_file().metadata().unwrap().len(), LARGEST_FILE);
    }

    #[test]
    fn what_libraries_log_makes_no_file() {
        let scratch = tempfile::tempdir().unwrap();
        log_to(&scratch.path().join("log"), "rustls", "alert", [1]);
        assert!(!scratch.path().join("log").exists());
    }

    #[test]
    fn a_pipe_without_a_reader_is_an_error_and_no_wait() {
        let scratch = tempfile::tempdir().unwrap();
        let pipe = scratch.path().join("pipe");
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(append(&pipe, "error\n").unwrap_err().raw_os_error(), Some(nix::libc::ENXIO));
    }
}
