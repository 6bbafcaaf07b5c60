//! What happens once, on the way into the first `MPI_Init`: make the region, say who we are, and
//! hand it to the daemon.

mod daemon;
mod launch;
#[allow(unsafe_code)]
mod obstacles;
#[allow(unsafe_code)]
mod system;

use std::env;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use mpitask_protocol::abi::{self, Abi};
use mpitask_protocol::calls::Function;
use mpitask_protocol::collective::Op;
use mpitask_protocol::environment;
use mpitask_protocol::predefined::Predefined;
use mpitask_protocol::snapshot::{CommonIdentity, Identity, Loss};
use mpitask_protocol::violation::Checking;
use mpitask_protocol::wire::LastWords;
use mpitask_shm::{REGION_SIZE, RawId, Region, Store, create_region};
use rustc_hash::FxHashMap;

use self::daemon::Daemon;
use self::launch::{identify, number, tell_batch_job};
pub use self::obstacles::{has_obstacle, note_obstacle, obstacle_at_load};
use crate::format::{MpiFormat, ValidHandle};
use crate::loader::{self, Library, Via};
use crate::namesakes::Namesakes;
use crate::queries::{self, Queries};
use crate::rank::{FORKED, Objects, RANK, Rank};
use crate::{check, exit_site, handles, last_words};

/// `init` is the library's function that the program has called. `None` if the process runs unmonitored.
pub fn start(init: usize) -> Option<&'static Rank> {
    RANK.get_or_init(|| register(init).inspect(check::turn_on_if_wanted));
    clear_stack();
    Rank::get()
}

/// A library that reads a variable before setting it must not find our leftovers there.
#[inline(never)]
fn clear_stack() {
    std::hint::black_box(&mut [0u8; 16 << 10]);
}

#[inline(never)]
fn register(init: usize) -> Option<Rank> {
    let library = loader::open_library(init)?;
    // Without the first, nothing has set this process up for monitoring.
    let directory = env::var_os(environment::AGENT).and_then(|_| environment::state_directory())?;
    if let Some(obstacle) = obstacles::obstacle_at_init() {
        note_obstacle(obstacle);
        return None;
    }
    // A layer over a known library has that one's symbols in its scope, but has no wrappers.
    let has_wrappers =
        Function::all().any(|function| library.range.contains(&loader::next(function, Via::Pmpi).addr()));
    let abi = recognise(library).filter(|_| has_wrappers);
    // Hydra ends the job if a rank talks to it and then leaves without a farewell, as another family's would.
    let launch = identify(matches!(abi, Some(Abi::Mpich | Abi::Standard)));
    if number(environment::PTRACE) == Some(1) {
        system::allow_any_tracer();
    }
    let daemon = Daemon::connect(&directory, launch.job)?;
    let explain = |error: &io::Error| match error.kind() {
        io::ErrorKind::FileTooLarge => {
            tell_batch_job(format_args!("raise `ulimit -f` to at least {} MiB", REGION_SIZE.div_ceil(1 << 20)));
        }
        _ => tell_batch_job(format_args!("there is no memory for its records: {error}")),
    };
    let (region, memfd) = create_region(&daemon.key.region_name(std::process::id()), number(environment::TABLE_LIMIT))
        .inspect_err(explain)
        .ok()?;
    if abi.is_none() {
        tell_batch_job(format_args!("{} is not an MPI that mpitask knows", library.file_name));
    }

    let common = CommonIdentity {
        name: mpitask_launch::program_name(env::args_os()),
        world_size: launch.size,
        abi,
        library: abi.and_then(|_| queries::library_version(library)).unwrap_or_else(|| library.file_name.clone()),
        family: launch.family,
        spawned: launch.seems_spawned,
        job: Some(launch.job),
        slurm: launch.slurm,
        checking: abi.filter(|_| check::is_wanted()).map(|_| Checking::Sends),
        ..CommonIdentity::default()
    };
    let identity = Identity {
        rank: launch.rank,
        local_rank: launch.local_rank,
        started: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        library_threads: Default::default(),
        common: common.into(),
    };
    let mut store = Store::new(region);
    store.set_identity(&identity);
    daemon.register(memfd, &directory, &launch);
    // SAFETY: `abi` has been recognised in the library that has the wrappers.
    #[allow(unsafe_code)]
    let format = unsafe { MpiFormat::new(library, abi?) }?;
    new_rank(library, abi?, format, region, store, identity)
}

fn recognise(library: &Library) -> Option<Abi> {
    // MPICH 5 has this function in both of its libraries, and says -1 in the traditional one.
    if queries::abi_major_version(library).is_some_and(|major| major > 0) {
        Some(Abi::Standard)
    } else if library.function("ompi_mpi_comm_world").is_some() {
        Some(Abi::OpenMpi)
    } else {
        library.function("MPIR_Dup_fn").map(|_| Abi::Mpich)
    }
}

/// Handlers run in the reverse order of their arrival. So this must be called as the process starts, to run after all those
/// that may still call `MPI_Finalize`, the libraries' destructors included.
pub fn watch_exit() {
    system::on_exit(leave);
}

extern "C" fn leave(status: std::ffi::c_int, _: usize) {
    let Some(rank) = Rank::get() else { return };
    // Another thread may hold the lock for good, now that the process exits.
    let state = rank.objects.try_lock().ok().map(|it| (it.identity.finalized, it.identity.slurm.is_some()));
    match state {
        Some((true, true)) => _ = last_words::bid_farewell(),
        Some((true, false)) => {}
        _ => {
            // The launcher may kill this rank while it waits.
            system::flush_streams();
            exit_site::note(rank);
            last_words::announce(LastWords::Exit { status: status as u8 });
        }
    }
}

fn new_rank(
    library: &Library,
    abi: Abi,
    format: MpiFormat,
    region: &'static Region,
    mut store: Store,
    identity: Identity,
) -> Option<Rank> {
    extern "C" fn in_forked_child() {
        FORKED.store(true, Relaxed);
        crate::thread::forget_thread();
    }
    system::after_fork(in_forked_child)?;
    if has_obstacle() {
        region.count_loss(Loss::OptionalCalls);
    }
    for datatype in Predefined::all() {
        if let Some(handle) = library.handle(abi, datatype.handle()) {
            handles::bind(&mut store, handle, RawId::predefined(datatype), datatype.size());
        }
    }
    for op in Op::all() {
        if let Some(handle) = library.handle(abi, op.handle()) {
            handles::bind(&mut store, handle, RawId::UNKNOWN, op.id().into());
        }
    }
    Some(Rank {
        region,
        abi,
        format,
        queries: Queries::new(library),
        comm_world: ValidHandle::predefined(library, abi, abi::COMM_WORLD)?,
        comm_self: ValidHandle::predefined(library, abi, abi::COMM_SELF)?,
        comm_null: library.handle(abi, abi::COMM_NULL)?,
        datatype_null: library.handle(abi, abi::DATATYPE_NULL)?,
        group_null: library.handle(abi, abi::GROUP_NULL)?,
        exception_state: system::exception_state(),
        group_limit: number(environment::GROUP_LIMIT),
        objects: Mutex::new(Objects {
            store,
            identity,
            initialized: false,
            sessions: Vec::new(),
            children: FxHashMap::default(),
            namesakes: Namesakes::new(number(environment::TABLE_LIMIT)),
            forming: Vec::new(),
            script_functions: FxHashMap::default(),
            paths: 0,
        }),
    })
}
