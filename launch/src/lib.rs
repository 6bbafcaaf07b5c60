//! Which job a process belongs to, and as which rank, going by what its launcher left behind. The shim asks about its
//! own process, and the client about those that have no shim.
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::fs;

use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::slurm::SlurmId;

#[derive(Clone, Copy)]
pub struct Process<'a> {
    pub pid: u32,
    pub environment: &'a dyn Fn(&str) -> Option<OsString>,
    /// The process at the other end of its `PMI_FD`.
    pub server: Option<i32>,
}

pub struct Launch {
    pub job: JobId,
    pub family: Option<u64>,
    pub rank: Option<WorldRank>,
    pub size: Option<u32>,
    pub local_rank: Option<u32>,
    pub slurm: Option<SlurmId>,
}

/// The variables that may hold rank, size and local rank; the first that is set counts.
type Variables = [&'static [&'static str]; 3];

const HYDRA: Variables = [&["PMI_RANK", "PMI_ID"], &["PMI_SIZE"], &["MPI_LOCALRANKID"]];
const PMIX: Variables = [
    &["PMIX_RANK"],
    &["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"],
    &["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"],
];
const PALS: Variables = [&["PALS_RANKID"], &["PMI_SIZE"], &["PALS_LOCAL_RANKID"]];
const FLUX: Variables = [&["FLUX_TASK_RANK"], &["FLUX_JOB_SIZE"], &["FLUX_TASK_LOCAL_ID"]];
const SLURM: Variables = [&["SLURM_PROCID"], &["SLURM_STEP_NUM_TASKS"], &["SLURM_LOCALID"]];

/// From here on, Slurm's step ids stand for `batch`, `interactive` and the like.
const SPECIAL_STEPS: u32 = 0xffff_fff0;

impl Process<'_> {
    fn number(&self, variable: &str) -> Option<u32> {
        (self.environment)(variable)?.to_str()?.parse().ok()
    }
}

pub fn identify(process: &Process) -> Launch {
    let (Process { pid, environment, server }, number) = (*process, |variable: &str| process.number(variable));
    let hydra = server.and_then(|proxy| hydra_launch(process, proxy));
    let host = nix::unistd::gethostname().unwrap_or_default();
    let named_by = |first: &str, second: &str| Some(fingerprint((environment(first)?, environment(second))));
    let in_step = number("SLURM_STEP_NUM_TASKS").is_some_and(|tasks| tasks > 1);

    // Slurm comes late: under an mpirun inside Slurm, its variables describe the launcher's daemons.
    let candidates = [
        (hydra.map(fingerprint), HYDRA),
        // Open MPI 4's namespace is a short number that repeats; its transport key is random.
        (named_by("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"), PMIX),
        (named_by("PALS_APID", "PBS_JOBID"), PALS),
        (named_by("FLUX_JOB_ID", "FLUX_KVS_NAMESPACE"), FLUX),
        (named_by("SLURM_STEP_ID", "SLURM_JOB_ID").filter(|_| in_step), SLURM),
        (server.map(|pid| fingerprint((&host, pid))).or_else(|| named_by("PMI_PORT", "PMI_JOBID")), HYDRA),
    ];
    let launched = candidates.into_iter().find_map(|(id, variables)| Some((id?, variables)));
    let (id, [rank, size, local_rank]) = match launched {
        Some((id, variables)) => (id, variables.map(|names| names.iter().copied().find_map(number))),
        None => (fingerprint((&host, pid)), [None; 3]),
    };
    // Open MPI 5 numbers the ranks of an oversubscribed host out of order.
    let is_on_one_host = size.is_some() && size == number("OMPI_COMM_WORLD_LOCAL_SIZE");
    let has_mpirun = hydra.is_some() || number("OMPI_COMM_WORLD_SIZE").is_some();
    let slurm = number("SLURM_JOB_ID").map(|job| SlurmId {
        job,
        step: number("SLURM_STEP_ID").filter(|step| !has_mpirun && *step < SPECIAL_STEPS),
        array: number("SLURM_ARRAY_JOB_ID").zip(number("SLURM_ARRAY_TASK_ID")),
    });
    Launch {
        slurm,
        job: JobId((id ^ id >> 32) as u32),
        family: hydra.map(|(family, _)| family).or_else(|| pmix_family(process)),
        rank: rank.map(WorldRank),
        size,
        local_rank: if is_on_one_host { rank } else { local_rank },
    }
}

/// The launcher and the world. Hydra exports no job id, but its proxy's command line names the launcher.
fn hydra_launch(process: &Process, proxy: i32) -> Option<(u64, u64)> {
    let number = |variable| process.number(variable);
    let command = fs::read(format!("/proc/{proxy}/cmdline")).ok()?;
    let option = |name: &[u8]| command.split(|byte| *byte == 0).skip_while(|word| *word != name).nth(1);
    let intel = (process.environment)("I_MPI_HYDRA_UUID").map(OsString::into_encoded_bytes);
    // One proxy serves all worlds since MPICH 4.1, so its `--pgid` does not tell them apart.
    let spawned = number("PMI_SPAWNED").filter(|flag| *flag != 0).map(|_| {
        let is_on_one_host = number("PMI_SIZE") == number("MPI_LOCALNRANKS");
        (number("PMI_SIZE"), is_on_one_host.then(|| first_of_world(process, proxy)))
    });
    Some((fingerprint(option(b"--control-port").or(intel.as_deref())?), fingerprint(spawned)))
}

/// The pid of this world's first process on the host. The proxy starts a world's processes in a row.
fn first_of_world(process: &Process, proxy: i32) -> Option<u32> {
    let parent = |pid: &u32| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let children = fs::read_to_string(format!("/proc/{proxy}/task/{proxy}/children")).ok()?;
    let children: Vec<u32> = children.split_whitespace().filter_map(|pid| pid.parse().ok()).collect();
    let mut ancestors = std::iter::successors(Some(process.pid), parent);
    let own = ancestors.find_map(|pid| children.iter().position(|child| *child == pid))?;
    children.get(own.checked_sub(process.number("MPI_LOCALRANKID")? as usize)?).copied()
}

/// Open MPI 5 numbers a launcher's worlds after an `@`, and Open MPI 4 in the low 16 bits.
fn pmix_family(process: &Process) -> Option<u64> {
    let namespace = (process.environment)("PMIX_NAMESPACE")?.into_string().ok()?;
    let by_name = namespace.rsplit_once('@').map(|(launcher, _)| fingerprint(launcher));
    by_name.or(namespace.parse::<u64>().ok().map(|number| number >> 16))
}
