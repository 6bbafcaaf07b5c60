//! The time to print the table for 16 hung ranks, against LAM's `mpitask`. Both jobs run at once, and the
//! two commands take turns.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use xshell::Shell;

use super::processes::{output, running};
use super::{median, verdict};
use crate::install;
use crate::mpi::Mpi;
use crate::workspace::root;

const RANKS: usize = 16;
const RUNS: usize = 300;
const NOBODY: u32 = 65534;

/// Says whether the target is met.
pub fn measure(mpitask: &Path, mpis: &[Mpi], scratch: &Path) -> Result<bool> {
    install::require_packages(&Shell::new()?, &["lam-runtime", "lam4-dev"])?;
    let source = root().join("tests/lam/programs/self.c");
    let lam = Lam::start(&scratch.join("lam"), &source)?;
    let mut theirs = lam.command("/usr/bin/mpitask");
    let mut ours = Command::new(mpitask);
    // Setting a user makes `Command` use `fork`, which is slower, so both are started that way.
    ours.env("MPITASK_DIR", scratch).uid(nix::unistd::geteuid().as_raw());
    theirs.uid(if install::is_root() { NOBODY } else { nix::unistd::geteuid().as_raw() });

    println!("{:<9} {:<9} {:>8} {:>8} {:>7}  TARGET", "MPI", "RANKS", "OURS ms", "LAM ms", "RATIO");
    let mut all_met = true;
    for mpi in mpis {
        let program = mpi.compile("lam/programs/self.c", &[], scratch)?;
        let mut launch = mpi.crowd(RANKS);
        launch.arg(mpitask).arg("run").arg(&program).env("MPITASK_DIR", scratch);
        let mut job = Job { launcher: quiet(&mut launch).spawn()?, ranks: Vec::new() };
        await_hang(&mut theirs)?;
        await_hang(&mut ours)?;
        job.ranks = running(&program)?.iter().flat_map(|pid| pid.parse()).map(Pid::from_raw).collect();
        ensure!(job.ranks.len() == RANKS, "not all ranks were found");

        // Spinning ranks make both commands wait for a core; stopped ones leave only their own cost.
        for (condition, signal) in [("spinning", Signal::SIGCONT), ("stopped", Signal::SIGSTOP)] {
            job.signal(signal);
            let pairs = (0..RUNS).map(|_| Ok((milliseconds(&mut ours)?, milliseconds(&mut theirs)?)));
            let (our_times, their_times): (Vec<f64>, Vec<f64>) = pairs.collect::<Result<_>>()?;
            let (our_time, their_time) = (median(our_times), median(their_times));
            let (ratio, met) = (our_time / their_time, our_time <= their_time);
            println!(
                "{:<9} {condition:<9} {our_time:>8.2} {their_time:>8.2} {ratio:>7.2}  1.00x: {}",
                mpi.name,
                verdict(met)
            );
            all_met &= met;
        }
    }
    Ok(all_met)
}

fn quiet(command: &mut Command) -> &mut Command {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
}

fn milliseconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let rows = output(command)?.lines().count();
    ensure!(rows == RANKS + 1, "{command:?} printed {rows} lines");
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn await_hang(mpitask: &mut Command) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(120);
    while output(mpitask)?.matches(" Recv ").count() < RANKS {
        ensure!(Instant::now() < deadline, "the job did not reach its hang");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

struct Job {
    launcher: Child,
    ranks: Vec<Pid>,
}

impl Job {
    fn signal(&self, signal: Signal) {
        self.ranks.iter().for_each(|rank| _ = kill(*rank, signal));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = kill(Pid::from_raw(self.launcher.id() as i32), Signal::SIGTERM);
        let _ = self.launcher.wait();
    }
}

/// A private LAM on this host, running the hung program.
struct Lam {
    folder: std::path::PathBuf,
    job: Option<Job>,
}

impl Lam {
    fn start(folder: &Path, source: &Path) -> Result<Self> {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o777))?;
        fs::set_permissions(folder.join(".."), Permissions::from_mode(0o755))?;
        fs::write(folder.join("hosts"), "localhost\n")?;
        output(Command::new("mpicc.lam").arg(source).arg("-o").arg(folder.join("self")))?;
        let mut lam = Self { folder: folder.to_owned(), job: None };
        // LAM closes every possible descriptor for each process that it starts. Its `MPI_Init` sends from a pointer that
        // it has not set, and fails on what lazy binding may leave there.
        let mut boot = lam.command("sh");
        boot.args(["-c", "ulimit -Sn 1024 && LD_BIND_NOW=1 exec lamboot hosts"]);
        ensure!(quiet(&mut boot).status()?.success(), "lamboot has failed");
        let mut launch = lam.command("mpirun.lam");
        launch.args(["-np", &RANKS.to_string(), "-ssi", "rpi", "lamd", "-toff", "./self"]);
        lam.job = Some(Job { launcher: quiet(&mut launch).spawn()?, ranks: Vec::new() });
        Ok(lam)
    }

    /// LAM refuses to run as root.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("LAM_MPI_SESSION_PREFIX", &self.folder).env("HOME", &self.folder);
        if install::is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Lam {
    fn drop(&mut self) {
        let _ = quiet(&mut self.command("lamclean")).status();
        self.job = None;
        let _ = quiet(&mut self.command("lamhalt")).status();
    }
}
