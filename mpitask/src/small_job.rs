//! Compiles, starts and ends a small job on whichever MPI is installed, for `demo` and `doctor`.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mpitask_analysis::text::printable;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub const LAUNCH_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Mpi {
    pub compiler: &'static str,
    pub launcher: &'static str,
}

/// Debian installs each MPI under a suffix too.
const CANDIDATES: [Mpi; 4] = [
    Mpi { compiler: "mpicc", launcher: "mpiexec" },
    Mpi { compiler: "mpicc", launcher: "mpirun" },
    Mpi { compiler: "mpicc.openmpi", launcher: "mpiexec.openmpi" },
    Mpi { compiler: "mpicc.mpich", launcher: "mpiexec.mpich" },
];

/// Lets Open MPI run on few cores, and in a container as root.
const PERMISSIONS: [(&str, &str); 4] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

impl Mpi {
    /// With a `launcher` of the user's own, prefers the compiler that has the same suffix.
    pub fn find(launcher: Option<&OsStr>) -> Result<Self> {
        let is_installed = |mpi: &Self| {
            which::which(mpi.compiler).is_ok() && (launcher.is_some() || which::which(mpi.launcher).is_ok())
        };
        let suffix = |name: &OsStr| Path::new(name).extension().map(OsStr::to_owned);
        let installed = CANDIDATES.into_iter().filter(is_installed);
        installed
            .min_by_key(|mpi| launcher.and_then(suffix) != suffix(mpi.compiler.as_ref()))
            .context("no mpicc and mpiexec on the PATH; load an MPI module, or get one with `pip install mpich`")
    }

    /// A command that starts so many ranks, however few cores the machine has.
    pub fn launch(&self, ranks: usize) -> Command {
        let mut command = Command::new(self.launcher);
        command
            .args(["-n", &ranks.to_string()])
            .envs(PERMISSIONS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        command
    }

    pub fn compile(&self, folder: &Path, name: &str, source: &str) -> Result<()> {
        let file = format!("{name}.c");
        fs::write(folder.join(&file), source)?;
        let compiled = Command::new(self.compiler).args(["-g", &file, "-o", name]).current_dir(folder).output()?;
        heed_interrupts()?;
        ensure!(compiled.status.success(), "{} failed:\n{}", self.compiler, String::from_utf8_lossy(&compiled.stderr));
        Ok(())
    }
}

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The ranks spin, so an interrupt must not end us before we have ended the job.
pub fn defer_interrupts() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED))?;
    }
    Ok(())
}

pub fn heed_interrupts() -> Result<()> {
    ensure!(!IS_INTERRUPTED.load(Relaxed), "interrupted");
    Ok(())
}

/// False if `condition` does not come true in time.
pub fn wait_until(patience: Duration, mut condition: impl FnMut() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + patience;
    while Instant::now() < deadline {
        if condition()? {
            return Ok(true);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(false)
}

/// A drop ends the job.
pub struct RunningJob {
    launcher: Child,
    log: PathBuf,
}

impl RunningJob {
    /// The job's output goes to a file in `folder`.
    pub fn start(command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.join("log");
        let output = File::create(&log)?;
        let launcher = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0).spawn();
        let name = || format!("cannot run {}", printable(&command.get_program().to_string_lossy()));
        Ok(Self { launcher: launcher.with_context(name)?, log })
    }

    /// Whether the job ends by itself within `time`. An interrupt does not cut the wait short.
    pub fn await_end(&mut self, time: Duration) -> bool {
        wait_until(time, || Ok(self.launcher.try_wait()?.is_some())).unwrap_or(false)
    }

    pub fn output(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log).lines().map(|line| printable(line) + "\n").collect()
    }

    /// Fails after an interrupt.
    pub fn has_ended(&mut self) -> Result<bool> {
        heed_interrupts()?;
        Ok(self.launcher.try_wait()?.is_some())
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        if matches!(self.launcher.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(self.launcher.id() as i32), Signal::SIGTERM);
        }
        if !self.await_end(LAUNCH_TIME) {
            crate::note(format_args!("the job may still be running; its launcher has pid {}", self.launcher.id()));
        }
    }
}
