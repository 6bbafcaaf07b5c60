//! How much data a collective moves whose counts are given for each member. Analysis allows it time by that.

use mpitask_protocol::calls::{Flow, Kind, Role};

use super::arguments;
use crate::format::MpiFormat;
use crate::handles::look_up;
use crate::invocation::Invocation;

/// What this rank receives, or as a root sends, rounded up. `None` where the counts mean nothing on this rank.
pub fn kibibytes(format: MpiFormat, call: &Invocation) -> Option<i32> {
    let comm = look_up(arguments::comm_handle(format, call)?);
    let (spec, lengths) = (call.spec(), comm.lengths());
    if call.get(Role::Root).is_some_and(|root| !arguments::is_root(format, comm, root.int())) {
        return None;
    }
    let members = match spec.kind {
        Kind::Collective(Flow::Neighbors) => lengths.sources,
        _ if spec.has(Role::Op) => lengths.local,
        _ => lengths.peers,
    };
    let size = |datatype: u64| look_up(format.handle(datatype)).size().max(0);
    let common_size = call.get(Role::RootType).or(call.get(Role::Type)).map(|datatype| size(datatype.word()));
    let bytes = if let Some(count) = call.get(Role::Share) {
        count.number(spec.wide).max(0).saturating_mul(common_size?).saturating_mul(members.into())
    } else {
        let counts = call.get(Role::Shares)?;
        #[allow(unsafe_code)]
        let share = |member: usize| {
            // SAFETY: on this rank, both arrays have an element for each of the `members` of the call's communicator.
            let count = unsafe { counts.number_at(member, spec.wide) }.filter(|count| *count > 0)?;
            // SAFETY: as above.
            let own_size = || Some(size(unsafe { call.get(Role::Types)?.handle_at(member, format.is_wide()) }?));
            Some(count.saturating_mul(common_size.or_else(own_size)?))
        };
        (0..members as usize).filter_map(share).fold(0, i64::saturating_add)
    };
    Some(i32::try_from((bytes as u64).div_ceil(1024)).unwrap_or(i32::MAX))
}
