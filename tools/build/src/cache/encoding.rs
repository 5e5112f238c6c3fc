//! The bytes of the cache's files.

use std::io::Read;

use crate::digest::Digest;

/// Below this a value takes one block or so either way.
const COMPRESS_FROM: usize = 16 << 10;
const TRUSTED_SIZE: u64 = 16 << 20;
/// A few bytes of a damaged file can stand for any number of others.
const LARGEST_VALUE: u64 = 2 << 30;
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

/// A byte that says how the value is packed, and then the value.
pub(super) fn pack(value: &[u8]) -> Vec<u8> {
    if value.len() >= COMPRESS_FROM {
        if let Ok(packed) = zstd::bulk::compress(value, 1) {
            return [&[ZSTD], &packed[..]].concat();
        }
    }
    [&[PLAIN], value].concat()
}

fn unpack(stored: &[u8]) -> Option<Vec<u8>> {
    match stored.split_first()? {
        (&PLAIN, value) => Some(value.to_vec()),
        // In one step is quicker, but a damaged size must not be able to exhaust the memory.
        (&ZSTD, packed) => match zstd::zstd_safe::get_frame_content_size(packed) {
            Ok(Some(size @ ..TRUSTED_SIZE)) => zstd::bulk::decompress(packed, size as usize).ok(),
            _ => {
                let (decoder, mut value) = (zstd::Decoder::new(packed).ok()?, Vec::new());
                let length = decoder.take(LARGEST_VALUE).read_to_end(&mut value).ok()?;
                ((length as u64) < LARGEST_VALUE).then_some(value)
            }
        },
        _ => None,
    }
}

/// A file that is named by the hash of its value.
pub(super) fn open_blob(digest: Digest, stored: &[u8]) -> Option<Vec<u8>> {
    unpack(stored).filter(|value| Digest::of(value) == digest)
}

/// A file that is named by a key. Its checksum covers the key too, so that a file under another's
/// name is refused.
pub(super) fn keyed(key: Digest, value: &[u8]) -> Vec<u8> {
    let packed = pack(value);
    [&blake3::keyed_hash(&key.0, &packed).as_bytes()[..], &packed].concat()
}

pub(super) fn open_keyed(key: Digest, stored: &[u8]) -> Option<Vec<u8>> {
    let (checksum, packed) = stored.split_first_chunk::<32>()?;
    if blake3::keyed_hash(&key.0, packed) != *checksum {
        return None;
    }
    unpack(packed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::encode;
    use crate::store::Entry;

    fn value() -> Vec<u8> {
        let (dependencies, output) = (Digest::of(b"dependencies"), Some(Digest::of(b"output")));
        encode(&vec![Entry { dependencies, output, text: "warning".into(), ..Entry::default() }])
    }

    #[test]
    fn hostile_cache_entries() {
        let compressed = [vec![ZSTD], zstd::bulk::compress(&value(), 1).unwrap()].concat();
        let samples = [keyed(Digest::of(b"key"), &value()), pack(&value()), compressed];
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
