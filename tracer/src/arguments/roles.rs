//! From the words that a caller has passed to what they mean, by the table of calls.

use std::ops::Range;

use mpitask_protocol::abi::{COMM_SELF, COMM_WORLD, PredefinedHandle};
use mpitask_protocol::calls::{Function, Kind, Role, Spec};
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{ObjectId, Site};
use mpitask_protocol::op::Op;
use mpitask_protocol::predefined::Predefined;
use mpitask_protocol::recovered::{OTHER_COMM, OWN_PROCESS, WORLD};
use mpitask_protocol::snapshot::{Call, Detail, Transfer};

use super::handles::Handles;
use super::memory::Memory;

/// Gives the low bytes of an argument, by its position and their number.
pub type Words<'w> = &'w dyn Fn(usize, usize) -> Option<u64>;

struct Arguments<'a> {
    spec: &'static Spec,
    handles: &'a Handles,
    is_fortran: bool,
    words: Words<'a>,
    memory: &'a Memory<'a>,
}

/// Also gives the memory that the call may have written.
pub fn call(
    function: Function,
    site: Site,
    handles: &Handles,
    is_fortran: bool,
    words: Words,
    memory: &Memory,
) -> (Call, Range<u64>) {
    let spec = function.spec();
    let given = Arguments { spec, handles, is_fortran, words, memory };
    let peer = if spec.has(Role::Root) { Role::Root } else { Role::Peer };
    let mut transfer = given.transfer([peer, Role::Tag, Role::Count, Role::Type]);
    let mut written = given.buffer(Role::Count, &transfer).filter(|_| spec.kind != Kind::Send);
    if spec.has(Role::RootType) {
        // Which side counts depends on whether this is the root, and the other may be garbage.
        let of_root = given.transfer([peer, Role::Tag, Role::RootCount, Role::RootType]);
        if spec.position(Role::RootType) > spec.position(Role::Type) {
            written =
                given.buffer(if spec.has(Role::RootCount) { Role::RootCount } else { Role::RootCounts }, &of_root);
        }
        if (of_root.count, of_root.datatype) != (transfer.count, transfer.datatype) {
            (transfer.count, transfer.datatype) = (None, Some(TypeRef::Unknown));
        }
    }
    let second = spec.has(Role::Type2).then(|| given.transfer([Role::Peer2, Role::Tag2, Role::Count2, Role::Type2]));
    let op = given.handle(Role::Op, Op::all().map(|op| (op, op.handle())));
    let detail = spec.is_collective().then_some(Detail::Collective { number: 0, op, kibibytes: 0 });
    (Call { function, site, path: 0, comm: given.comm(), transfer, second, detail }, written.unwrap_or(0..0))
}

impl Arguments<'_> {
    fn value(&self, role: Role, size: usize) -> Option<u64> {
        let position = self.spec.position(role)?.into();
        if self.is_fortran { self.memory.load((self.words)(position, 8)?, size) } else { (self.words)(position, size) }
    }

    fn int(&self, role: Role) -> Option<i32> {
        self.value(role, 4).map(|value| value as i32)
    }

    /// Which of the `known` handles it is.
    fn handle<T>(&self, role: Role, known: impl IntoIterator<Item = (T, PredefinedHandle)>) -> Option<T> {
        let value = self.value(role, if self.is_fortran { 4 } else { self.handles.abi.constants().handle_size })?;
        known
            .into_iter()
            .find(|(_, handle)| self.handles.value(*handle, self.is_fortran) == Some(value))
            .map(|(it, _)| it)
    }

    fn comm(&self) -> Option<ObjectId> {
        let has_one = [Role::Comm, Role::CommAt, Role::Win, Role::WinAt, Role::File, Role::FileAt, Role::Message];
        // The leaders of `MPI_Intercomm_create` wait on another communicator.
        let known = self
            .handle(Role::Comm, [(WORLD, COMM_WORLD), (OWN_PROCESS, COMM_SELF)])
            .filter(|_| !self.spec.has(Role::PeerComm));
        known.or(has_one.iter().any(|role| self.spec.has(*role)).then_some(OTHER_COMM))
    }

    fn transfer(&self, [peer, tag, count, datatype]: [Role; 4]) -> Transfer {
        let (abi, predefined) = (self.handles.abi, Predefined::all().map(|it| (it, it.handle())));
        Transfer {
            peer: self.int(peer).map(|number| abi.peer(number).into()),
            tag: self.int(tag).map(|number| abi.tag(number)),
            count: if self.spec.wide {
                self.value(count, 8).map(|it| it as i64)
            } else {
                self.int(count).map(i64::from)
            },
            datatype: self
                .spec
                .has(datatype)
                .then(|| self.handle(datatype, predefined).map_or(TypeRef::Unknown, TypeRef::Predefined)),
        }
    }

    /// The buffer that comes before `count`, or at least its first item.
    fn buffer(&self, count: Role, transfer: &Transfer) -> Option<Range<u64>> {
        let start = (self.words)(usize::from(self.spec.position(count)?).checked_sub(1)?, 8)?;
        let size = if let Some(TypeRef::Predefined(it)) = transfer.datatype { it.extent() } else { 1 };
        Some(start..start.saturating_add(transfer.count.unwrap_or(1).saturating_mul(size).max(1) as u64))
    }
}
