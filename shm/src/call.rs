//! A call's arguments as the hot path stores them: unconverted, and packed into few words.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Function, Role};
use mpitask_protocol::collective::Op;
use mpitask_protocol::datatype::TypeRef;
use mpitask_protocol::ids::{ObjectId, Site};
use mpitask_protocol::predefined::Predefined;
use mpitask_protocol::snapshot::{Call, Detail, Transfer};

pub const CALL_WORDS: usize = 7;
const HAS_SECOND: u64 = 1 << 15;

/// An object's slot in the low half and that slot's generation in the high half. Generation 0
/// holds the predefined datatypes and the two constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawId(pub u32);

impl RawId {
    pub const ABSENT: Self = Self(0);
    pub const UNKNOWN: Self = Self(0xffff);

    pub fn predefined(datatype: Predefined) -> Self {
        Self(u32::from(datatype.id()) + 1)
    }

    pub(crate) fn new(slot: u16, generation: u16) -> Self {
        Self(u32::from(generation) << 16 | u32::from(slot))
    }

    /// `None` unless this names a stored object.
    #[inline(always)]
    pub fn slot(self) -> Option<usize> {
        (self.0 > 0xffff).then_some(self.0 as usize & 0xffff)
    }

    pub fn as_type(self) -> TypeRef {
        if self.slot().is_some() {
            return TypeRef::Derived(ObjectId(self.0));
        }
        let id = u8::try_from(self.0.wrapping_sub(1)).ok();
        id.and_then(Predefined::from_id).map_or(TypeRef::Unknown, TypeRef::Predefined)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawTransfer {
    pub peer: i32,
    /// Collectives have no tag. One whose counts are for each member keeps its size here, in KiB.
    pub tag: i32,
    pub count: i64,
    pub datatype: RawId,
}

impl RawTransfer {
    pub const ABSENT: Self = Self { peer: i32::MIN, tag: i32::MIN, count: i64::MIN, datatype: RawId::ABSENT };

    #[inline(always)]
    pub fn envelope(&self) -> u64 {
        pair(self.peer as u32, self.tag as u32)
    }

    fn unpack(envelope: u64, count: u64, datatype: u32) -> Self {
        Self { peer: envelope as i32, tag: (envelope >> 32) as i32, count: count as i64, datatype: RawId(datatype) }
    }

    fn interpret(self, abi: Abi) -> Transfer {
        Transfer {
            peer: (self.peer != Self::ABSENT.peer).then(|| abi.peer(self.peer).into()),
            tag: (self.tag != Self::ABSENT.tag).then(|| abi.tag(self.tag)),
            count: (self.count != Self::ABSENT.count).then_some(self.count),
            datatype: (self.datatype != RawId::ABSENT).then(|| self.datatype.as_type()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawCall {
    pub function: Function,
    pub site: usize,
    pub comm: RawId,
    pub transfer: RawTransfer,
    pub second: Option<RawTransfer>,
    /// A collective's number, shifted left by a byte that is its operation plus 1; a lock's type; a number of
    /// partitions; or whether a Waitany may return at once. It takes the place of the second datatype.
    pub detail: u64,
}

#[inline(always)]
fn has_detail(function: Function) -> bool {
    let spec = function.spec();
    spec.is_collective() || spec.has(Role::Lock) || spec.has(Role::Partitions) || spec.waits_for_any()
}

#[inline(always)]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl RawCall {
    /// Site and function in one word: code addresses have at most 48 bits.
    #[inline(always)]
    pub fn origin(function: Function, site: usize) -> u64 {
        (site as u64) << 16 | u64::from(function.id())
    }

    #[inline(always)]
    pub(crate) fn store(&self, words: &[AtomicU64; CALL_WORDS]) {
        if has_detail(self.function) {
            words[6].store(self.detail, Relaxed);
        }
        // Its requests have the arguments.
        if self.function.spec().takes_requests() {
            return words[0].store(Self::origin(self.function, self.site), Relaxed);
        }
        let has_second = if self.second.is_some() { HAS_SECOND } else { 0 };
        words[0].store(Self::origin(self.function, self.site) | has_second, Relaxed);
        words[1].store(pair(self.comm.0, self.transfer.datatype.0), Relaxed);
        words[2].store(self.transfer.envelope(), Relaxed);
        words[3].store(self.transfer.count as u64, Relaxed);
        if let Some(second) = self.second {
            words[4].store(second.envelope(), Relaxed);
            words[5].store(second.count as u64, Relaxed);
            if !has_detail(self.function) {
                words[6].store(second.datatype.0.into(), Relaxed);
            }
        }
    }

    /// `None` if the words name no function.
    pub(crate) fn unpack(words: [u64; CALL_WORDS]) -> Option<Self> {
        let (function, site) = (Function::from_id((words[0] & (HAS_SECOND - 1)) as u16)?, (words[0] >> 16) as usize);
        let (detail, datatype) = if has_detail(function) { (words[6], RawId::ABSENT.0) } else { (0, words[6] as u32) };
        if function.spec().takes_requests() {
            let (comm, transfer) = (RawId::ABSENT, RawTransfer::ABSENT);
            return Some(Self { function, site, comm, transfer, second: None, detail });
        }
        Some(Self {
            function,
            site,
            comm: RawId(words[1] as u32),
            transfer: RawTransfer::unpack(words[2], words[3], (words[1] >> 32) as u32),
            second: (words[0] & HAS_SECOND != 0).then(|| RawTransfer::unpack(words[4], words[5], datatype)),
            detail,
        })
    }

    /// A call of one transfer, from the words that the other books keep of it.
    pub(crate) fn from_parts(
        origin: u64,
        comm: RawId,
        datatype: u64,
        envelope: u64,
        count: u64,
        detail: u64,
    ) -> Option<Self> {
        Self::unpack([origin, pair(comm.0, datatype as u32), envelope, count, 0, 0, detail])
    }

    pub(crate) fn objects(&self) -> [RawId; 3] {
        [self.comm, self.transfer.datatype, self.second.map_or(RawId::ABSENT, |second| second.datatype)]
    }

    pub fn interpret(&self, abi: Abi) -> Call {
        let tag = if self.function.spec().has_shares() { RawTransfer::ABSENT.tag } else { self.transfer.tag };
        Call {
            function: self.function,
            site: Site(self.site as u64),
            path: 0,
            comm: (self.comm != RawId::ABSENT).then_some(ObjectId(self.comm.0)),
            transfer: RawTransfer { tag, ..self.transfer }.interpret(abi),
            second: self.second.map(|second| second.interpret(abi)),
            detail: self.interpret_detail(abi),
        }
    }

    fn interpret_detail(&self, abi: Abi) -> Option<Detail> {
        let (spec, number) = (self.function.spec(), self.detail >> 8);
        if spec.is_collective() {
            let (op, kibibytes) = (Op::from_id((self.detail as u8).wrapping_sub(1)), self.transfer.tag.max(0) as u32);
            (number > 0).then_some(Detail::Collective { number, op, kibibytes })
        } else if spec.has(Role::Partitions) {
            Some(Detail::Partitions(self.detail as u32))
        } else if spec.has(Role::Lock) {
            (self.detail as i32 == abi.constants().lock_exclusive).then_some(Detail::ExclusiveLock)
        } else {
            (self.detail != 0).then_some(Detail::MayReturn)
        }
    }
}
