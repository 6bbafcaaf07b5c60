//! The start and end of MPI, in the world model and with sessions.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::ids::WorldRank;

use super::communicators;
use crate::invocation::{Invocation, SUCCESS};
use crate::rank::{CONCURRENT, Rank};

pub fn record(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let kind = call.spec().kind;
    if kind == Kind::SessionFinalize {
        let ending = call.handle_behind(Role::SessionAt, rank.format);
        rank.objects().sessions.retain(|live| Some(live.raw()) != ending);
    }
    let earlier_threads = matches!(kind, Kind::Init | Kind::SessionInit).then(threads);
    let code = run();
    if code != SUCCESS {
        return code;
    }
    {
        let mut objects = rank.objects();
        match kind {
            Kind::Init => objects.initialized = true,
            Kind::Finalize => objects.initialized = false,
            _ => objects.sessions.extend(call.made(rank.format)),
        }
        let finalized = !objects.initialized && objects.sessions.is_empty();
        objects.change_identity(|identity| {
            (identity.finishing, identity.finalized) = (finalized, finalized);
            identity.may_resume = kind == Kind::SessionFinalize;
        });
    }
    if let Some(earlier_threads) = earlier_threads {
        let has_sessions = !rank.objects().sessions.is_empty();
        let multiple = rank.abi.constants().thread_multiple;
        let concurrent = has_sessions || rank.queries.thread_level().is_none_or(|level| level >= multiple);
        CONCURRENT.store(concurrent, Relaxed);
        let threads = threads();
        rank.objects().change_identity(|identity| {
            identity.concurrent = concurrent;
            // Another thread of the program's may have started one meanwhile, which could call MPI.
            let was_alone = earlier_threads.iter().filter(|tid| !identity.library_threads.contains(tid)).count() == 1;
            identity.library_threads.retain(|tid| threads.contains(tid));
            if was_alone || !concurrent {
                identity.library_threads.extend(threads.iter().filter(|tid| !earlier_threads.contains(tid)));
            }
        });
        learn_rank(rank);
        crate::fatal_signals::watch();
    }
    if kind == Kind::Init {
        communicators::add_predefined(rank);
        // `MPI_Finalize` begins by deleting the attributes of SELF, and in MPICH then those of WORLD.
        let last = if rank.abi == Abi::Mpich { rank.comm_world } else { rank.comm_self };
        rank.queries.on_deletion(last, callbacks_have_run);
    }
    code
}

extern "C" fn callbacks_have_run() -> c_int {
    if let Some(mut objects) = Rank::get().map(Rank::objects).filter(|objects| objects.sessions.is_empty()) {
        objects.change_identity(|identity| identity.finishing = true);
    }
    SUCCESS
}

fn threads() -> Vec<u32> {
    let entries = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn learn_rank(rank: &Rank) {
    if let Some((Some(own), Some(size))) = rank.world().map(|world| (world.own_rank(), world.size())) {
        rank.objects().change_identity(|identity| {
            identity.launched_size = identity.launched_size.or(identity.world_size.filter(|it| size == 1 && *it > 1));
            (identity.rank, identity.world_size) = (Some(WorldRank(own)), Some(size));
        });
    }
}
