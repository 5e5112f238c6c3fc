//! Compresses the cache's large values with libzstd.

use std::io::{self, Read};

/// Below this a value takes one block or so either way.
const COMPRESS_FROM: usize = 16 << 10;
/// A decoder takes two to the power of this in memory, at most. Our files ask for less.
const LARGEST_WINDOW: u32 = 21;

/// `None` if the value is better left as it is.
pub(super) fn compress(value: &[u8]) -> Option<Vec<u8>> {
    if value.len() < COMPRESS_FROM {
        return None;
    }
    zstd::bulk::compress(value, 1).ok()
}

/// The value, if it has no more than `most` bytes. This is quicker than [`reader`].
pub(super) fn decompress(packed: &[u8], most: u64) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok()??;
    if size > most {
        return None;
    }
    zstd::bulk::decompress(packed, size as usize).ok()
}

pub(super) fn reader(packed: impl Read, _most: u64) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::new(packed)?;
    decoder.window_log_max(LARGEST_WINDOW)?;
    Ok(decoder)
}
