//! A running job, which ends when it is dropped.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Reply, eventually};

pub struct Job {
    launcher: Child,
    stdout: File,
    stderr: File,
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The processes below `pid` that have no children.
fn leaves(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| Some(leaves(child)).filter(|below| !below.is_empty()).unwrap_or(vec![child])).collect()
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        Self { launcher: command.spawn().unwrap(), stdout, stderr }
    }

    /// Lets rank 0 past its next `await_go`.
    pub fn go(&mut self) {
        writeln!(self.launcher.stdin.as_mut().unwrap()).unwrap();
    }

    /// Waits for a whole line of output that starts with `start`, and gives the rest of it.
    #[track_caller]
    pub fn await_line(&self, start: &str) -> String {
        let find = |output: &String| {
            output.split_inclusive('\n').find_map(|line| Some(line.strip_prefix(start)?.strip_suffix('\n')?.to_owned()))
        };
        find(&eventually(|| contents(&self.stdout), |output| find(output).is_some())).unwrap()
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        eventually(|| contents(&self.stdout) + &contents(&self.stderr), |output| output.contains(text));
    }

    pub fn close_input(&mut self) {
        self.launcher.stdin = None;
    }

    pub fn output(&self) -> String {
        contents(&self.stdout)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.launcher.id() as i32), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.launcher.try_wait().unwrap().is_none()
    }

    /// Waits for the job to end by itself.
    #[track_caller]
    pub fn finish(mut self) -> Reply {
        let status = eventually(|| self.launcher.try_wait().unwrap(), Option::is_some).unwrap();
        Reply { status: status.code(), stdout: contents(&self.stdout), stderr: contents(&self.stderr) }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the job printed:\n{}{}", contents(&self.stdout), contents(&self.stderr));
        }
        // With its ranks gone, a launcher cleans up after them and leaves.
        let deadline = Instant::now() + Duration::from_secs(5);
        while self.is_running() {
            let ranks = leaves(self.launcher.id());
            ranks.iter().for_each(|rank| _ = kill(Pid::from_raw(*rank as i32), Signal::SIGKILL));
            if Instant::now() > deadline {
                self.launcher.kill().unwrap();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
