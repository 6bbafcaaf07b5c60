//! A line on the terminal that says how far a slow answer has come. It is taken away before anything else is written.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use mpitask_client::Progress;

const PATIENCE: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_millis(200);

/// How many columns the line takes. `None` unless there may be one.
static WIDTH: Mutex<Option<usize>> = Mutex::new(None);

fn width() -> MutexGuard<'static, Option<usize>> {
    WIDTH.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn show(progress: Arc<Progress>) {
    let draw = move || {
        let mut shown = width();
        let (answered, asked) = progress.nodes();
        let text = match asked {
            // Until then, ssh may be asking for a password.
            0 => return shown.is_some(),
            _ if answered < asked => format!("mpitask: {answered} of {asked} nodes have answered"),
            _ => "mpitask: working on the answers".to_owned(),
        };
        shown.as_mut().map(|old| (write!(io::stderr(), "\r{text:0$}", *old), *old = text.len().max(*old))).is_some()
    };
    if io::stderr().is_terminal() {
        *width() = Some(0);
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(PATIENCE);
            while draw() {
                thread::sleep(PERIOD);
            }
        });
    }
}

pub fn end() {
    if let Some(old @ 1..) = width().take() {
        let _ = write!(io::stderr(), "\r{:old$}\r", "");
    }
}

/// Ends the line before it writes.
pub struct Output<W>(pub W);

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        end();
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        end();
        self.0.flush()
    }
}
