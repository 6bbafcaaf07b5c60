//! The binary encoding. Nothing else touches bincode.

use std::collections::BTreeMap;

use bincode::config;
use litemap::LiteMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// The most that one value may take, encoded or decoded.
pub const LIMIT: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Encode(#[from] bincode::error::EncodeError),
    #[error(transparent)]
    Decode(#[from] bincode::error::DecodeError),
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(bincode::serde::encode_to_vec(value, config::standard())?)
}

pub fn append(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<(), Error> {
    Ok(bincode::serde::encode_into_std_write(value, bytes, config::standard()).map(drop)?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    Ok(bincode::serde::decode_from_slice(bytes, config::standard().with_limit::<LIMIT>())?.0)
}

/// Left to itself, a `LiteMap` allocates for whatever length binary input claims.
pub(crate) fn small_map<'de, D, K, V>(deserializer: D) -> Result<LiteMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord,
    V: Deserialize<'de>,
{
    Ok(BTreeMap::<K, V>::deserialize(deserializer)?.into_iter().collect())
}

/// Serializes a row of a table by name in JSON, as saved files hold it, and by number otherwise.
macro_rules! by_name_or_id {
    ($type:ty, $id:ty, $what:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    self.name().serialize(serializer)
                } else {
                    self.id().serialize(serializer)
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let found = if deserializer.is_human_readable() {
                    Self::named(&String::deserialize(deserializer)?)
                } else {
                    Self::from_id(<$id>::deserialize(deserializer)?)
                };
                found.ok_or_else(|| serde::de::Error::custom(concat!("unknown ", $what)))
            }
        }
    };
}
pub(crate) use by_name_or_id;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::books::Books;

    #[test]
    fn a_map_that_claims_a_huge_length_is_refused() {
        let (three_empty_lists, eight_byte_number) = ([0; 3].as_slice(), [253].as_slice());
        let bytes = [three_empty_lists, eight_byte_number, &(1u64 << 60).to_le_bytes()].concat();
        assert!(decode::<Books>(&bytes).is_err());
    }
}
