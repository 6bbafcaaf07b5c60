//! Small pieces of wording.

pub fn join(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// A duration, as precisely as it is worth reading.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{:.1}s", (seconds * 10.0).floor() / 10.0),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// A duration for a sentence, rounded down.
pub fn spoken(seconds: f64) -> String {
    match seconds as u64 {
        0 => format!("{:.1} s", (seconds.max(0.0) * 10.0).floor() / 10.0),
        whole @ 1..120 => format!("{whole} s"),
        whole @ 120..3600 => format!("{} min", whole / 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// Such as `512 B` or `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().iec().to_string()
}

/// Such as `26%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Such as `3,000`.
pub fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}

/// `text` with a capital letter first.
pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Such as `1 node` or `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `1st` or `112th`.
pub fn ordinal(number: u64) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn ordinals() {
        assert_eq!([1, 2, 13, 23, 112, 4001].map(super::ordinal), ["1st", "2nd", "13th", "23rd", "112th", "4001st"]);
    }

    #[test]
    fn durations() {
        assert_eq!([14.26, 59.99, 252.0, 7380.0].map(super::duration), ["14.2s", "59.9s", "4m12s", "2h03m"]);
        assert_eq!([0.39, 14.9, 252.0, 7380.0].map(super::spoken), ["0.3 s", "14 s", "4 min", "2 h 3 min"]);
    }
}
