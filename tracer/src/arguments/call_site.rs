//! What an optimizing compiler has noted of a call's arguments, in `DW_TAG_call_site_parameter`.

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, Encoding, Operation, UnitRef};

use super::caller::Caller;
use super::caller::numbers::{ARGUMENTS, STACK};
use super::expression::{Context, evaluate};
use super::memory::Memory;
use crate::image::{Image, Section};

type DebugEntry<'d> = DebuggingInformationEntry<Section<'d>>;

pub struct DescribedCall {
    #[cfg_attr(target_arch = "x86_64", allow(dead_code, reason = "there, the instruction tells"))]
    pub callee: Option<String>,
    encoding: Encoding,
    frame_base: Option<Vec<u8>>,
    /// Each argument's position, and the expression for its value.
    arguments: Vec<(usize, Vec<u8>)>,
}

/// DWARF 4 has the same as GNU's extensions.
fn either<'d>(entry: &DebugEntry<'d>, names: [gimli::DwAt; 2]) -> Option<AttributeValue<Section<'d>>> {
    names.into_iter().find_map(|name| entry.attr_value(name))
}

fn expression(value: Option<AttributeValue<Section>>) -> Option<Vec<u8>> {
    Some(value?.exprloc_value()?.0.to_vec())
}

fn covers(unit: UnitRef<Section>, address: u64) -> bool {
    unit.unit_ranges().is_ok_and(|mut ranges| {
        std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
    })
}

fn position(parameter: &DebugEntry, encoding: Encoding) -> Option<usize> {
    let mut operations = parameter.attr_value(gimli::DW_AT_location)?.exprloc_value()?.operations(encoding);
    match operations.next().ok()?? {
        Operation::Register { register } => ARGUMENTS.iter().position(|number| *number == register.0),
        Operation::RegisterOffset { register, offset, .. } if register.0 == STACK && offset % 8 == 0 => {
            Some(ARGUMENTS.len() + usize::try_from(offset / 8).ok()?)
        }
        _ => None,
    }
}

fn callee(unit: UnitRef<Section>, call: &DebugEntry) -> Option<String> {
    let AttributeValue::UnitRef(offset) = either(call, [gimli::DW_AT_call_origin, gimli::DW_AT_abstract_origin])?
    else {
        return None;
    };
    let name = unit.entry(offset).ok().and_then(|origin| {
        [gimli::DW_AT_linkage_name, gimli::DW_AT_name].into_iter().find_map(|name| origin.attr_value(name))
    });
    Some(unit.attr_string(name?).ok()?.to_string_lossy().into_owned())
}

impl DescribedCall {
    /// Compressed sections are left alone, since the tracer shares the job's memory limit.
    pub fn at(image: &Image, returns_to: u64) -> Option<Self> {
        let dwarf = Dwarf::load(|id| Ok::<_, ()>(image.section(id.name()).unwrap_or_default())).ok()?;
        let mut headers = dwarf.units();
        let mut units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok());
        let unit = units.find(|unit| covers(unit.unit_ref(&dwarf), returns_to.wrapping_sub(1)))?;
        Self::in_unit(unit.unit_ref(&dwarf), returns_to)
    }

    fn in_unit(unit: UnitRef<Section>, returns_to: u64) -> Option<Self> {
        // Of the functions around the entry, with their depths. Fortran nests them.
        let (mut entries, mut frame_bases) = (unit.entries(), Vec::new());
        let call = loop {
            let entry = entries.next_dfs().ok()??;
            frame_bases.retain(|(depth, _)| *depth < entry.depth());
            let address =
                || unit.attr_address(either(entry, [gimli::DW_AT_call_return_pc, gimli::DW_AT_low_pc])?).ok()?;
            match entry.tag() {
                gimli::DW_TAG_subprogram => {
                    frame_bases.push((entry.depth(), entry.attr_value(gimli::DW_AT_frame_base)))
                }
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site if address() == Some(returns_to) => {
                    break entry.clone();
                }
                _ => {}
            }
        };
        let (encoding, mut arguments) = (unit.encoding(), Vec::new());
        while let Some(parameter) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > call.depth()) {
            let value = expression(either(parameter, [gimli::DW_AT_call_value, gimli::DW_AT_GNU_call_site_value]));
            arguments.extend(position(parameter, encoding).zip(value));
        }
        let frame_base = frame_bases.pop().and_then(|(_, base)| expression(base));
        Some(Self { callee: callee(unit, &call), encoding, frame_base, arguments })
    }

    pub fn argument(&self, caller: &Caller, memory: &Memory, position: usize) -> Option<u64> {
        let (_, value) = self.arguments.iter().find(|(its, _)| *its == position)?;
        let context = Context { caller, memory, frame_base: None, first: None };
        let frame_base = self.frame_base.as_ref().and_then(|base| evaluate(base, self.encoding, &context));
        evaluate(value, self.encoding, &Context { frame_base, ..context })
    }
}
