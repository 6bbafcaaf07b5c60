//! Finds the frame at which the program has entered MPI, and the function that it has called.

use std::sync::Arc;

use mpitask_protocol::calls::Function;
use mpitask_protocol::stack::Frame;

use super::CallCode;
use crate::address_space::AddressSpace;
use crate::stack_copy::StackCopy;

pub struct Entry {
    pub function: Function,
    /// The position of the calling frame.
    pub depth: usize,
    /// `None` unless that frame is known to have called the function itself. It may have called a wrapper with other
    /// parameters, which has jumped on and left no frame.
    pub arguments: Option<Passed>,
}

pub struct Passed {
    pub code: Arc<CallCode>,
    pub is_fortran: bool,
    pub is_entry_live: bool,
}

fn is_in_mpi_library(space: &AddressSpace, address: u64) -> bool {
    let name = space.mapping(address).map_or("", |mapping| mapping.file_name());
    ["libmpi", "mca_", "libmca_"].iter().any(|start| name.starts_with(start)) && !name.starts_with("libmpitask")
}

/// Also says whether it is Fortran's. A program may well have an `mpi_barrier` of its own.
fn function_of(symbol: &str, is_in_library: bool) -> Option<(Function, bool)> {
    let in_c = Function::named(symbol.strip_prefix('P').unwrap_or(symbol)).map(|function| (function, false));
    in_c.or_else(|| Function::of_library_symbol(symbol).filter(|_| is_in_library).map(|function| (function, true)))
}

fn entered(space: &AddressSpace, frame: &Frame) -> Option<Function> {
    Some(function_of(frame.symbol.as_deref()?, is_in_mpi_library(space, frame.site.0 - 1))?.0)
}

/// A profiler's wrapper counts, and so does an MPI that is linked statically.
fn is_mpis(space: &AddressSpace, frame: &Frame) -> bool {
    is_in_mpi_library(space, frame.site.0 - 1)
        || frame.symbol.as_ref().is_some_and(|it| it.contains("MPI_")) && entered(space, frame).is_some()
}

pub fn has_mpi_frame(space: &AddressSpace, frames: &[Frame]) -> bool {
    frames.iter().any(|frame| is_mpis(space, frame))
}

impl Entry {
    /// The innermost, since a callback may call MPI too. `frames` have the innermost first.
    pub fn among(space: &mut AddressSpace, copy: &StackCopy, frames: &[Frame]) -> Option<Self> {
        let are_mpis: Vec<bool> = frames.iter().map(|frame| is_mpis(space, frame)).collect();
        (1..frames.len()).filter(|depth| are_mpis[depth - 1] && !are_mpis[*depth]).find_map(|depth| {
            let inside = frames[..depth].iter().zip(&are_mpis).rev().take_while(|(_, is_mpis)| **is_mpis);
            let by_frames = inside.into_iter().find_map(|(frame, _)| entered(space, frame));
            let (image, bias) = space.image(frames[depth].site.0 - 1)?;
            let code = CallCode::at(&image, frames[depth].site.0.wrapping_sub(bias));
            match called(space, copy, &frames[..=depth], &code) {
                Some((function, is_fortran)) => {
                    let is_entry_live = entered(space, &frames[depth - 1]) == Some(function);
                    Some(Self { function, depth, arguments: Some(Passed { code, is_fortran, is_entry_live }) })
                }
                None => Some(Self { function: by_frames?, depth, arguments: None }),
            }
        })
    }
}

/// The MPI function that the last of `frames` has called.
#[cfg(target_arch = "x86_64")]
fn called(space: &mut AddressSpace, copy: &StackCopy, frames: &[Frame], code: &CallCode) -> Option<(Function, bool)> {
    let memory = super::Memory::new(space, copy, false, true);
    let caller = super::Caller::restore(space, &memory, copy.registers, frames)?;
    let target = code.approach.as_ref()?.target(&caller, &memory)?;
    let (image, bias) = space.image(target)?;
    function_of(&image.symbol(target.wrapping_sub(bias))?, is_in_mpi_library(space, target))
}

#[cfg(not(target_arch = "x86_64"))]
fn called(_: &mut AddressSpace, _: &StackCopy, _: &[Frame], code: &CallCode) -> Option<(Function, bool)> {
    function_of(code.described.as_ref()?.callee.as_deref()?, true)
}
