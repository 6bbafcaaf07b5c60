//! Picks from a call's arguments what is published.

use mpitask_protocol::calls::Role;
use mpitask_shm::{RawCall, RawId, RawTransfer};

use crate::format::MpiFormat;
use crate::handles::{KnownObject, look_up};
use crate::invocation::Invocation;

/// The handle of the communicator, window or file that the call acts on.
#[inline(always)]
pub fn comm_handle(format: MpiFormat, call: &Invocation) -> Option<u64> {
    let spec = call.spec();
    if let Some(given) = call.get(Role::Comm).or(call.get(Role::Win)) {
        Some(format.handle(given.word()))
    } else if spec.has(Role::CommAt) {
        call.handle_behind(Role::CommAt, format)
    } else if spec.has(Role::WinAt) {
        call.handle_behind(Role::WinAt, format)
    } else if spec.has(Role::FileAt) {
        call.handle_behind(Role::FileAt, format)
    } else {
        call.get(Role::File).map(|file| file.word())
    }
}

/// The handle of the object that the call acts on, which may also be a datatype.
#[inline(always)]
pub fn object_handle(format: MpiFormat, call: &Invocation) -> Option<u64> {
    let given = call.get(Role::Type).map(|datatype| format.handle(datatype.word()));
    comm_handle(format, call).or(given).or(call.handle_behind(Role::TypeAt, format))
}

#[inline(always)]
pub fn describe(format: MpiFormat, call: &Invocation) -> RawCall {
    describe_with_comm(format, call).0
}

/// Also gives what [`comm_handle`] stands for.
#[inline(always)]
pub fn describe_with_comm(format: MpiFormat, call: &Invocation) -> (RawCall, Option<KnownObject>) {
    let given = comm_handle(format, call).map(look_up);
    let mut comm = given;
    let mut second = None;
    if call.spec().has(Role::Type2) {
        second = Some(half(format, call, [Role::Peer2, Role::Tag2, Role::Count2, Role::Type2]));
    }
    // The leaders of `MPI_Intercomm_create` wait for each other, on the peer communicator.
    if let (Some(leader), Some(peer_comm)) = (call.get(Role::Leader), call.get(Role::PeerComm))
        && comm.is_some_and(|local| local.own_rank() == i64::from(leader.int()))
    {
        comm = Some(look_up(format.handle(peer_comm.word())));
        second = Some(envelope(call, Role::Peer2, Role::Key));
    }
    let mut transfer = half(format, call, [Role::Peer, Role::Tag, Role::Count, Role::Type]);
    if let Some(comm) = given {
        choose_side(format, call, comm, &mut transfer);
    }
    let detail = match call.get(Role::Op).filter(|_| call.spec().is_collective()) {
        Some(op) => (look_up(format.handle(op.word())).op_id() + 1) as u8 as u64,
        None => call.get(Role::Lock).or(call.get(Role::Partitions)).map_or(0, |number| number.word()),
    };
    let comm = comm.map_or(RawId::ABSENT, KnownObject::id);
    (RawCall { function: call.function, site: call.site, comm, transfer, second, detail }, given)
}

/// A hash of what all members must agree on in a collective. The two sides of an intercommunicator
/// differ in all but the function.
#[inline(always)]
pub fn signature(format: MpiFormat, call: &Invocation, comm: KnownObject, described: &RawCall) -> u64 {
    let (spec, transfer) = (call.spec(), &described.transfer);
    if comm.own_rank() < 0 {
        return spec.family;
    }
    let own_side = if i64::from(transfer.peer) == comm.own_rank() { call.get(Role::RootType) } else { None };
    let datatype = own_side.or(call.get(Role::Type)).filter(|_| spec.has_uniform_size());
    let bytes =
        datatype.map_or(0, |datatype| transfer.count.wrapping_mul(look_up(format.handle(datatype.word())).size()));
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    mix(mix(spec.family, (transfer.peer as u64) << 8 | described.detail), bytes as u64)
}

#[inline(always)]
pub fn envelope(call: &Invocation, peer: Role, tag: Role) -> RawTransfer {
    let absent = RawTransfer::ABSENT;
    RawTransfer {
        peer: call.get(peer).map_or(absent.peer, |peer| peer.int()),
        tag: call.get(tag).map_or(absent.tag, |tag| tag.int()),
        ..absent
    }
}

#[inline(always)]
fn half(format: MpiFormat, call: &Invocation, [peer, tag, count, datatype]: [Role; 4]) -> RawTransfer {
    let mut half = envelope(call, peer, tag);
    if let Some(count) = call.get(count) {
        half.count = count.number(call.spec().wide);
    }
    if let Some(datatype) = call.get(datatype) {
        half.datatype = look_up(format.handle(datatype.word())).id();
    }
    half
}

#[inline(always)]
pub fn is_root(format: MpiFormat, comm: KnownObject, root: i32) -> bool {
    root == format.root || root >= 0 && i64::from(root) == comm.own_rank()
}

/// In a collective, only some arguments mean anything on a given rank, and the rest may be garbage.
/// `comm` is the call's own.
#[inline(always)]
fn choose_side(format: MpiFormat, call: &Invocation, comm: KnownObject, transfer: &mut RawTransfer) {
    if call.spec().has(Role::Counts) {
        transfer.count = own_count(call, comm, Role::Counts).unwrap_or(RawTransfer::ABSENT.count);
    }
    let Some(root) = call.get(Role::Root).map(|root| root.int()) else { return };
    if root == format.proc_null {
        *transfer = RawTransfer::ABSENT;
    } else if is_root(format, comm, root) && call.spec().has(Role::RootType) {
        *transfer = half(format, call, [Role::Peer, Role::Tag, Role::RootCount, Role::RootType]);
        transfer.count = own_count(call, comm, Role::RootCounts).unwrap_or(transfer.count);
    }
    transfer.peer = root;
}

/// Not a closure: one that is left out of line would keep `call` in memory, even in wrappers that never come here.
#[inline(always)]
#[allow(unsafe_code)]
fn own_count(call: &Invocation, comm: KnownObject, counts: Role) -> Option<i64> {
    // SAFETY: these arrays have a count for each member of `comm`, and that of the root is read only by the root.
    unsafe { call.get(counts)?.number_at(usize::try_from(comm.own_rank()).ok()?, call.spec().wide) }
}
