//! Host names, with Slurm's brackets: `login,node[01-04,09]`.

use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(Vec<HostPattern>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct HostPattern {
    prefix: String,
    /// Each with its least number of digits. Empty for a plain name.
    numbers: Vec<(RangeInclusive<u32>, usize)>,
    suffix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("hosts look like @node7, @node7,gpu1 or @node[01-04,09]")]
pub struct HostsError;

impl FromStr for Hosts {
    type Err = HostsError;

    fn from_str(text: &str) -> Result<Self, HostsError> {
        let mut is_in_brackets = false;
        let ends_name = |character| {
            is_in_brackets = character == '[' || is_in_brackets && character != ']';
            character == ',' && !is_in_brackets
        };
        text.split(ends_name).map(HostPattern::parse).collect::<Option<_>>().map(Self).ok_or(HostsError)
    }
}

impl HostPattern {
    fn parse(text: &str) -> Option<Self> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some((first.parse().ok()?..=last.parse().ok()?, first.len())).filter(|(range, _)| !range.is_empty())
        };
        let (prefix, numbers, suffix) = match text.split_once('[') {
            None => (text, Vec::new(), ""),
            Some((prefix, rest)) => {
                let (numbers, suffix) = rest.split_once(']')?;
                (prefix, numbers.split(',').map(range).collect::<Option<_>>()?, suffix)
            }
        };
        let is_plain = [prefix, suffix].concat().chars().all(|it| it.is_ascii_alphanumeric() || ".-_".contains(it));
        (is_plain && !text.is_empty()).then(|| Self { prefix: prefix.to_owned(), numbers, suffix: suffix.to_owned() })
    }

    fn takes(&self, name: &str) -> bool {
        let Some(digits) = name.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.suffix)) else {
            return false;
        };
        let is_it = |(range, width): &(RangeInclusive<u32>, usize)| {
            digits.parse().is_ok_and(|number: u32| range.contains(&number) && format!("{number:0width$}") == digits)
        };
        if self.numbers.is_empty() { digits.is_empty() } else { self.numbers.iter().any(is_it) }
    }

    /// A host is also known by the part of its name before the first dot.
    fn takes_host(&self, host: &str) -> bool {
        self.takes(host) || host.split_once('.').is_some_and(|(short, _)| self.takes(short))
    }
}

impl Hosts {
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|HostPattern { prefix, numbers, suffix }| {
            let numbered = numbers
                .iter()
                .flat_map(move |(range, width)| range.clone().map(move |it| format!("{prefix}{it:0width$}{suffix}")));
            numbered.chain(numbers.is_empty().then(|| prefix.clone()))
        })
    }

    /// The position of the first name that is `host`'s.
    pub fn place(&self, host: &str) -> Option<usize> {
        self.0.iter().position(|pattern| pattern.takes_host(host))
    }

    /// Whether some name is none of `hosts`'.
    pub(super) fn has_missing(&self, hosts: &[&str]) -> bool {
        self.0.iter().any(|pattern| !hosts.iter().any(|host| pattern.takes_host(host)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_ranges_pick_their_hosts() {
        let hosts: Hosts = "login,c[08-10,3]-ib,gpu[9-11]".parse().unwrap();
        let taken = ["login.site.org", "c09-ib", "c3-ib", "gpu9", "gpu10"].map(|host| hosts.place(host));
        assert_eq!(taken, [0, 1, 1, 2, 2].map(Some));
        assert!(["login2", "c9-ib", "c09", "c11-ib", "gpu09", "gpu"].iter().all(|host| hosts.place(host).is_none()));
        assert!(
            ["", "a,", "a[", "a[]", "a[2-1]", "a[1][2]", "a b", "a[99999999999]"]
                .iter()
                .all(|it| it.parse::<Hosts>().is_err())
        );
    }
}
