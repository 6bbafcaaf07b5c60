//! Ranks, folded into ranges.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use mpitask_protocol::group::Group;
use mpitask_protocol::ids::WorldRank;

use crate::text::join;

/// Folds neighbours that count up by one.
pub fn fold(numbers: impl IntoIterator<Item = u32>) -> Vec<RangeInclusive<u32>> {
    let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
    for number in numbers {
        match ranges.last_mut() {
            Some(last) if last.end().checked_add(1) == Some(number) => *last = *last.start()..=number,
            _ => ranges.push(number..=number),
        }
    }
    ranges
}

/// Such as `0-16,18-63`.
pub fn list(ranges: &[RangeInclusive<u32>]) -> String {
    let text = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
        (start, end) if start == end => start.to_string(),
        (start, end) => format!("{start}-{end}"),
    };
    join(ranges.iter().map(text), ",")
}

/// Such as `rank 3` or `ranks 0-2`.
pub fn ranks(ranges: &[RangeInclusive<u32>]) -> String {
    let is_one = matches!(ranges, [only] if only.start() == only.end());
    format!("rank{} {}", if is_one { "" } else { "s" }, list(ranges))
}

/// As [`ranks`], but short enough for a sentence: `ranks 0,2,4,6,8,10 and 4994 more`.
pub fn briefly(numbers: impl IntoIterator<Item = u32>) -> String {
    const MOST_RANGES: usize = 6;
    let mut numbers: Vec<u32> = numbers.into_iter().collect();
    numbers.sort_unstable();
    numbers.dedup();
    let ranges = fold(numbers);
    match ranges.split_at_checked(MOST_RANGES).filter(|(_, rest)| rest.len() > 2) {
        Some((first, rest)) => format!("{} and {} more", ranks(first), rest.iter().cloned().flatten().count()),
        None => ranks(&ranges),
    }
}

/// Ascending ranks, such as `0-3,8` or, for every fourth, `1-61:4`.
pub fn strided(ranks: impl IntoIterator<Item = u32>) -> String {
    of_group(&ranks.into_iter().map(|rank| Some(WorldRank(rank))).collect()).join(",")
}

/// Host names as Slurm folds them: `login,node[01-04,09]`.
pub fn hosts<'h>(names: impl IntoIterator<Item = &'h str>) -> String {
    // By prefix, and the number of digits.
    let mut series: BTreeMap<(&str, usize), BTreeSet<u32>> = BTreeMap::new();
    for name in names {
        let prefix = name.trim_end_matches(|last: char| last.is_ascii_digit());
        match name[prefix.len()..].parse() {
            Ok(number) => _ = series.entry((prefix, name.len() - prefix.len())).or_default().insert(number),
            Err(_) => _ = series.entry((name, 0)).or_default(),
        }
    }
    let text = |((prefix, digits), numbers): ((&str, usize), BTreeSet<u32>)| {
        let range = |range: RangeInclusive<u32>| match range.into_inner() {
            (start, end) if start == end => format!("{start:0digits$}"),
            (start, end) => format!("{start:0digits$}-{end:0digits$}"),
        };
        match numbers.len() {
            0 => prefix.to_owned(),
            1 | 2 => join(numbers.iter().map(|number| format!("{prefix}{number:0digits$}")), ","),
            _ => format!("{prefix}[{}]", join(fold(numbers).into_iter().map(range), ",")),
        }
    };
    join(series.into_iter().map(text), ",")
}

/// A group's members in its order: `0-63`, `126-0:2` for every second rank downwards, `?x8` for eight
/// whose world ranks are unknown.
pub fn of_group(group: &Group) -> Vec<String> {
    let mut words = Vec::new();
    for run in group.runs() {
        match (run.first, run.nth(run.length.saturating_sub(1)), run.step.unsigned_abs()) {
            (Some(first), _, _) if run.length == 1 => words.push(first.to_string()),
            (Some(first), Some(last), 1) => words.push(format!("{first}-{last}")),
            (Some(first), Some(last), _) if run.length == 2 => words.extend([first, last].map(|rank| rank.to_string())),
            (Some(first), Some(last), step) => words.push(format!("{first}-{last}:{step}")),
            _ if run.length == 1 => words.push("?".to_owned()),
            _ => words.push(format!("?x{}", run.length)),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fold() {
        assert_eq!(ranks(&fold((0..64).filter(|rank| *rank != 17))), "ranks 0-16,18-63");
        assert_eq!(briefly((0..10_000).step_by(2)), "ranks 0,2,4,6,8,10 and 4994 more");
        assert_eq!(ranks(&fold([3])), "rank 3");
    }

    #[test]
    fn hosts_fold() {
        assert_eq!(
            hosts(["c09", "login", "c10", "c07", "gpu1", "c08", "c12", "gpu2", "c09"]),
            "c[07-10,12],gpu1,gpu2,login"
        );
    }

    #[test]
    fn a_group_keeps_its_order() {
        let known = (0..70).chain((100..110).step_by(3).rev()).chain([200, 300]).map(|rank| Some(WorldRank(rank)));
        let group = known.chain([None, None]).collect();
        assert_eq!(of_group(&group), ["0-69", "109-100:3", "200", "300", "?x2"]);
    }
}
