//! Each datatype's signature, and the bytes that it covers.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use mpitask_protocol::calls::Combiner;
use mpitask_protocol::predefined::Predefined;
use mpitask_protocol::violation::Data;
use rustc_hash::FxHashMap;

use super::intercepted::ProgramsCall;
use super::library::{Library, mpi, output};
use super::signature::Signature;
use crate::loader;
use crate::rank::Rank;

/// A buffer in more pieces is not checked.
const MOST_PIECES: usize = 1 << 16;
/// Nor is one whose datatype has gaps, and spans more than the first of these numbers of bytes. The second holds unless it is nearly
/// all gaps.
const WIDEST: [u64; 2] = [4 << 20, 256 << 20];

pub struct KnownType {
    handle: u64,
    signature: Arc<Signature>,
    pub extent: i64,
    layout: OnceLock<Layout>,
}

struct Layout {
    /// Ascending, from the start of a buffer.
    pieces: Vec<Range<i64>>,
    overlaps_itself: bool,
}

#[derive(Default)]
pub struct Datatypes(FxHashMap<u64, Arc<KnownType>>);

/// A count of a datatype.
#[derive(Clone)]
pub struct Items {
    pub datatype: Arc<KnownType>,
    pub count: u64,
}

impl Datatypes {
    pub fn predefined(rank: &Rank) -> Self {
        let known = |datatype: Predefined| {
            let handle = loader::library()?.handle(rank.abi, datatype.handle())?;
            let pieces = Vec::from_iter(Some(0..datatype.size()));
            let is_solid = datatype.size() == datatype.extent();
            let layout = if is_solid { Layout { pieces, overlaps_itself: false }.into() } else { OnceLock::new() };
            let signature = Arc::new(Signature::of_predefined(datatype));
            Some((handle, Arc::new(KnownType { handle, signature, extent: datatype.extent(), layout })))
        };
        Self(Predefined::all().filter_map(known).collect())
    }

    /// `None` if the library will refuse either, or the datatype's making was not seen.
    pub fn items(&self, datatype: u64, count: i64) -> Option<Items> {
        Some(Items { datatype: Arc::clone(self.0.get(&datatype)?), count: count.try_into().ok()? })
    }

    /// `call` has just made `handle`.
    pub fn add(&mut self, call: &ProgramsCall, combiner: Combiner, handle: u64) -> Option<()> {
        self.forget(handle);
        let mut lower_bound = 0i64;
        // SAFETY: the library has just returned the handle.
        let (size, extent) = unsafe {
            (output!(u64, "Type_size_x", handle)?, output!(i64, "Type_get_extent_x", handle, &raw mut lower_bound)?)
        };
        let signature = |handle| Some(Arc::clone(&self.0.get(&handle)?.signature));
        let parts = match combiner {
            Combiner::F90Real | Combiner::F90Complex | Combiner::F90Integer => return None,
            Combiner::Struct => {
                let blocks = usize::try_from(call.count(0)).ok()?;
                // SAFETY: the library has just accepted these as arrays of that many lengths and datatypes.
                let (lengths, types) =
                    unsafe { (call.array(1, blocks, call.spec().wide)?, call.handles(call.rank, 3, blocks)?) };
                let used = types.into_iter().zip(lengths).filter(|(_, length)| *length > 0);
                used.map(|(datatype, length)| Some((signature(datatype)?, length as u64))).collect::<Option<_>>()?
            }
            // Any other datatype is so many of one old one.
            _ => {
                let old =
                    signature(call.handle(if combiner == Combiner::Resized { 0 } else { call.spec().arity - 2 }))?;
                let count = size.checked_div(old.bytes()).unwrap_or(0);
                vec![(old, count)]
            }
        };
        let signature = Some(Arc::new(Signature::of_parts(parts))).filter(|signature| signature.bytes() == size)?;
        self.0.insert(handle, Arc::new(KnownType { handle, signature, extent, layout: OnceLock::new() }));
        Some(())
    }

    pub fn forget(&mut self, handle: u64) {
        self.0.remove(&handle);
    }
}

impl KnownType {
    /// The library knows best where a datatype's bytes lie: it unpacks ones into zeros.
    fn find_layout(&self, library: &Library) -> Option<Layout> {
        let (size, mut start) = (self.signature.bytes(), 0i64);
        // SAFETY: this is called only within a call that is given the datatype, and only live ones are known.
        let span = unsafe { output!(u64, "Type_get_true_extent_x", self.handle, &raw mut start) }?;
        if span == size || size == 0 {
            return Some(Layout { pieces: Vec::from_iter(Some(start..start + size as i64)), overlaps_itself: false });
        }
        (span.max(size) <= size.saturating_mul(64).clamp(WIDEST[0], WIDEST[1])).then_some(())?;
        let (ones, mut marks, mut position) = (vec![u8::MAX; size as usize], vec![0u8; span as usize], 0i32);
        let buffer = marks.as_mut_ptr().wrapping_offset(-start as isize);
        // SAFETY: as above. One item lies within its true extent, for which `marks` has room.
        let code = unsafe {
            mpi!("Unpack", ones.as_ptr(), size, &raw mut position, buffer, 1, self.handle, library.world.raw())
        };
        let (mut pieces, mut at) = (Vec::new(), start);
        for run in marks.chunk_by(|a, b| a == b) {
            pieces.extend((run.first() != Some(&0)).then(|| at..at + run.len() as i64));
            at += run.len() as i64;
        }
        let covered: i64 = pieces.iter().map(|piece| piece.end - piece.start).sum();
        (code == 0).then_some(Layout { pieces, overlaps_itself: (covered as u64) < size })
    }
}

/// The addresses that a buffer covers, ascending.
#[derive(Clone, Default)]
pub struct Footprint {
    pub pieces: Arc<[Range<u64>]>,
    /// Some byte is covered twice.
    pub overlaps_itself: bool,
}

impl Items {
    pub fn data(&self) -> Data {
        self.datatype.signature.times(self.count)
    }

    pub fn bytes(&self) -> u64 {
        self.datatype.signature.bytes().saturating_mul(self.count)
    }

    pub fn take(&self, sent: &Data) -> bool {
        self.datatype.signature.takes(self.count, sent)
    }
}

impl Footprint {
    /// Of blocks of items, each with its address. `None` if there are too many pieces, or they cannot be found.
    pub fn of<'i>(blocks: impl IntoIterator<Item = (u64, &'i Items)>, library: &Library) -> Option<Self> {
        let (mut all, mut overlaps_itself) = (Vec::new(), false);
        for (address, Items { datatype, count }) in blocks.into_iter().filter(|(_, items)| items.bytes() > 0) {
            let layout = datatype
                .layout
                .get()
                .or_else(|| datatype.find_layout(library).map(|it| datatype.layout.get_or_init(|| it)))?;
            let at = |item: u64, offset: i64| {
                address.wrapping_add_signed(offset).wrapping_add(item.wrapping_mul(datatype.extent as u64))
            };
            overlaps_itself |= layout.overlaps_itself;
            match &layout.pieces[..] {
                [only] if only.end - only.start == datatype.extent => {
                    all.push(at(0, only.start)..at(*count, only.start))
                }
                pieces
                    if (all.len() as u64).saturating_add(count.saturating_mul(pieces.len() as u64))
                        > MOST_PIECES as u64 =>
                {
                    return None;
                }
                pieces => all.extend(
                    (0..*count).flat_map(|item| pieces.iter().map(move |it| at(item, it.start)..at(item, it.end))),
                ),
            }
        }
        all.sort_unstable_by_key(|piece| piece.start);
        all.dedup_by(|next, last| {
            let is_joined = next.start <= last.end;
            overlaps_itself |= next.start < last.end;
            last.end = if is_joined { last.end.max(next.end) } else { last.end };
            is_joined
        });
        Some(Self { pieces: all.into(), overlaps_itself })
    }

    /// From the first byte to the last.
    pub fn span(&self) -> Option<Range<u64>> {
        Some(self.pieces.first()?.start..self.pieces.last()?.end).filter(|span| !span.is_empty())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (few, many) = if self.pieces.len() <= other.pieces.len() { (self, other) } else { (other, self) };
        few.pieces.iter().any(|piece| {
            many.pieces
                .get(many.pieces.partition_point(|it| it.end <= piece.start))
                .is_some_and(|it| it.start < piece.end)
        })
    }
}
