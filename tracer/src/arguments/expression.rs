//! Evaluates a DWARF expression in a caller's frame.

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, LittleEndian, Location, UnitOffset, Value};

use super::caller::Caller;
use super::memory::Memory;

const MOST_STEPS: u32 = 256;
const UNTYPED: UnitOffset = UnitOffset(0);

#[derive(Clone, Copy)]
pub struct Context<'c> {
    pub caller: &'c Caller,
    pub memory: &'c Memory<'c>,
    pub frame_base: Option<u64>,
    /// What is on the expression's stack at first.
    pub first: Option<u64>,
}

/// `None` if it needs what is no longer there, such as a register's value when the function began.
pub fn evaluate(bytes: &[u8], encoding: Encoding, context: &Context) -> Option<u64> {
    let Context { caller, memory, frame_base, first } = *context;
    let mut evaluation = Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MOST_STEPS);
    first.into_iter().for_each(|value| evaluation.set_initial_value(value));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, space: None, base_type: UNTYPED } => {
                evaluation.resume_with_memory(Value::Generic(memory.load(address, size.into())?))
            }
            EvaluationResult::RequiresRegister { register, base_type: UNTYPED } => {
                evaluation.resume_with_register(Value::Generic(caller.register(register.0)?))
            }
            EvaluationResult::RequiresFrameBase => evaluation.resume_with_frame_base(frame_base?),
            EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(caller.frame_address?),
            EvaluationResult::RequiresRelocatedAddress(address) => {
                evaluation.resume_with_relocated_address(address.wrapping_add(caller.bias))
            }
            _ => return None,
        };
    }
    let [piece] = evaluation.as_result() else { return None };
    match piece.location {
        Location::Address { address } => Some(address),
        Location::Value { value } => value.to_u64(u64::MAX).ok(),
        Location::Register { register } => caller.register(register.0),
        _ => None,
    }
}
