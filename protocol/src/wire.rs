//! What travels over a daemon's socket.
//!
//! A connection opens with one byte, [`REGISTER`] or [`ASK`]. After [`ASK`] come frames: a
//! [`Header`] and a body. The body is bincode if both ends were built from the same protocol
//! sources, and JSON otherwise, because jobs outlive upgrades: a daemon answers a foreign schema
//! with an empty frame, and the client asks again in JSON. Over TLS there are only the frames.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Error};
use crate::ids::JobId;
use crate::stack::Indices;

/// Sent by a rank, along with its region's descriptor.
pub const REGISTER: u8 = b'R';
pub const ASK: u8 = b'Q';
/// Sent later by a rank that has finalized and is exiting. The daemon closes the connection in reply.
pub const FAREWELL: u8 = b'X';

/// The most that a daemon reads of a query.
pub const QUERY_LIMIT: usize = 64 << 10;

/// How long a daemon may take over the stacks of a query, in addition to the rest.
pub const TRACING_TIME: std::time::Duration = std::time::Duration::from_secs(6);

/// Identifies the binary encodings of this build. Never 0.
pub const SCHEMA: u64 = include!(concat!(env!("OUT_DIR"), "/schema.rs"));

/// What a client wants beyond each thread's current call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// The modules that turn sites into source lines.
    pub modules: bool,
    /// The constructors and components of datatypes.
    pub definitions: bool,
    /// All requests, and the message counts that say which of them are matched.
    pub messages: bool,
    /// Open epochs and unflushed operations.
    pub windows: bool,
    pub collectives: bool,
    pub history: bool,
    /// What each of the program's threads is doing, by `/proc`.
    pub threads: bool,
    /// The CPUs that each process is bound to.
    pub placement: bool,
    pub traffic: bool,
    /// Cpusets, builds, ports, sockets in trouble, and system calls.
    pub machine: bool,
    /// The processes to take the stacks of. Nothing else in a query pauses one.
    pub stacks: Indices,
    /// The block of indices that `stacks` is about.
    pub stack_block: u32,
}

impl Query {
    /// Everything that only reads.
    pub const EVERYTHING: Self = Self {
        modules: true,
        definitions: true,
        messages: true,
        windows: true,
        collectives: true,
        history: true,
        threads: true,
        placement: true,
        traffic: true,
        machine: true,
        stacks: Indices::NONE,
        stack_block: 0,
    };

    pub fn wants_stack(&self, index: u32) -> bool {
        index / Indices::BLOCK == self.stack_block && self.stacks.contains(index)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Binary,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// `None` for the binary encoding of another build.
    pub encoding: Option<Encoding>,
    pub length: usize,
}

impl Header {
    /// The schema (0 for JSON) and the body's length, both little-endian.
    pub const SIZE: usize = 12;

    pub fn parse(bytes: [u8; Self::SIZE], limit: usize) -> Result<Self, Error> {
        let [schema @ .., a, b, c, d] = bytes;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > limit {
            return Err(Error::TooLarge(length));
        }
        let encoding = match u64::from_le_bytes(schema) {
            0 => Some(Encoding::Json),
            SCHEMA => Some(Encoding::Binary),
            _ => None,
        };
        Ok(Self { encoding, length })
    }
}

impl Encoding {
    /// A header and `value`.
    pub fn frame(self, value: &impl Serialize) -> Result<Vec<u8>, Error> {
        self.frame_of(&match self {
            Self::Binary => codec::encode(value)?,
            Self::Json => serde_json::to_vec(value)?,
        })
    }

    /// A header and `body`, which is in this encoding already.
    pub fn frame_of(self, body: &[u8]) -> Result<Vec<u8>, Error> {
        if body.len() > codec::LIMIT {
            return Err(Error::TooLarge(body.len()));
        }
        let schema = if self == Self::Binary { SCHEMA } else { 0 };
        Ok([&schema.to_le_bytes()[..], &(body.len() as u32).to_le_bytes(), body].concat())
    }

    pub fn decode<T: DeserializeOwned>(self, body: &[u8]) -> Result<T, Error> {
        match self {
            Self::Binary => codec::decode(body),
            Self::Json => Ok(serde_json::from_slice(body)?),
        }
    }
}

/// Names one daemon on a host: one user, state directory and job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DaemonKey(pub u64);

impl DaemonKey {
    pub fn new(uid: u32, state_directory: &[u8], job: JobId) -> Self {
        Self(crate::fingerprint((uid, state_directory, job)))
    }

    /// The name of a rank's memfd, by which a new daemon finds it. A forked child has another pid.
    pub fn region_name(self, pid: u32) -> String {
        format!("{}.{pid}", self.name())
    }

    /// The name of its abstract socket.
    pub fn name(self) -> String {
        format!("mpitask-{:016x}", self.0)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        u64::from_str_radix(name.strip_prefix("mpitask-")?, 16).ok().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(frame: &[u8]) -> Result<Header, Error> {
        Header::parse(frame[..Header::SIZE].try_into().unwrap(), QUERY_LIMIT)
    }

    #[test]
    fn a_query_survives_both_encodings() {
        let query = Query { modules: true, ..Query::default() };
        for encoding in [Encoding::Binary, Encoding::Json] {
            let frame = encoding.frame(&query).unwrap();
            let length = frame.len() - Header::SIZE;
            assert_eq!(header(&frame).unwrap(), Header { encoding: Some(encoding), length });
            assert_eq!(encoding.decode::<Query>(&frame[Header::SIZE..]).unwrap(), query);
        }
    }

    #[test]
    fn a_query_of_another_release_is_understood_as_json() {
        let query: Query = Encoding::Json.decode(br#"{"modules": true, "novel": 1}"#).unwrap();
        assert_eq!(query, Query { modules: true, ..Query::default() });
    }

    #[test]
    fn a_huge_length_is_refused_before_reading() {
        assert!(matches!(header(&[0xff; Header::SIZE]), Err(Error::TooLarge(_))));
    }
}
