//! Which job a process belongs to, and as which rank, going by what its launcher left behind. The shim asks about its
//! own process, and the client about processes that have no shim.
//!
//! The shim links this crate, so it reads the little that it needs of `/proc` itself, without `mpitask-host`.
#![forbid(unsafe_code)]

mod hydra;
mod notice;
mod processes;
mod program_name;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;

use mpitask_protocol::fingerprint;
use mpitask_protocol::ids::{JobId, WorldRank};
use mpitask_protocol::slurm::SlurmId;

pub use crate::notice::say_unmonitored;
pub use crate::program_name::program_name;

#[derive(Clone, Copy)]
pub struct LaunchedProcess<'a> {
    pub pid: u32,
    pub environment: &'a dyn Fn(&str) -> Option<OsString>,
    /// The process at the other end of its `PMI_FD`.
    pub server: Option<i32>,
    /// The socket of `PMI_FD`, if the process is the caller and its MPI is about to use that socket.
    pub socket: Option<BorrowedFd<'a>>,
}

pub struct Launch {
    pub job: JobId,
    pub family: Option<u64>,
    /// The process is in its family's first world, whose ranks get another id than `job` by asking through their socket.
    pub is_founder_unasked: bool,
    /// Going by the environment, which children inherit. Once MPI has started, it knows better.
    pub seems_spawned: bool,
    pub rank: Option<WorldRank>,
    pub size: Option<u32>,
    pub local_rank: Option<u32>,
    pub slurm: Option<SlurmId>,
    /// The process runs under Slurm, PBS, LSF or Flux.
    pub is_scheduled: bool,
}

/// The variables that may hold rank, size and local rank; the first that is set counts.
type Variables = [&'static [&'static str]; 3];

const HYDRA: Variables = [&["PMI_RANK", "PMI_ID"], &["PMI_SIZE"], &["MPI_LOCALRANKID"]];
const PMIX: Variables = [
    &["PMIX_RANK"],
    &["OMPI_COMM_WORLD_SIZE", "JSM_NAMESPACE_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"],
    &[
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "JSM_NAMESPACE_LOCAL_RANK",
        "FLUX_TASK_LOCAL_ID",
        "SLURM_LOCALID",
    ],
];
const PALS: Variables = [&["PALS_RANKID"], &["PMI_SIZE"], &["PALS_LOCAL_RANKID"]];
const FLUX: Variables = [&["FLUX_TASK_RANK"], &["FLUX_JOB_SIZE"], &["FLUX_TASK_LOCAL_ID"]];
const MPIRUN_RSH: Variables =
    [&["PMI_ID"], &["MPIRUN_NPROCS"], &["MV2_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_RANK"]];
const SLURM: Variables = [&["SLURM_PROCID"], &["SLURM_STEP_NUM_TASKS"], &["SLURM_LOCALID"]];

/// From here on, Slurm's step ids stand for `batch`, `interactive` and the like.
const SPECIAL_STEPS: u32 = 0xffff_fff0;

/// What a scheduler says of the allocation. Its own launcher gives these to every rank; an mpirun over ssh does not.
const ALLOCATION: [&str; 9] = [
    "SLURM_CLUSTER_NAME",
    "SLURM_JOB_ID",
    // A requeued job keeps its id, and may count its steps from 0 again.
    "SLURM_RESTART_COUNT",
    "PBS_JOBID",
    "LSB_JOBID",
    "LSB_JOBINDEX",
    "CSM_ALLOCATION_ID",
    // Each `flux batch` is an instance that hands out ids of its own.
    "FLUX_JOB_ID_PATH",
    "FLUX_ENCLOSING_ID",
];

impl LaunchedProcess<'_> {
    fn number(&self, variable: &str) -> Option<u32> {
        (self.environment)(variable)?.to_str()?.parse().ok()
    }

    fn has(&self, variable: &str) -> bool {
        (self.environment)(variable).is_some()
    }

    /// `None` unless `required` is set.
    fn named_by(&self, required: &str, others: &[&[&str]]) -> Option<u64> {
        let others: Vec<_> = others.iter().copied().flatten().map(|name| (self.environment)(name)).collect();
        Some(fingerprint(((self.environment)(required)?, others)))
    }
}

/// The id is the same on all hosts of a world, and another for each launch.
pub fn identify(process: &LaunchedProcess) -> Launch {
    let number = |variable: &str| process.number(variable);
    let hydra = hydra::world(process);
    let in_step = number("SLURM_STEP_NUM_TASKS").is_some_and(|tasks| tasks > 1);
    // Open MPI 5 numbers the ranks of an oversubscribed host out of order.
    let is_on_one_host =
        number("OMPI_COMM_WORLD_SIZE").is_some_and(|size| Some(size) == number("OMPI_COMM_WORLD_LOCAL_SIZE"));
    let rsh = mpirun_rsh(process);

    // Slurm comes late: under an mpirun inside Slurm, its variables describe the launcher's daemons.
    let candidates = [
        (hydra.map(|world| world.id), HYDRA),
        (pmix(process, is_on_one_host), PMIX),
        (process.named_by("PALS_APID", &[&ALLOCATION]), PALS),
        (flux(process), FLUX),
        (rsh, MPIRUN_RSH),
        (process.named_by("SLURM_STEP_ID", &[&ALLOCATION]).filter(|_| in_step), SLURM),
        (process.server.map(|pid| processes::identity(pid as u32)), HYDRA),
        (hydra::by_port(process).or_else(|| process.named_by("PMI_PORT", &[&["PMI_JOBID"]])), HYDRA),
    ];
    let launched = candidates.into_iter().find_map(|(id, variables)| Some((id?, variables)));
    let (id, [rank, size, local_rank]) = match launched {
        Some((id, variables)) => (id, variables.map(|names| names.iter().copied().find_map(number))),
        None => (processes::identity(process.pid), [None; 3]),
    };
    let has_mpirun = hydra.is_some() || rsh.is_some() || process.has("OMPI_COMM_WORLD_SIZE");
    let slurm = number("SLURM_JOB_ID").map(|job| SlurmId {
        job,
        step: number("SLURM_STEP_ID").filter(|step| !has_mpirun && *step < SPECIAL_STEPS),
        array: number("SLURM_ARRAY_JOB_ID").zip(number("SLURM_ARRAY_TASK_ID")),
    });
    Launch {
        slurm,
        is_scheduled: ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"].iter().any(|name| process.has(name)),
        job: JobId((id ^ id >> 32) as u32),
        family: hydra.map(|world| world.launcher).or_else(|| pmix_family(process)),
        is_founder_unasked: hydra.is_some_and(|world| world.is_founder_unasked),
        seems_spawned: process.has("OMPI_PARENT_PORT") || process.number("PMI_SPAWNED").is_some_and(|flag| flag != 0),
        rank: rank.map(WorldRank),
        size,
        local_rank: if is_on_one_host { rank } else { local_rank },
    }
}

/// A worker of PyTorch's launcher. Whatever has started that has given all workers of a node the same rank.
pub fn torchrun(process: &LaunchedProcess) -> Option<Launch> {
    let names = ["MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT"];
    let id = process.named_by("TORCHELASTIC_RUN_ID", &[&names])?;
    Some(Launch {
        job: JobId((id ^ id >> 32) as u32),
        family: None,
        is_founder_unasked: false,
        rank: Some(WorldRank(process.number("RANK")?)),
        size: process.number("WORLD_SIZE"),
        local_rank: process.number("LOCAL_RANK"),
        ..identify(process)
    })
}

fn pmix(process: &LaunchedProcess, is_on_one_host: bool) -> Option<u64> {
    const TRANSPORT_KEY: &str = "OMPI_MCA_orte_precondition_transports";
    let others: &[&str] = if (process.environment)("PMIX_NAMESPACE")?.as_encoded_bytes().contains(&b'@') {
        // Open MPI 5's namespace has the launcher's host and pid, which repeat in containers. The address has a port.
        if is_on_one_host { &[TRANSPORT_KEY, "PMIX_SERVER_URI4"] } else { &[TRANSPORT_KEY] }
    } else if process.has("OMPI_MCA_orte_hnp_uri") && process.has(TRANSPORT_KEY) {
        // Open MPI 4's namespace is a short number; the key is random.
        &[TRANSPORT_KEY]
    } else {
        // The namespace of srun, jsrun or Flux may be no more than the number of a step.
        return process.named_by("PMIX_NAMESPACE", &[&[TRANSPORT_KEY], &ALLOCATION]);
    };
    process.named_by("PMIX_NAMESPACE", &[others])
}

fn flux(process: &LaunchedProcess) -> Option<u64> {
    // Only the broker's address tells apart two instances that are no jobs themselves, but each host has its own.
    let broker: &[&str] = if process.number("FLUX_JOB_NNODES") == Some(1) { &["FLUX_URI"] } else { &[] };
    process.named_by("FLUX_JOB_ID", &[&["FLUX_KVS_NAMESPACE"], broker, &ALLOCATION])
}

/// MVAPICH's launcher, whose `PMI_PORT` is another on each host. `MPIRUN_ID` is its pid.
fn mpirun_rsh(process: &LaunchedProcess) -> Option<u64> {
    // In a launch tree, each host has its parent's address in these variables.
    let is_tree = process.number("USE_LINEAR_SSH") == Some(0);
    let address: &[&str] = if is_tree { &[] } else { &["MPISPAWN_MPIRUN_HOST", "MPISPAWN_MPIRUN_PORT"] };
    process.named_by("MPIRUN_ID", &[&["MPIRUN_NPROCS"], address]).filter(|_| process.has("PMI_PORT"))
}

/// Open MPI 5 numbers a launcher's worlds after an `@`, and Open MPI 4 in the low 16 bits.
fn pmix_family(process: &LaunchedProcess) -> Option<u64> {
    let namespace = (process.environment)("PMIX_NAMESPACE")?.into_string().ok()?;
    let by_name = namespace.rsplit_once('@').map(|(launcher, _)| fingerprint(launcher));
    by_name.or(namespace.parse::<u64>().ok().map(|number| number >> 16))
}

#[cfg(test)]
mod tests;
