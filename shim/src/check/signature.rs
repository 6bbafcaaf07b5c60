//! Type signatures. Each has a hash that depends only on its sequence of basic types, however that was built.
#![forbid(unsafe_code)]

use std::sync::Arc;

use mpitask_protocol::fingerprint;
use mpitask_protocol::predefined::Predefined;
use mpitask_protocol::violation::Data;

const PRIME: u128 = (1 << 61) - 1;
const BASE: u64 = 0x0123_4567_89ab_cdf1;
/// So many runs of basic types describe a signature to a reader.
const MOST_RUNS: usize = 4;

/// A sequence, as the digits of a number.
#[derive(Clone, Copy)]
struct Digest {
    items: u64,
    bytes: u64,
    hash: u64,
    /// The base to the power of `items`.
    power: u64,
}

impl Digest {
    const EMPTY: Self = Self { items: 0, bytes: 0, hash: 0, power: 1 };

    fn then(self, next: Self) -> Self {
        let shifted = |value: u64, added: u64| {
            let whole = u128::from(value) * u128::from(next.power) + u128::from(added);
            ((whole & PRIME) + (whole >> 61)) as u64 % PRIME as u64
        };
        let (items, bytes) = (self.items.wrapping_add(next.items), self.bytes.wrapping_add(next.bytes));
        Self { items, bytes, hash: shifted(self.hash, next.hash), power: shifted(self.power, 0) }
    }

    fn times(self, count: u64) -> Self {
        (0..u64::BITS - count.leading_zeros()).rev().fold(Self::EMPTY, |half, bit| {
            if count >> bit & 1 == 1 { half.then(half).then(self) } else { half.then(half) }
        })
    }
}

pub struct Signature {
    digest: Digest,
    is_packed: bool,
    /// Empty for a basic type.
    parts: Vec<(Arc<Signature>, u64)>,
    /// One more than are shown, if there are more.
    runs: Vec<(Predefined, u64)>,
}

impl Signature {
    pub fn of_predefined(datatype: Predefined) -> Self {
        let name = datatype.short_name();
        let named = |name: &str| Some(Arc::new(Self::of_predefined(Predefined::named(&["MPI_", name].concat())?)));
        let full = datatype.name().trim_start_matches("MPI_");
        // The types for MINLOC and MAXLOC are pairs.
        let twice = full.strip_prefix('2').and_then(named).map(|item| vec![(item, 2)]);
        let value = || full.strip_suffix("_INT").filter(|_| name != "LONG_LONG").and_then(named);
        match twice.or_else(|| Some(vec![(value()?, 1), (named("INT")?, 1)])) {
            Some(parts) => Self::of_parts(parts),
            None if datatype.size() == 0 => Self::of_parts(Vec::new()),
            None => Self {
                digest: Digest { items: 1, bytes: datatype.size() as u64, hash: fingerprint(full) >> 4, power: BASE },
                is_packed: full == "PACKED",
                parts: Vec::new(),
                runs: vec![(datatype, 1)],
            },
        }
    }

    /// Each part with how often it repeats.
    pub fn of_parts(mut parts: Vec<(Arc<Self>, u64)>) -> Self {
        parts.retain(|(part, count)| *count > 0 && part.digest.items > 0);
        let mut runs: Vec<(Predefined, u64)> = Vec::new();
        for (part, count) in &parts {
            let (repeats, factor) =
                if part.runs.len() == 1 { (1, *count) } else { ((*count).min(MOST_RUNS as u64 + 1), 1) };
            for (datatype, length) in (0..repeats).flat_map(|_| &part.runs) {
                let (length, has_room) = (length.saturating_mul(factor), runs.len() <= MOST_RUNS);
                match runs.last_mut() {
                    Some((last, total)) if last == datatype => *total = total.saturating_add(length),
                    _ => runs.extend(has_room.then_some((*datatype, length))),
                }
            }
        }
        let digest = parts.iter().fold(Digest::EMPTY, |all, (part, count)| all.then(part.digest.times(*count)));
        Self { digest, is_packed: parts.iter().any(|(part, _)| part.is_packed), parts, runs }
    }

    pub fn bytes(&self) -> u64 {
        self.digest.bytes
    }

    pub fn times(&self, count: u64) -> Data {
        let Digest { items, bytes, hash, .. } = self.digest.times(count);
        let (runs, has_more) = (self.runs.iter().take(MOST_RUNS).copied().collect(), self.runs.len() > MOST_RUNS);
        Data { bytes, items, hash, is_packed: self.is_packed, repeats: count, runs, has_more }
    }

    /// Whether room for `count` of these may receive `sent`, which may be shorter.
    pub fn takes(&self, count: u64, sent: &Data) -> bool {
        sent.bytes <= self.digest.bytes.saturating_mul(count)
            && (self.is_packed || sent.is_packed || self.start(sent.items).hash == sent.hash)
    }

    /// The first `items` of this sequence, repeated for ever.
    fn start(&self, items: u64) -> Digest {
        let Some(whole) = items.checked_div(self.digest.items) else { return Digest::EMPTY };
        let (mut start, mut left) = (self.digest.times(whole), items % self.digest.items);
        for (part, count) in &self.parts {
            let taken = left.min(part.digest.items.saturating_mul(*count));
            if taken == 0 {
                break;
            }
            (start, left) = (start.then(part.start(taken)), left - taken);
        }
        start
    }
}
