//! The binary encoding. Nothing else touches bincode.

use bincode::config;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
    Ok(decode_first(bytes)?.0)
}

/// Also gives the bytes that follow the value.
pub fn decode_first<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), Error> {
    let (value, length) = bincode::serde::decode_from_slice(bytes, config::standard().with_limit::<LIMIT>())?;
    Ok((value, &bytes[length..]))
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
