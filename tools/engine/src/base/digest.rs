//! Hashes of contents, and keys made from them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A file below this size is hashed after one read.
const SMALL_FILE_BYTES: usize = 64 << 10;

/// A BLAKE3 hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The hash of these bytes.
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(blake3::hash(bytes).into())
    }

    /// The hash of a file's content.
    pub fn of_file(path: impl AsRef<Path>) -> io::Result<Digest> {
        // Most files are small, and the hasher's own reader would clear a large buffer for each.
        let mut file = File::open(path)?;
        let mut start = Vec::with_capacity(SMALL_FILE_BYTES);
        (&mut file)
            .take(SMALL_FILE_BYTES as u64)
            .read_to_end(&mut start)?;
        let mut hasher = blake3::Hasher::new();
        hasher.update(&start);
        if start.len() == SMALL_FILE_BYTES {
            hasher.update_reader(file)?;
        }
        Ok(Digest(hasher.finalize().into()))
    }

    /// A short form, for where a collision could only spoil an estimate or an explanation.
    pub fn short(self) -> u64 {
        u64::from_be_bytes(*self.0.first_chunk().expect("it has 32 bytes"))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        if deserializer.is_human_readable() {
            let hex = String::deserialize(deserializer)?;
            let hash = blake3::Hash::from_hex(hex).map_err(de::Error::custom)?;
            return Ok(Digest(hash.into()));
        }
        let bytes = <&[u8]>::deserialize(deserializer)?;
        Ok(Digest(bytes.try_into().map_err(de::Error::custom)?))
    }
}

/// Builds a key from parts. Each part carries its length, so no two lists give the same bytes.
pub struct Key(Vec<u8>);

impl Key {
    /// Keys with different purposes never meet.
    pub fn new(purpose: &str) -> Key {
        Key(Vec::with_capacity(256)).with(purpose)
    }

    /// Adds one part.
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Key {
        let part = part.as_ref();
        self.0.extend((part.len() as u64).to_le_bytes());
        self.0.extend(part);
        self
    }

    /// Adds a list of parts, and marks its end.
    pub fn with_all(mut self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Key {
        for part in parts {
            self = self.with(part);
        }
        self.0.extend(u64::MAX.to_le_bytes());
        self
    }

    /// Adds a value, as [`encode`] writes it.
    pub fn with_value(self, value: &impl Serialize) -> Key {
        self.with(encode(value))
    }

    /// The hash of all the parts.
    pub fn finish(self) -> Digest {
        Digest::of(&self.0)
    }
}

/// A value as MessagePack, the form in which the cache stores values.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data can always be encoded")
}
