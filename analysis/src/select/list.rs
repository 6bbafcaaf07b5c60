//! LAM's lists of numbers, such as `0-3,5,0xa`. They are never expanded, so any range is cheap.

use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List(pub Vec<RangeInclusive<u32>>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("a number is missing; write a list like 0-3,5")]
    Missing,
    #[error("'{}' is not a number below 2^32; write a list like 0-3,5", .0.escape_debug())]
    NotANumber(String),
    #[error("the range {0}-{1} descends; write {1}-{0}")]
    Descending(u32, u32),
}

/// Decimal, hexadecimal after `0x`, or octal after `0`.
pub fn number(text: &str) -> Result<u32, ListError> {
    let (digits, radix) = match text.as_bytes() {
        [] => return Err(ListError::Missing),
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', _, ..] => (text, 8),
        _ => (text, 10),
    };
    let parsed = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    parsed.ok_or_else(|| ListError::NotANumber(text.to_owned()))
}

impl FromStr for List {
    type Err = ListError;

    fn from_str(text: &str) -> Result<Self, ListError> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (number(first)?, number(last)?);
            if first <= last { Ok(first..=last) } else { Err(ListError::Descending(first, last)) }
        };
        text.strip_suffix([',', '-']).unwrap_or(text).split(',').map(range).collect::<Result<_, _>>().map(Self)
    }
}

impl List {
    /// Where `number` comes in the list, for sorting.
    pub fn place(&self, number: u32) -> Option<(usize, u32)> {
        self.0.iter().position(|range| range.contains(&number)).map(|position| (position, number))
    }

    /// The least [`Self::place`] of any of `numbers`.
    pub fn first_place_in(&self, numbers: RangeInclusive<u32>) -> Option<(usize, u32)> {
        let first =
            |range: &RangeInclusive<u32>| Some(*range.start().max(numbers.start())).filter(|it| range.contains(it));
        self.0
            .iter()
            .enumerate()
            .find_map(|(position, range)| Some((position, first(range).filter(|it| numbers.contains(it))?)))
    }

    /// Whether the list may have some of `numbers` and not all.
    pub fn splits(&self, numbers: &RangeInclusive<u32>) -> bool {
        let covers = |range: &RangeInclusive<u32>| range.contains(numbers.start()) && range.contains(numbers.end());
        self.first_place_in(numbers.clone()).is_some() && !self.0.iter().any(covers)
    }

    /// The first number that `exists` denies. It must deny all but a few.
    pub fn first_missing(&self, exists: impl Fn(u32) -> bool) -> Option<u32> {
        self.0.iter().cloned().flatten().find(|number| !exists(*number))
    }
}
