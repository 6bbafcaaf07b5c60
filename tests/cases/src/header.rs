//! The `key: value` lines at the top of a case; `tests/hangs/README.md` lists the keys.

use std::collections::BTreeMap;

pub struct Header(BTreeMap<String, String>);

impl Header {
    pub fn of(source: &str) -> Self {
        let pair = |line: &str| {
            let (key, value) = ["// ", "! ", "# "].iter().find_map(|mark| line.strip_prefix(mark))?.split_once(": ")?;
            key.bytes().all(|byte| byte.is_ascii_lowercase()).then(|| (key.to_owned(), value.to_owned()))
        };
        Self(source.lines().filter_map(pair).collect())
    }

    /// Empty if the key is absent.
    pub fn values(&self, key: &str) -> Vec<&str> {
        self.0.get(key).map(|values| values.split([' ', '|']).collect()).unwrap_or_default()
    }

    /// The whole value.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn is_healthy(&self) -> bool {
        self.values("verdict").iter().all(|verdict| ["progressing", "waiting"].contains(verdict))
    }

    /// Whether `watch` ends it by default.
    pub fn is_certain_deadlock(&self) -> bool {
        self.values("verdict") == ["deadlock"]
            && self.values("certain") != ["false"]
            && self.values("spared") != ["true"]
    }
}
