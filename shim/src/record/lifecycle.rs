//! The start and end of MPI, in the world model and with sessions.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::ids::WorldRank;

use super::{SUCCESS, communicators};
use crate::entry::Invocation;
use crate::rank::{CONCURRENT, Rank};

pub fn record(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let session = |role| call.get(role)?.handle_at(0, rank.format.wide());
    let kind = call.spec().kind;
    if kind == Kind::SessionFinalize {
        let ending = session(Role::SessionAt);
        rank.objects().sessions.retain(|live| Some(*live) != ending);
    }
    let code = run();
    if code != SUCCESS {
        return code;
    }
    {
        let mut objects = rank.objects();
        match kind {
            Kind::Init => objects.initialized = true,
            Kind::Finalize => objects.initialized = false,
            _ => objects.sessions.extend(session(Role::New)),
        }
        let finalized = !objects.initialized && objects.sessions.is_empty();
        objects.change_identity(|identity| identity.finalized = finalized);
    }
    if matches!(kind, Kind::Init | Kind::SessionInit) {
        let has_sessions = !rank.objects().sessions.is_empty();
        let multiple = rank.abi.constants().thread_multiple;
        CONCURRENT.store(has_sessions || rank.queries.thread_level().is_none_or(|level| level >= multiple), Relaxed);
        learn_rank(rank);
    }
    if kind == Kind::Init {
        communicators::add_predefined(rank);
    }
    code
}

fn learn_rank(rank: &Rank) {
    if let Some((Some(own), Some(size))) = rank.world().map(|world| (world.own_rank(), world.size())) {
        rank.objects().change_identity(|identity| {
            (identity.rank, identity.world_size) = (Some(WorldRank(own)), Some(size));
        });
    }
}
