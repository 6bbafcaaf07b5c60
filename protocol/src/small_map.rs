//! A map of a few entries, in one allocation.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use litemap::LiteMap;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SmallMap<K: Ord, V>(LiteMap<K, V>);

impl<K: Ord, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self(LiteMap::new())
    }
}

impl<K: Ord, V> Deref for SmallMap<K, V> {
    type Target = LiteMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Ord, V> DerefMut for SmallMap<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for SmallMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

/// Left to itself, a `LiteMap` allocates for whatever length binary input claims.
impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for SmallMap<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::<K, V>::deserialize(deserializer)?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::SmallMap;

    #[test]
    fn a_map_that_claims_a_huge_length_is_refused() {
        let eight_byte_number = [253].as_slice();
        let bytes = [eight_byte_number, &(1u64 << 60).to_le_bytes()].concat();
        assert!(crate::codec::decode::<SmallMap<u32, u32>>(&bytes).is_err());
    }
}
