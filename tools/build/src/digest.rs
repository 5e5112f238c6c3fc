//! Hashes of contents, and keys made from them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(blake3::hash(bytes).into())
    }

    /// A short form, for where a collision could only spoil an estimate or an explanation.
    pub fn short(self) -> u64 {
        self.0[..8].iter().fold(0, |short, &byte| short << 8 | u64::from(byte))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_bytes(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        if deserializer.is_human_readable() {
            let hash = blake3::Hash::from_hex(String::deserialize(deserializer)?);
            return hash.map(|hash| Digest(hash.into())).map_err(de::Error::custom);
        }
        <&[u8]>::deserialize(deserializer)?.try_into().map(Digest).map_err(de::Error::custom)
    }
}

/// Builds a key from parts. Each part carries its length, so no two lists give the same bytes.
pub(crate) struct Key(Vec<u8>);

impl Key {
    pub fn new(purpose: &str) -> Key {
        Key(Vec::with_capacity(256)).with(purpose)
    }

    pub fn with(mut self, part: impl AsRef<[u8]>) -> Key {
        let part = part.as_ref();
        self.0.extend((part.len() as u64).to_le_bytes());
        self.0.extend(part);
        self
    }

    pub fn with_all(self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Key {
        let mut key = parts.into_iter().fold(self, Key::with);
        key.0.extend(u64::MAX.to_le_bytes());
        key
    }

    pub fn with_value(self, value: &impl Serialize) -> Key {
        self.with(encode(value))
    }

    pub fn finish(self) -> Digest {
        Digest::of(&self.0)
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data can always be encoded")
}
