//! What a rank remembers of a communicator's collectives, so that members can be compared.

use serde::{Deserialize, Serialize};

use crate::call::{Call, Detail};
pub use crate::op::Op;

/// The collectives of one communicator, window or file. A persistent one counts when it is made, since
/// members may start those in any order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collectives {
    /// How many this process has entered.
    pub count: u64,
    /// The first few and the last few, oldest first. There may be a gap between the two.
    pub runs: Vec<CollectiveRun>,
    /// The number of the first that has returned an error. Up to there, the numbers are the library's too.
    pub first_failure: Option<u64>,
}

/// Consecutive collectives that were made at one site with the same arguments.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CollectiveRun {
    /// The first collective of the run.
    pub call: Call,
    pub length: u64,
    /// A hash of what members must agree on: function, root, operation and size.
    pub signature: u64,
    /// The [`digest`] of all collectives before these.
    pub earlier: u64,
}

/// Adds the collectives `numbers`, which all have `signature`, to the digest of those before. Each is
/// weighted by its number, so the result depends on their order but not on how they fall into runs.
#[inline(always)]
pub fn digest(earlier: u64, signature: u64, numbers: std::ops::Range<u64>) -> u64 {
    let weight = numbers.end.wrapping_mul(numbers.end).wrapping_sub(numbers.start.wrapping_mul(numbers.start));
    earlier.wrapping_add(signature.wrapping_mul(weight))
}

impl CollectiveRun {
    pub fn numbers(&self) -> std::ops::Range<u64> {
        let first = self.call.number().unwrap_or(0);
        first..first.saturating_add(self.length)
    }

    pub fn digest_before(&self, number: u64) -> u64 {
        digest(self.earlier, self.signature, self.numbers().start..number)
    }
}

impl Collectives {
    /// The run that holds collective `number`, if it is remembered.
    pub fn run_at(&self, number: u64) -> Option<&CollectiveRun> {
        self.runs.iter().find(|run| run.numbers().contains(&number))
    }

    /// The last `most` collectives, oldest first.
    pub fn recent(&self, most: usize) -> Vec<Call> {
        let call = |number| {
            let call = self.run_at(number)?.call;
            Some(Call { detail: Some(Detail::Collective { number, op: call.op(), kibibytes: 0 }), ..call })
        };
        let mut recent: Vec<Call> = (1..=self.count).rev().take(most).map_while(call).collect();
        recent.reverse();
        recent
    }
}

#[cfg(test)]
mod tests {
    use super::digest;

    #[test]
    fn a_digest_sees_order_but_not_runs() {
        assert_eq!(digest(digest(0, 7, 1..4), 7, 4..9), digest(0, 7, 1..9));
        assert_ne!(digest(digest(0, 7, 1..2), 9, 2..3), digest(digest(0, 9, 1..2), 7, 2..3));
    }
}
