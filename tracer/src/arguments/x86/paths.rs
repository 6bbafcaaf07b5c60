//! The ways in which a function can come to one of its calls. A way that is overlooked could give a wrong value, so a way
//! begins anew wherever it is not known what came before.

use std::collections::{BTreeMap, HashMap, HashSet};

use gimli::{CfaRule, UnwindContext};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::machine::{stack_growth, written_registers};
use crate::image::Image;

/// Ways are followed back for the first of these numbers of instructions at which there are few enough.
const LENGTHS: [usize; 4] = [64, 32, 16, 0];
const MOST_PATHS: usize = 48;
const LARGEST_FUNCTION: u64 = 4 << 20;
const MOST_CASES: u64 = 4096;

#[derive(Default)]
struct FunctionCode {
    instructions: BTreeMap<u64, Instruction>,
    /// For each target, the jumps to it.
    jumps: HashMap<u64, Vec<u64>>,
    /// What may also be reached in another way.
    entries: HashSet<u64>,
}

pub fn to_call(image: &Image, returns_to: u64) -> Option<(Instruction, Vec<Vec<Instruction>>)> {
    let mut code = FunctionCode::default();
    let start = code.add(image, returns_to.checked_sub(1)?)?;
    let call = *code.instructions.range(..returns_to).next_back().filter(|(_, it)| it.next_ip() == returns_to)?.1;
    matches!(call.flow_control(), FlowControl::Call | FlowControl::IndirectCall).then_some(())?;
    code.entries.insert(start);
    // The compiler moves unlikely parts of a function elsewhere, and they jump back.
    let outside: Vec<u64> =
        code.jumps.keys().copied().filter(|target| !code.instructions.contains_key(target)).collect();
    for target in outside.into_iter().filter(|target| is_fragment(image, *target)) {
        if !code.instructions.contains_key(&target) {
            code.add(image, target)?;
        }
    }
    let is_known = !is_fragment(image, start) && code.add_cases(image);
    let paths =
        LENGTHS.into_iter().filter(|length| is_known || *length == 0).find_map(|it| code.paths(call.ip(), it))?;
    Some((call, paths))
}

/// Whether the code at `address` belongs to a part of a function that has a frame from its start.
fn is_fragment(image: &Image, address: u64) -> bool {
    let has_frame = || {
        let (tables, mut scratch) = (image.frame_tables()?, UnwindContext::new());
        let part = tables.function(address)?;
        let row =
            part.unwind_info_for_address(&tables.frames, &tables.bases, &mut scratch, part.initial_address()).ok()?;
        Some(!matches!(row.cfa(), CfaRule::RegisterAndOffset { register: gimli::X86_64::RSP, offset: 8 }))
    };
    has_frame() == Some(true)
}

impl FunctionCode {
    /// Adds the function or fragment around `address`, and gives its start.
    fn add(&mut self, image: &Image, address: u64) -> Option<u64> {
        let part = image.frame_tables()?.function(address).filter(|part| part.len() <= LARGEST_FUNCTION)?;
        let bytes = image.bytes_at(part.initial_address(), part.len())?;
        for instruction in Decoder::with_ip(64, bytes, part.initial_address(), DecoderOptions::NONE) {
            (!instruction.is_invalid()).then_some(())?;
            if matches!(instruction.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
                self.jumps.entry(instruction.near_branch_target()).or_default().push(instruction.ip());
            }
            self.instructions.insert(instruction.ip(), instruction);
        }
        Some(part.initial_address())
    }

    /// Takes all that looks like a table of a `switch` for one. False if a jump goes through a table, and none is found.
    fn add_cases(&mut self, image: &Image) -> bool {
        let all = || self.instructions.values();
        if !all().any(|it| it.flow_control() == FlowControl::IndirectBranch && !it.is_ip_rel_memory_operand()) {
            return true;
        }
        let cases = |table: u64, size: u64, base: u64| {
            let case = move |index| {
                let bytes = image.bytes_at(table.wrapping_add(index * size), size)?;
                Some(base.wrapping_add_signed(i32::from_le_bytes(*bytes.first_chunk()?).into()))
            };
            (0..MOST_CASES).map_while(case).take_while(|target| self.instructions.contains_key(target))
        };
        let tables =
            all().filter(|it| it.op_kinds().any(|kind| kind == OpKind::Memory)).map(Instruction::memory_displacement64);
        let found: Vec<u64> = tables.flat_map(|table| cases(table, 4, table).chain(cases(table, 8, 0))).collect();
        let labels = all()
            .filter(|it| it.mnemonic() == Mnemonic::Lea)
            .map(Instruction::memory_displacement64)
            .collect::<Vec<_>>();
        self.entries.extend(found.iter().chain(&labels));
        !found.is_empty()
    }

    /// `None` if it is not known what runs before `address`, or if that cannot be replayed.
    fn before(&self, address: u64) -> Option<Vec<Instruction>> {
        (!self.entries.contains(&address)).then_some(())?;
        let falls_through = |it: &&Instruction| {
            use FlowControl::*;
            it.next_ip() == address
                && !matches!(it.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception)
        };
        let above = self.instructions.range(..address).next_back().map(|(_, it)| it).filter(falls_through);
        // Nothing runs the padding that aligns a jump's target, unless the code above falls into that.
        let above = above.filter(|it| !self.is_padding(it));
        let jumps = self.jumps.get(&address).into_iter().flatten().map(|from| &self.instructions[from]);
        let all: Vec<Instruction> = above.into_iter().chain(jumps).copied().collect();
        let is_replayed = |it: &Instruction| {
            !matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt)
                && (stack_growth(it).is_some() || !written_registers(it).contains(&Register::RSP))
        };
        Some(all).filter(|all| !all.is_empty() && all.iter().all(is_replayed))
    }

    fn is_padding(&self, last: &Instruction) -> bool {
        let is_unreached = |it: &Instruction| !self.jumps.contains_key(&it.ip()) && !self.entries.contains(&it.ip());
        let mut upwards = self.instructions.range(..=last.ip()).rev().map(|(_, it)| it);
        let code = upwards.find(|it| it.mnemonic() != Mnemonic::Nop || !is_unreached(it));
        last.mnemonic() == Mnemonic::Nop
            && code
                .is_some_and(|it| matches!(it.flow_control(), FlowControl::UnconditionalBranch | FlowControl::Return))
    }

    /// `None` if there are too many.
    fn paths(&self, call: u64, length: usize) -> Option<Vec<Vec<Instruction>>> {
        let (mut open, mut paths) = (vec![Vec::<Instruction>::new()], Vec::new());
        while let Some(mut path) = open.pop() {
            match self.before(path.last().map_or(call, Instruction::ip)).filter(|_| path.len() < length) {
                Some(earlier) => open.extend(earlier.into_iter().map(|it| [&path[..], &[it]].concat())),
                None => {
                    path.reverse();
                    paths.push(path);
                }
            }
            (open.len() + paths.len() <= MOST_PATHS).then_some(())?;
        }
        Some(paths)
    }
}
