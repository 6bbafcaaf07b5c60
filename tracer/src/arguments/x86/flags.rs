//! The condition flags, as far as integer code tests them.

use iced_x86::ConditionCode;

#[derive(Clone, Copy)]
pub struct Flags {
    zero: bool,
    sign: bool,
    overflow: bool,
    pub carry: bool,
}

pub fn low(value: u64, size: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * size.clamp(1, 8))
}

pub fn signed(value: u64, size: usize) -> i64 {
    let unused = 64 - 8 * size.clamp(1, 8);
    ((value << unused) as i64) >> unused
}

impl Flags {
    pub fn of_logic(result: u64, size: usize) -> Self {
        Self { zero: low(result, size) == 0, sign: signed(result, size) < 0, overflow: false, carry: false }
    }

    /// Of `a + sign * b`.
    pub fn of_sum(a: u64, sign: i128, b: u64, size: usize) -> Self {
        let exact = i128::from(signed(a, size)) + sign * i128::from(signed(b, size));
        let unsigned = i128::from(low(a, size)) + sign * i128::from(low(b, size));
        let (overflow, carry) =
            (exact != signed(exact as u64, size).into(), unsigned != low(unsigned as u64, size).into());
        Self { overflow, carry, ..Self::of_logic(exact as u64, size) }
    }

    pub fn meet(self, condition: ConditionCode) -> Option<bool> {
        use ConditionCode as C;
        let (below_or_equal, less) = (self.carry || self.zero, self.sign != self.overflow);
        Some(match condition {
            C::o | C::no => self.overflow == (condition == C::o),
            C::b | C::ae => self.carry == (condition == C::b),
            C::e | C::ne => self.zero == (condition == C::e),
            C::be | C::a => below_or_equal == (condition == C::be),
            C::s | C::ns => self.sign == (condition == C::s),
            C::l | C::ge => less == (condition == C::l),
            C::le | C::g => (less || self.zero) == (condition == C::le),
            C::None | C::p | C::np => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comparison_orders_numbers_as_rust_does() {
        let numbers = [i32::MIN, -7, -1, 0, 1, 7, i32::MAX];
        for (a, b) in numbers.into_iter().flat_map(|a| numbers.map(|b| (a, b))) {
            let flags = Flags::of_sum(a as u32 as u64, -1, b as i64 as u64, 4);
            let met =
                [ConditionCode::l, ConditionCode::g, ConditionCode::ne, ConditionCode::be].map(|it| flags.meet(it));
            assert_eq!(met, [a < b, a > b, a != b, a as u32 <= b as u32].map(Some), "{a} {b}");
        }
    }
}
