//! Naming and freeing, which are the same for communicators, windows, files and datatypes.

use std::ffi::c_int;

use mpitask_protocol::calls::Role;
use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::Origin;
use mpitask_shm::Object;

use super::arguments::object_handle;
use crate::handles::{self, look_up};
use crate::invocation::{Invocation, SUCCESS};
use crate::rank::Rank;

/// The largest `MPI_MAX_OBJECT_NAME`.
const LONGEST_NAME: usize = 128;

#[inline(always)]
pub fn origin(call: &Invocation) -> Origin {
    Origin { function: call.function, site: Site(call.site as u64) }
}

pub fn rename(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let code = run();
    if code == SUCCESS
        && let Some(id) = object_handle(rank.format, call).map(|handle| look_up(handle).id())
        && let Some(mut object) = rank.region.object(id)
    {
        let given = call.name().unwrap_or_default();
        let name =
            Some(given.trim_end().chars().take(LONGEST_NAME).collect::<String>()).filter(|name| !name.is_empty());
        match &mut object {
            Object::Communicator(communicator) => communicator.name = name,
            Object::Datatype(datatype) => datatype.name = name,
        }
        rank.objects().store.update(id, &object);
    }
    code
}

#[inline(always)]
pub fn free(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let freed = object_handle(rank.format, call).map(|handle| (handle, look_up(handle).id()));
    let code = run();
    if let Some((handle, id)) = freed.filter(|_| code == SUCCESS) {
        if call.spec().has(Role::WinAt) {
            rank.region.forget_window(id);
        }
        let mut objects = rank.objects();
        if !call.spec().has(Role::TypeAt) {
            objects.children.remove(&id.0);
        }
        handles::unbind(&mut objects.store, handle, id);
    }
    code
}
