//! Calls and communicators, as the shim describes them.

use std::collections::HashMap;
use std::sync::LazyLock;

use mpitask_protocol::calls::Function;
use mpitask_protocol::collective::Op;
use mpitask_protocol::communicator::{CommKind, Communicator, Members};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::fingerprint;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, CommRank, ObjectId, Peer, RelativeRank, Site, Tag};
use mpitask_protocol::predefined::Predefined;
use mpitask_protocol::snapshot::{Call, Detail, Origin, Transfer};

pub const WORLD: ObjectId = ObjectId(1);
pub const SELF: ObjectId = ObjectId(2);
/// Where the executable is loaded.
pub const TEXT: u64 = 0x5555_0000_0000;
pub const BYTES_PER_LINE: u64 = 0x1000;

static FUNCTIONS: LazyLock<HashMap<&str, Function>> =
    LazyLock::new(|| Function::all().map(|function| (function.short_name(), function)).collect());
static DOUBLE: LazyLock<Option<TypeRef>> = LazyLock::new(|| Predefined::named("MPI_DOUBLE").map(TypeRef::Predefined));

/// A call without arguments. `name` lacks the `MPI_`; calls with one name and `line` share a site.
pub fn call(name: &str, line: u64) -> Call {
    let function = FUNCTIONS[name];
    let site = Site(TEXT + BYTES_PER_LINE * line + u64::from(function.id()));
    Call { path: 0, function, site, comm: None, transfer: Transfer::default(), second: None, detail: None }
}

pub fn call_on(name: &str, line: u64, comm: ObjectId, transfer: Transfer) -> Call {
    Call { comm: Some(comm), transfer, ..call(name, line) }
}

pub fn doubles(count: i64) -> Transfer {
    Transfer { count: Some(count), datatype: *DOUBLE, ..Transfer::default() }
}

/// `None` is a wildcard.
pub fn message(peer: Option<CommRank>, tag: Option<i32>) -> Transfer {
    Transfer {
        peer: Some(peer.map_or(Peer::Any, Peer::Rank).into()),
        tag: Some(tag.map_or(Tag::Any, Tag::Value)),
        ..doubles(64)
    }
}

/// The recorder fills in the number.
pub fn summing(call: Call) -> Call {
    Call { detail: Some(Detail::Collective { number: 0, op: Op::named("MPI_SUM"), kibibytes: 0 }), ..call }
}

pub fn members(group: Group) -> Members {
    Members { size: group.size(), signature: fingerprint(&group), group: Some(group) }
}

pub fn communicator(kind: CommKind, made_by: Option<&Call>, rank: CommRank, local: Members) -> Communicator {
    Communicator {
        bridge: None,
        id: CommId(fingerprint((made_by.map(|call| call.site), local.signature, kind == CommKind::World))),
        kind,
        name: None,
        origin: made_by.map(|call| Origin { function: call.function, site: call.site }),
        rank: RelativeRank::new(rank, 0),
        local,
        remote: None,
        topology: None,
        exposed_to: None,
        accessing: None,
        posts: None,
        one_sided: Default::default(),
        starts: None,
        is_id_guessed: false,
    }
}
