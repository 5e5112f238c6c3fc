//! The bytes of the cache's files.

use std::io::{self, Read};

use super::{Area, compression};
use crate::base::digest::Digest;

/// A value of this size may be unpacked before it has been checked.
const TRUSTED_SIZE: u64 = 16 << 20;
/// A few bytes of a damaged file can stand for any number of others.
pub(super) const LARGEST_VALUE: u64 = 1 << 30;
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

/// A byte that says how the value is packed, and then the value.
pub(super) fn pack(value: &[u8]) -> Vec<u8> {
    match compression::compress(value) {
        Some(packed) => [&[ZSTD], &packed[..]].concat(),
        None => [&[PLAIN], value].concat(),
    }
}

/// Reads a packed value, and ends one byte after `most`.
fn unpacking<'a>(mut stored: impl Read + 'a, most: u64) -> io::Result<impl Read + 'a> {
    let mut form = [0];
    stored.read_exact(&mut form)?;
    let value: Box<dyn Read> = match form {
        [PLAIN] => Box::new(stored),
        [ZSTD] => Box::new(compression::reader(stored, most)?),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    Ok(value.take(most + 1))
}

/// The value, if it has no more than `most` bytes.
fn unpack(stored: &[u8], most: u64) -> Option<Vec<u8>> {
    if let [ZSTD, packed @ ..] = stored {
        return compression::decompress(packed, most);
    }
    let value = stored.strip_prefix(&[PLAIN])?;
    if value.len() as u64 > most {
        return None;
    }
    Some(value.to_vec())
}

/// Whether a file matches its name. It takes little memory, whatever the file holds.
pub(super) fn is_sound(area: Area, name: Digest, stored: impl Read) -> io::Result<bool> {
    match matches_name(area, name, stored) {
        // An error that is not the system's comes from what the file holds.
        Err(error) if error.raw_os_error().is_none() => Ok(false),
        result => result,
    }
}

fn matches_name(area: Area, name: Digest, mut stored: impl Read) -> io::Result<bool> {
    let mut hasher = blake3::Hasher::new();
    let mut expected = name.0;
    match area {
        Area::Files => io::copy(&mut stored, &mut hasher)?,
        Area::Blobs => io::copy(&mut unpacking(stored, LARGEST_VALUE)?, &mut hasher)?,
        Area::Records | Area::State => {
            hasher = blake3::Hasher::new_keyed(&name.0);
            stored.read_exact(&mut expected)?;
            io::copy(&mut stored, &mut hasher)?
        }
    };
    Ok(hasher.finalize() == expected)
}

/// A file that is named by the hash of its value.
pub(super) fn open_blob(digest: Digest, stored: &[u8]) -> Option<Vec<u8>> {
    if let Some(value) = unpack(stored, TRUSTED_SIZE) {
        if Digest::of(&value) != digest {
            return None;
        }
        return Some(value);
    }
    // A large value is checked before it is given any memory.
    if !is_sound(Area::Blobs, digest, stored).ok()? {
        return None;
    }
    unpack(stored, LARGEST_VALUE)
}

/// A file that is named by a key. Its checksum covers the key too, so that a file under another's
/// name is refused.
pub(super) fn keyed(key: Digest, value: &[u8]) -> Vec<u8> {
    let packed = pack(value);
    [&blake3::keyed_hash(&key.0, &packed).as_bytes()[..], &packed].concat()
}

pub(super) fn open_keyed(key: Digest, stored: &[u8]) -> Option<Vec<u8>> {
    open_keyed_within(key, stored, LARGEST_VALUE)
}

pub(super) fn open_keyed_within(key: Digest, stored: &[u8], most: u64) -> Option<Vec<u8>> {
    let (checksum, packed) = stored.split_first_chunk::<32>()?;
    if blake3::keyed_hash(&key.0, packed) != *checksum {
        return None;
    }
    unpack(packed, most)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::digest::encode;
    use crate::store::Entry;

    fn value() -> Vec<u8> {
        encode(&vec![Entry {
            dependencies: Digest::of(b"dependencies"),
            output: Some(Digest::of(b"output")),
            text: "warning".into(),
            ..Entry::default()
        }])
    }

    #[test]
    fn a_large_value_comes_back() {
        let value = vec![7; 2 * TRUSTED_SIZE as usize];
        assert!(open_blob(Digest::of(&value), &pack(&value)) == Some(value));
    }

    #[test]
    fn a_value_over_its_limit_is_not_unpacked() {
        let key = Digest::of(b"key");
        let stored = keyed(key, &[7; 100_000]);
        assert!(open_keyed_within(key, &stored, 100_000).is_some());
        assert!(open_keyed_within(key, &stored, 99_999).is_none());
    }

    #[test]
    fn hostile_cache_entries() {
        let compressed = [vec![ZSTD], zstd::bulk::compress(&value(), 1).unwrap()].concat();
        let samples = [
            keyed(Digest::of(b"key"), &value()),
            pack(&value()),
            compressed,
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let found = open_keyed(Digest::of(b"key"), bytes);
            let found = found.or(open_blob(Digest::of(&value()), bytes));
            // A damaged entry may miss, but never give anything else.
            assert!(found.as_ref().is_none_or(|found| *found == value()));
            assert!(open_keyed(Digest::of(b"other"), bytes).is_none());
            // Nor does a value that passes its checksum have to be well formed.
            let _ = rmp_serde::from_slice::<Vec<Entry>>(bytes.get(33..).unwrap_or_default());
            found.is_some()
        });
    }
}
