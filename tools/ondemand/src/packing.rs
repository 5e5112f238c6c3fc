//! What a container and a module share: they are bundles with compressed entries of hipkiln's.

use std::io::{Read, Write};

use hipkiln_engine::{Error, Result};
use hipkiln_object::bundle::{self, Bundle};

const FAMILY: &str = "hipkiln-";
const VERSION: &str = "hipkiln-1-";
/// No entry may unpack to more.
pub(crate) const MOST_BYTES: u64 = 4 << 30;
/// The texts of two targets are nearly equal, and must lie in one window to be stored once.
const WINDOW_BITS: u32 = 27;

/// Whether the entry of a bundle with this id is one of hipkiln's.
pub fn is_container_entry(id: &str) -> bool {
    id.starts_with(FAMILY)
}

/// The entries of one such bundle.
pub(crate) struct Entries(Bundle);

impl Entries {
    /// Those of each bundle in a file that has an entry of this name.
    pub fn all_with(name: &str, file: &[u8]) -> anyhow::Result<Vec<Entries>> {
        let mut found = Vec::new();
        for bundle in bundle::read_all(file)? {
            let mut ids = bundle.unknown.iter().map(|entry| &entry.id);
            if ids.any(|id| is_container_entry(id) && !id.starts_with(VERSION)) {
                let cause = "its kernels were deferred by a later release of hipkiln; use that";
                return Err(Error::Io(cause.into()).into());
            }
            let id = format!("{VERSION}{name}");
            if bundle.unknown.iter().any(|entry| entry.id == id) {
                found.push(Entries(bundle));
            }
        }
        Ok(found)
    }

    pub fn take(&mut self, name: &str) -> Result<Vec<u8>> {
        let mut entries = self.0.unknown.iter_mut();
        let entry = entries.find(|entry| entry.id.strip_prefix(VERSION) == Some(name));
        Ok(std::mem::take(&mut entry.ok_or_else(damaged)?.code))
    }

    /// `generator` is the path of the hipkiln command.
    pub fn write(generator: &str, entries: &[(&str, &[u8])]) -> Vec<u8> {
        let generator = format!("{generator}\0");
        let entries = entries.iter().copied();
        let entries = entries.chain([("generator", generator.as_bytes())]);
        bundle::write_entries(entries.map(|(name, bytes)| (format!("{VERSION}{name}"), bytes)))
    }
}

/// An id becomes part of a path.
pub(crate) fn is_id(id: &str) -> bool {
    id.len() == 32 && id.bytes().all(|it| it.is_ascii_hexdigit())
}

pub(crate) fn damaged() -> Error {
    Error::Io("its deferred code is damaged; install or build it again".into())
}

pub(crate) fn compress<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let texts: Vec<&[u8]> = texts.into_iter().collect();
    let mut encoder = zstd::Encoder::new(Vec::new(), 3)?;
    encoder.long_distance_matching(true)?;
    encoder.window_log(WINDOW_BITS)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(texts.iter().map(|text| text.len() as u64).sum()))?;
    for text in texts {
        encoder.write_all(text)?;
    }
    Ok(encoder.finish()?)
}

/// No more than the first `most` bytes.
pub(crate) fn decompress(packed: &[u8], most: u64) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    let mut decoder = zstd::Decoder::with_buffer(packed)?.take(most);
    decoder.read_to_end(&mut plain).map_err(|_| damaged())?;
    Ok(plain)
}
