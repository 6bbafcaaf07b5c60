//! Describes each new datatype from its constructor's arguments, once the library has accepted them.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::hash::BuildHasher;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::calls::{Combiner, Kind, Role};
use mpitask_protocol::datatype::{
    Block, Blocks, Constructor, Datatype, Distributed, Distribution, Order, Slice, TypeRef, Unit,
};
use mpitask_protocol::shared::MostlyOne;
use mpitask_protocol::snapshot::{Loss, Origin};
use mpitask_shm::{Object, RawId};
use rustc_hash::FxBuildHasher;

use super::arguments::object_handle;
use super::objects;
use crate::format::ValidHandle;
use crate::handles::{self, look_up};
use crate::invocation::{Argument, Invocation};
use crate::rank::Rank;

#[inline(always)]
pub fn make(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let code = run();
    let made = call.made(rank.format).filter(|handle| handle.raw() != rank.datatype_null);
    let (Some(handle), Kind::NewType(combiner)) = (made, call.spec().kind) else { return code };
    let is_f90 = matches!(combiner, Combiner::F90Real | Combiner::F90Complex | Combiner::F90Integer);
    // The same Fortran kind gives the same handle every time.
    if !(is_f90 && look_up(handle.raw()).id() != RawId::UNKNOWN) {
        // SAFETY: the call has made a datatype, with this combiner.
        let constructor = unsafe { constructor(rank.abi, call, combiner) }.unwrap_or(Constructor::Opaque);
        // SAFETY: the constructor is the call's.
        let components = if is_f90 { MostlyOne::new() } else { unsafe { components(rank, call, &constructor) } };
        add(rank, objects::origin(call), handle, constructor, &components);
    }
    code
}

/// For calls that hand out datatypes which already exist. Some libraries give the old handle again,
/// others a copy, and either way the program frees it.
pub fn adopt(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let code = run();
    if !call.has_succeeded() {
        return code;
    }
    let wide = rank.format.is_wide();
    if call.spec().kind == Kind::FileView {
        let [_, _, etype, filetype, ..] = call.positional();
        // SAFETY: the library has just returned a datatype through each.
        let returned = |given: Argument| unsafe { Some(ValidHandle::new(given.handle_at(0, wide)?)) };
        for handle in [etype, filetype].into_iter().filter_map(returned) {
            if !handles::add_copy(&mut rank.objects().store, handle.raw()) {
                add(rank, objects::origin(call), handle, Constructor::Opaque, &[]);
            }
        }
    } else if let Some(whole) = object_handle(rank.format, call).and_then(|handle| stored(rank, look_up(handle).id())) {
        for (position, component) in whole.components.iter().enumerate() {
            // SAFETY: `MPI_Type_get_contents` has returned a handle for each component.
            let handle = call.get(Role::New).and_then(|given| unsafe { given.handle_at(position, wide) });
            let (Some(handle), TypeRef::Derived(id)) = (handle, component) else { continue };
            let size = stored(rank, RawId(id.0)).map_or(-1, |component| component.size);
            let store = &mut rank.objects().store;
            if !handles::add_copy(store, handle) {
                store.hold(RawId(id.0));
                handles::bind(store, handle, RawId(id.0), size);
            }
        }
    }
    code
}

fn stored(rank: &Rank, id: RawId) -> Option<Datatype> {
    match rank.region.object(id)? {
        Object::Datatype(datatype) => Some(datatype),
        Object::Communicator(_) => None,
    }
}

fn add(rank: &Rank, origin: Origin, handle: ValidHandle, constructor: Constructor, components: &[RawId]) {
    let Some((size, lower_bound, extent)) = rank.queries.measure(handle) else {
        return rank.region.count_loss(Loss::Objects);
    };
    let store = &mut rank.objects().store;
    let part = |id: &RawId| store.fingerprint(*id).unwrap_or(id.0.into());
    let parts = components.iter().map(part).fold(0, |all, part| FxBuildHasher.hash_one((all, part)));
    let fingerprint = FxBuildHasher.hash_one((&constructor, parts, size, lower_bound, extent));
    let key = components
        .iter()
        .fold(FxBuildHasher.hash_one((fingerprint, origin.function.id(), origin.site.0)), |key, id| {
            FxBuildHasher.hash_one((key, id.0))
        });
    let id = store.insert_datatype(key, || {
        let components = components.iter().map(|id| id.as_type()).collect();
        Datatype { fingerprint, name: None, origin, size, lower_bound, extent, constructor, components }
    });
    handles::bind(store, handle.raw(), id, size);
}

/// # Safety
/// `constructor` must be what [`constructor`] has made of `call`.
#[inline(always)]
unsafe fn components(rank: &Rank, call: &Invocation, constructor: &Constructor) -> MostlyOne<RawId> {
    let arguments = call.positional();
    // The old type comes just before the new one, except in `MPI_Type_create_resized`.
    let position = if *constructor == Constructor::Resized { 0 } else { call.spec().arity.saturating_sub(2) };
    let Some(old) = arguments.get(position) else { return MostlyOne::new() };
    let id = |handle: Option<u64>| handle.map_or(RawId::UNKNOWN, |handle| look_up(handle).id());
    match constructor {
        Constructor::Struct { blocks } => {
            // SAFETY: the call was given a datatype for each block.
            (0..blocks.kept.len()).map(|at| id(unsafe { old.handle_at(at, rank.format.is_wide()) })).collect()
        }
        Constructor::Opaque => MostlyOne::new(),
        _ => [id(Some(rank.format.handle(old.word())))].into(),
    }
}

/// # Safety
/// `call` must have succeeded, and `combiner` must be that of its function.
#[inline(always)]
unsafe fn constructor(abi: Abi, call: &Invocation, combiner: Combiner) -> Option<Constructor> {
    let wide = call.spec().wide;
    let arguments = call.positional();
    let [first, second, third, ..] = arguments;
    let unit = match combiner {
        Combiner::Hvector | Combiner::Hindexed | Combiner::HindexedBlock | Combiner::Struct => Unit::Bytes,
        _ => Unit::Elements,
    };
    let wide_offsets = wide || unit == Unit::Bytes;
    // SAFETY: each array is read with the width and for the count that the standard gives it, and the library has accepted it.
    let (number_at, int_at) =
        unsafe { (|array: Argument, at, wide| array.number_at(at, wide), |array: Argument, at| array.int_at(at)) };
    // `length` is that of all blocks, if they have no array of lengths.
    let blocks = |length: Option<i64>| {
        let count = u64::try_from(first.number(wide)).ok()?;
        let mut kept = vec![Block { length: length.unwrap_or(0), displacement: 0 }; Blocks::LIMIT.min(count as usize)];
        // SAFETY: as above.
        unsafe {
            length.is_none().then(|| second.read_numbers(wide, kept.iter_mut().map(|block| &mut block.length)));
            third.read_numbers(wide_offsets, kept.iter_mut().map(|block| &mut block.displacement));
        }
        Some(Blocks { count, kept })
    };
    let order = |given: Argument| if given.int() == abi.constants().order_c { Order::C } else { Order::Fortran };

    Some(match combiner {
        Combiner::Dup => Constructor::Dup,
        Combiner::Resized => Constructor::Resized,
        Combiner::Contiguous => Constructor::Contiguous { count: first.number(wide) },
        Combiner::Vector | Combiner::Hvector => {
            let (count, length, stride) = (first.number(wide), second.number(wide), third.number(wide_offsets));
            Constructor::Vector { count, length, stride, unit }
        }
        Combiner::Indexed | Combiner::Hindexed => Constructor::Indexed { blocks: blocks(None)?, unit },
        Combiner::IndexedBlock | Combiner::HindexedBlock => {
            Constructor::Indexed { blocks: blocks(Some(second.number(wide)))?, unit }
        }
        Combiner::Struct => Constructor::Struct { blocks: blocks(None)? },
        Combiner::Subarray => {
            let [count, sizes, subsizes, starts, given_order, ..] = arguments;
            let slice = |at| {
                let [size, subsize, start] = [sizes, subsizes, starts].map(|array| number_at(array, at, wide));
                Some(Slice { size: size?, subsize: subsize?, start: start? })
            };
            let dimensions = (0..count.int().try_into().ok()?).map(slice).collect::<Option<_>>()?;
            Constructor::Subarray { order: order(given_order), dimensions }
        }
        Combiner::Darray => {
            let [processes, rank, count, sizes, distributions, dargs, grid, given_order, ..] = arguments;
            let constants = abi.constants();
            let dimension = |at| {
                Some(Distributed {
                    size: number_at(sizes, at, wide)?,
                    distribution: match int_at(distributions, at)? {
                        given if given == constants.distribute_block => Distribution::Block,
                        given if given == constants.distribute_cyclic => Distribution::Cyclic,
                        _ => Distribution::None,
                    },
                    argument: int_at(dargs, at).filter(|given| *given != constants.default_darg).map(i64::from),
                    processes: int_at(grid, at)?.into(),
                })
            };
            let dimensions = (0..count.int().try_into().ok()?).map(dimension).collect::<Option<_>>()?;
            let (processes, rank) = (processes.int().into(), rank.int().into());
            Constructor::Darray { order: order(given_order), processes, rank, dimensions }
        }
        Combiner::F90Real => Constructor::F90Real { precision: first.int(), range: second.int() },
        Combiner::F90Complex => Constructor::F90Complex { precision: first.int(), range: second.int() },
        Combiner::F90Integer => Constructor::F90Integer { range: first.int() },
    })
}
